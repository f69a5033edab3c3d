"""RGB images and arrays with several channels."""

import json

import h5py
import numpy as np
import pytest
import tifffile
import torch
from channel_files import generate_channels, mix_channels, write_mixing_model
from conftest import measures_memory
from PIL import Image
from runs import read_metrics
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

RGB_MATRIX = [[0.1, 0.7, 0.2], [0, 0.2, 0.8], [0.9, 0.1, 0]]
SMALL_LAYERS = "[{type: conv, channels: 4, kernel: 3}, {type: conv, channels: 2, kernel: 3}]"


def to_interleaved_uint8(images):
    return np.rint(255 * np.moveaxis(images, 1, -1)).astype("u1")


def write_rgb_pairs(directory, image_count=5):
    """Write PNG inputs and TIFF targets, and return the targets."""
    inputs, targets = map(to_interleaved_uint8, generate_channels(image_count, 3, shape=(32, 40)))
    for name, extension, images in (("low", "png", inputs), ("full", "tif", targets)):
        (directory / name).mkdir()
        for index, image in enumerate(images):
            Image.fromarray(image).save(directory / name / f"{index}.{extension}")
    return targets


def test_apply_maps_rgb_to_rgb_and_keeps_alpha(program, tmp_path):
    rgba = np.random.default_rng(0).integers(0, 256, (20, 28, 4), "u1")
    rgb = rgba[..., :3]
    planar = 257 * np.moveaxis(rgb, -1, 0).astype("u2")
    (tmp_path / "in").mkdir()
    Image.fromarray(rgba).save(tmp_path / "in/a.png")
    tifffile.imwrite(
        tmp_path / "in/b.tif", np.stack([rgb, rgb]), photometric="rgb", compression="zlib"
    )
    tifffile.imwrite(tmp_path / "in/c.tif", planar, photometric="rgb", planarconfig="separate")
    model = write_mixing_model(tmp_path, RGB_MATRIX)
    program("apply", *model, "in", "out", settings={"inference.flips": "true"})

    expected = rgb @ np.transpose(RGB_MATRIX)
    png = np.array(Image.open(tmp_path / "out/a.png"))
    np.testing.assert_allclose(png[..., :3], expected, atol=0.501)
    np.testing.assert_array_equal(png[..., 3], rgba[..., 3])
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out/b.tif"), [expected] * 2, atol=0.501)
    actual_planar = np.moveaxis(tifffile.imread(tmp_path / "out/c.tif"), 0, -1)
    np.testing.assert_allclose(actual_planar, 257 * expected, atol=0.52)


@pytest.mark.parametrize(("input_count", "output_count"), [(2, 2), (4, 1), (1, 3)])
def test_apply_keeps_array_layouts(program, tmp_path, input_count, output_count):
    rng = np.random.default_rng(0)
    images = rng.random((5, input_count, 18, 22), "f4")
    matrix = rng.random((output_count, input_count))
    expected = mix_channels(matrix, images)
    layouts = {"first": lambda array: array}
    if input_count > 1:
        layouts |= {"last": lambda array: np.moveaxis(array, 1, -1), "one": lambda array: array[0]}
    (tmp_path / "in").mkdir()
    for name, arrange in layouts.items():
        array = np.ascontiguousarray(arrange(images))
        np.save(tmp_path / f"in/{name}.npy", array)
        np.savez_compressed(tmp_path / f"in/{name}.npz", low=array)
        torch.save({"low": torch.from_numpy(array)}, tmp_path / f"in/{name}.pt")
        with h5py.File(tmp_path / f"in/{name}.h5", "w") as file:
            file.create_dataset("low", data=array, compression="gzip")
    program("apply", *write_mixing_model(tmp_path, matrix), "in", "out")
    for name, arrange in layouts.items():
        path = tmp_path / "out" / name
        with h5py.File(f"{path}.h5") as file, np.load(f"{path}.npz") as archive:
            arrays = (
                file["low"][:],
                archive["low"],
                np.load(f"{path}.npy"),
                torch.load(f"{path}.pt"),
            )
        for actual in arrays:
            np.testing.assert_allclose(actual, arrange(expected), atol=1e-5)


def test_rgb_pairs_train_after_init_and_score_like_scikit_image(program, tmp_path, run_directory):
    targets = write_rgb_pairs(tmp_path)
    settings = {
        "data": "{patch: 16, patches_per_slice: 24, stage: staged}",
        "model.name": "dilated-small",
        "train": "{epochs: 3, batch_size: 4}",
        "device": "cpu",
        "output": "run",
    }
    program("init", "low", "full", settings=settings)
    program("--config=denoise.yaml")
    record = max(read_metrics(run_directory), key=lambda epoch: epoch["val_psnr"])
    assert record["val_psnr"] > record["input_psnr"] + 2

    program("apply", "--checkpoint=run", "low", "out")
    output, target = np.array(Image.open(tmp_path / "out/4.png")), targets[4]
    summary = json.loads(program("eval", "--checkpoint=run", "--json", "--output=scores").stdout)
    data_range = int(np.ptp(target))
    expected_psnr = peak_signal_noise_ratio(target, output, data_range=data_range)
    expected_ssim = structural_similarity(target, output, data_range=data_range, channel_axis=-1)
    assert (summary["psnr"], summary["ssim"]) == pytest.approx((expected_psnr, expected_ssim), 1e-4)
    assert record["val_psnr"] == pytest.approx(expected_psnr, abs=0.1)  # not rounded to 8 bits

    panel = np.array(Image.open(tmp_path / "scores/best.png"))[-32:, -40:]
    np.testing.assert_allclose(panel, (target - target.min()) / data_range * 255, atol=0.51)


def test_channel_mismatches_name_both_counts(program, tmp_path):
    write_rgb_pairs(tmp_path, image_count=2)
    Image.new("L", (20, 20)).save(tmp_path / "gray.png")
    np.save(tmp_path / "two.npy", np.zeros((4, 2, 20, 20), "f4"))
    for matrix, path, expected_text in [
        ([[1]], "low", "3 unequal channels), expected 1 channel"),
        ([[1]], "two.npy", "for 2 channels instead of 1"),
        (RGB_MATRIX, "gray.png", "has 1 channel, but the model requires 3"),
        (RGB_MATRIX, "two.npy", "has 2 channels, but the model requires 3"),
        ([[1, 1]], "full", "has 3 channels, but the model requires 2"),
        ([[1], [1]], "gray.png", "must be PNG with 1 channel"),
    ]:
        model = write_mixing_model(tmp_path, matrix)
        assert expected_text in program("apply", *model, path, "out", status=2).stderr


@measures_memory
def test_plan_bounds_peak_of_streamed_channels_with_ssim(program, tmp_path, run_directory):
    inputs, targets = generate_channels(3, 6, shape=(96, 96))
    np.save(tmp_path / "low.npy", inputs)
    np.save(tmp_path / "full.npy", targets[:, 2:4])
    settings = {
        "data": "{inputs: low.npy, targets: full.npy, patch: 96, patches_per_slice: 60}",
        "model": f"{{input_channel_count: 6, layers: {SMALL_LAYERS}}}",
        "train": "{epochs: 1, batch_size: 120, loss: {l1: 1, ssim: 0.5}}",
        "device": "cpu",
    }
    for name, budget in (("run", "400MiB"), ("resident", "2GiB")):
        program(
            "--config=quick.yaml", settings=settings | {"output": name, "memory.budget": budget}
        )
        (record,) = read_metrics(tmp_path / name)
        assert record["peak_bytes"] <= record["planned_peak_bytes"]
    assert read_metrics(run_directory)[0]["train_loss"] == record["train_loss"]
    plan_text = program("plan", "--config=quick.yaml", settings=settings).stdout
    assert "SSIM loss" in plan_text
    bench_settings = settings | {"bench.side": 24, "train.batch_size": 2}
    result = program("bench", "--config=quick.yaml", "--steps=1", "--json", settings=bench_settings)
    assert json.loads(result.stdout)["gradient_norm"] > 0
