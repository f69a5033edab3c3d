"""The value mapping of `apply`, and its consistency with the scores of `eval`."""

import json
import os

import numpy as np
import pytest
from ct_files import (
    generate_body_phantom,
    read_series,
    write_ct_dicom,
    write_filter_model,
    write_series,
)
from scipy.ndimage import uniform_filter
from skimage.io import imread, imsave

MEAN_KERNEL = np.full((3, 3), 1 / 9)
HU_SETTINGS = {"data.values": "hu"}


def generate_lung_slices():
    """Return clean and noisy lung slices in a circular field of view, with one metal pixel."""
    y, x = np.ogrid[-1:1:64j, -1:1:64j]
    clean = np.tile(np.where(np.hypot(x, y) < 1, -900.0, -1024.0), (2, 1, 1))
    noisy = np.rint(clean + (clean > -1024) * np.random.default_rng(0).normal(0, 100, clean.shape))
    clean[:, 10, 32] = noisy[:, 10, 32] = 9000
    return clean, noisy


def test_noise_below_air_is_denoised_and_padding_is_preserved(program, tmp_path):
    clean, noisy = generate_lung_slices()
    write_series(tmp_path / "in", noisy)
    log = program("apply", *write_filter_model(tmp_path / "mean", MEAN_KERNEL), "in", "out").stderr
    assert "no domain check is possible" in log
    output = read_series(tmp_path / "out")
    lung_region = np.s_[:, 16:48, 16:48]
    assert np.mean(noisy[lung_region] < -1001) > 0.1
    assert np.abs(output - uniform_filter(noisy, (1, 3, 3)))[lung_region].max() <= 0.5
    assert np.array_equal(output[clean != -900], noisy[clean != -900])


def test_identity_model_preserves_hu_array_bitwise(program, tmp_path):
    volume = (generate_lung_slices()[1] + 0.123).astype("f4")
    np.save(tmp_path / "in.npy", volume)
    program(
        "apply",
        *write_filter_model(tmp_path / "identity"),
        "in.npy",
        "out.npy",
        settings=HU_SETTINGS,
    )
    assert np.array_equal(np.load(tmp_path / "out.npy"), volume)


@pytest.mark.parametrize("file_format", ["dicom", "npy", "png"])
def test_eval_rmse_matches_apply_output(program, tmp_path, file_format):
    clean, noisy = generate_body_phantom(noise_stddev=100)
    clean[clean == -1000] = -1020
    noisy[:, 0, 0] = clean[:, 0, 0] = -3024
    if file_format == "png":
        clean, noisy = (((volume + 900) / 6).clip(0, 255).astype("u1") for volume in (clean, noisy))
    for name, volume in (("clean", clean), ("noisy", noisy)):
        (tmp_path / name).mkdir()
        if file_format == "dicom":
            write_series(tmp_path / name, volume, slope=2)
        elif file_format == "npy":
            np.save(tmp_path / name / "a.npy", volume)
        else:
            for index, image in enumerate(volume):
                imsave(tmp_path / name / f"{index}.png", image)

    def read_volume(name):
        if file_format == "png":
            return np.stack([imread(path) for path in sorted((tmp_path / name).glob("*.png"))])
        directory = tmp_path / name
        return read_series(directory) if file_format == "dicom" else np.load(directory / "a.npy")

    model = write_filter_model(tmp_path / "model", MEAN_KERNEL, bias=-0.01)
    settings = HU_SETTINGS if file_format == "npy" else {}
    program("apply", *model, "noisy", "out", settings=settings)
    settings = settings | {"data.inputs": "noisy", "data.targets": "clean"}
    summary = json.loads(program("eval", *model, "--json", settings=settings).stdout)
    for prefix, name in (("", "out"), ("input_", "noisy")):
        errors = read_volume(name).astype("f8") - read_volume("clean")
        expected = np.sqrt(np.mean(errors**2, axis=(1, 2))).mean()
        key = prefix + ("rmse" if file_format == "png" else "rmse_hu")
        assert summary[key] == pytest.approx(expected, rel=1e-5)


def test_rejects_entirely_clipped_input(program, tmp_path):
    np.save(tmp_path / "counts.npy", 4 * generate_body_phantom()[1] + 20000)
    arguments = ("apply", *write_filter_model(tmp_path / "model"), "counts.npy", "out.npy")
    result = program(*arguments, "--allow-domain-shift", settings=HU_SETTINGS, status=2)
    assert "would be a copy of the input" in result.stderr


def test_hu_outputs_of_version_0_2_0_are_stale(program, tmp_path):
    """The literals are the provenance that version 0.2.0 records for these inputs and model."""
    volume = generate_body_phantom(1)[1]
    np.save(tmp_path / "in.npy", volume)
    np.save(tmp_path / "out.npy", volume)
    (tmp_path / ".out.npy.origins").write_text("b05f4eb1cce993f1\n")
    uids = {"SOPInstanceUID": "2.25.2", "SeriesInstanceUID": "2.25.3"}
    write_ct_dicom(tmp_path / "in.dcm", volume[0], **uids)
    provenance = (
        "denoise-train: Denoised for research by model 50eea2309e25e37c; "
        "-1001 to 3071 HU become 0 to 1, and the rest is clipped [aec622b9f549e4e8]"
    )
    write_ct_dicom(tmp_path / "out.dcm", volume[0], DerivationDescription=provenance, **uids)
    for suffix in ("npy", "dcm"):
        os.utime(tmp_path / f"in.{suffix}", (1e9, 1e9))
        arguments = (
            "apply",
            *write_filter_model(tmp_path / "model"),
            f"in.{suffix}",
            f"out.{suffix}",
        )
        assert (
            f"out.{suffix} is stale" in program(*arguments, settings=HU_SETTINGS, status=2).stderr
        )
