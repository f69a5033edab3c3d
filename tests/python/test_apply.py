"""`apply` on sinograms and arrays. test_dicom.py covers DICOM series."""

import fcntl
import os
import re
import shutil

import h5py
import numpy as np
import pytest
from conftest import measures_memory
from ct_files import read_hdf5_slices, write_filter_model
from safetensors.numpy import save_file
from skimage.io import imread, imsave


@pytest.fixture
def apply_arguments(tmp_path):
    """The `apply` command with a model that multiplies its input by 0.5."""
    return ("apply", *write_filter_model(tmp_path / "model", ((0, 0, 0), (0, 0.5, 0), (0, 0, 0))))


def test_published_unet_matches_reference_output(program, test_data, tmp_path):
    settings = {
        "model.name": "unet",
        "model.weights": test_data / "unet" / "lodopab_fbpunet.safetensors",
        "fbp.ramp": "odl",
        "precision": "fp32",
    }
    directory = test_data / "lodopab-slice"
    program("apply", directory / "observation_test_000.hdf5", "out.hdf5", settings=settings)
    expected = np.load(directory / "unet_output.npy")
    error = np.linalg.norm(read_hdf5_slices(tmp_path / "out.hdf5")[0] - expected)
    assert error < 1e-3 * np.linalg.norm(expected)


def test_challenge_output_has_submission_layout(program, tiny_dataset, apply_arguments, tmp_path):
    directory = tmp_path / "in" / "observation_challenge"
    directory.mkdir(parents=True)
    for shard_index, split in enumerate(("train", "validation")):
        source_path = tiny_dataset / f"observation_{split}_000.hdf5"
        shutil.copy(source_path, directory / f"observation_challenge_{shard_index:03}.hdf5")
    assert "3678" in program(*apply_arguments, "in", "out").stderr
    assert sorted(os.listdir(tmp_path / "out")) == ["reco_000.hdf5", "reco_001.hdf5"]
    program("reconstruct", directory / "observation_challenge_000.hdf5", "fbp.hdf5")
    output = read_hdf5_slices(tmp_path / "out" / "reco_000.hdf5")
    assert (output.shape, output.dtype) == ((5, 362, 362), "f4")
    assert np.allclose(output, read_hdf5_slices(tmp_path / "fbp.hdf5") / 2, atol=1e-5)


def test_rejects_mixing_challenge_with_other_splits(
    program, tiny_dataset, apply_arguments, tmp_path
):
    (tmp_path / "root").mkdir()
    for split in ("challenge", "test"):
        shard_path = tmp_path / "root" / f"observation_{split}_000.hdf5"
        shutil.copy(tiny_dataset / "observation_validation_000.hdf5", shard_path)
    assert "--part challenge" in program(*apply_arguments, "root", "out", status=2).stderr
    assert not (tmp_path / "out").exists()
    for split, output_name in (("challenge", "reco_000.hdf5"), ("test", "reco_test_000.hdf5")):
        program(*apply_arguments, "--part", split, "root", split)
        assert os.listdir(tmp_path / split) == [output_name]
    program(*apply_arguments, "--part", "challenge", "root", "test", status=2)
    result = program(*apply_arguments, "--part", "train", "root", "out", status=2)
    assert "observation_train_NNN" in result.stderr


def test_rejects_transposed_sinogram(program, tiny_dataset, apply_arguments, tmp_path):
    sinograms = read_hdf5_slices(tiny_dataset / "observation_validation_000.hdf5")
    np.save(tmp_path / "in.npy", sinograms[0].T)
    assert "1000 x 513" in program(*apply_arguments, "in.npy", "out.npy", status=2).stderr


@pytest.mark.parametrize("file_name", ["scan.npy", "scan.h5"])
def test_provenance_depends_on_input_content(program, apply_arguments, tmp_path, file_name):
    volume = np.random.default_rng(0).random((3, 20, 20), "f4")
    for patient in ("first", "second"):
        path = tmp_path / patient / file_name
        path.parent.mkdir()
        volume[2, 0, 0] /= 2
        if path.suffix == ".npy":
            np.save(path, volume)
        else:
            with h5py.File(path, "w") as file:
                file["data"] = volume
        os.utime(path, (1e9, 1e9))
    (tmp_path / "copy").mkdir()
    shutil.copyfile(tmp_path / "first" / file_name, tmp_path / "copy" / file_name)
    program(*apply_arguments, "first", "out")
    result = program(*apply_arguments, "second", "out", status=2)
    assert "not made from this input" in result.stderr
    assert "3 of 3 " in program(*apply_arguments, "copy", "out").stderr


def test_only_one_of_two_concurrent_commands_succeeds(program, apply_arguments, tmp_path):
    volumes = np.random.default_rng(0).random((2, 300, 64, 64), "f4")
    for index, volume in enumerate(volumes):
        np.save(tmp_path / f"{index}.npy", volume)
    processes = [program.start(*apply_arguments, f"{index}.npy", "out.npy") for index in (0, 1)]
    for process in processes:
        process.communicate()
    statuses = [process.returncode for process in processes]
    assert sorted(statuses) == [0, 2]
    assert np.allclose(np.load(tmp_path / "out.npy"), volumes[statuses.index(0)] / 2)


@pytest.mark.parametrize(
    ("lock_name", "input_path", "is_blocked"),
    [
        (".output-lock", "in", True),
        (".output-lock", "in/a.npy", True),
        (".a.npy.output-lock", "in", True),
        (".b.npy.output-lock", "in/a.npy", False),
    ],
)
def test_lock_blocks_overlapping_outputs(
    program, apply_arguments, tmp_path, lock_name, input_path, is_blocked
):
    for directory_name in ("in", "out"):
        (tmp_path / directory_name).mkdir()
    np.save(tmp_path / "in" / "a.npy", np.ones((9, 9), "f4"))
    with (tmp_path / "out" / lock_name).open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        log = program(*apply_arguments, input_path, "out", status=2 if is_blocked else 0).stderr
    assert ("another process is writing" in log) == is_blocked
    program(*apply_arguments, input_path, "out")
    assert (tmp_path / "out" / lock_name).exists() != is_blocked


def test_directory_of_mixed_formats_is_mirrored_and_resumed(program, apply_arguments, tmp_path):
    rng = np.random.default_rng(0)
    stack = rng.random((11, 1, 30, 20), "f4")
    image = 2 * rng.integers(0, 30000, (17, 45), "u2")
    (tmp_path / "in" / "nested").mkdir(parents=True)
    np.save(tmp_path / "in" / "stack.npy", stack)
    imsave(tmp_path / "in" / "nested" / "image.png", image)
    program(*apply_arguments, "in", "out")
    assert np.allclose(np.load(tmp_path / "out" / "stack.npy"), stack / 2, atol=1e-6)
    image_path = tmp_path / "out" / "nested" / "image.png"
    assert np.array_equal(imread(image_path), image // 2)

    original_inode = image_path.stat().st_ino
    (tmp_path / "out" / "stack.npy").unlink()
    assert "1 of 12" in program(*apply_arguments, "in", "out").stderr
    assert image_path.stat().st_ino == original_inode
    assert np.load(tmp_path / "out" / "stack.npy").shape == stack.shape

    np.save(tmp_path / "in" / "stack.npy", stack[:3])
    assert "another directory" in program(*apply_arguments, "in", "out", status=2).stderr


def test_existing_files_are_not_overwritten(program, apply_arguments, tmp_path):
    image = np.random.default_rng(0).random((9, 9), "f4")
    paths = [tmp_path / "in" / "a.npy", tmp_path / "other" / "b.npy"]
    for path in paths:
        path.parent.mkdir()
        np.save(path, image)
    (tmp_path / "link").symlink_to("in")
    for input_path, output_path in [
        ("in/a.npy", "in/a.npy"),
        ("in/a.npy", "link"),
        ("in", "link/"),
        ("in", "."),
        ("in", "other"),
        ("in/a.npy", "other/b.npy"),
    ]:
        program(*apply_arguments, input_path, output_path, status=2)
    assert sorted(tmp_path.glob("[io]*/*")) == paths
    assert all(np.array_equal(np.load(path), image) for path in paths)


def test_nested_output_directory_is_excluded_from_input(program, apply_arguments, tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / "a.npy", np.ones((9, 9), "f4"))
    program(*apply_arguments, "in", "in/out")
    assert "1 of 1 " in program(*apply_arguments, "in", "in/out").stderr


def test_invalid_input_is_reported_and_writes_no_output(program, apply_arguments, tmp_path):
    stack = np.random.default_rng(0).random((40, 9, 9), "f4")
    np.save(tmp_path / "hu.npy", 2000 * stack - 1000)
    assert "data.values" in program(*apply_arguments, "hu.npy", "out/", status=2).stderr
    settings = {"data.values": "hu"}
    result = program(*apply_arguments, "hu.npy", "out.png", settings=settings, status=2)
    assert "out.npy" in result.stderr
    stack[39, 0, 0] = np.nan
    with h5py.File(tmp_path / "nan.h5", "w") as file:
        file["data"] = stack
    assert "slice 39 of nan.h5" in program(*apply_arguments, "nan.h5", "out/", status=2).stderr
    assert not list((tmp_path / "out").iterdir())
    assert "--checkpoint" in program("apply", "hu.npy", "out/", status=2).stderr


@measures_memory
def test_large_image_peak_memory_is_below_1_gib(program, tmp_path):
    """The two layers are fast, and their 2 GiB intermediate tensor requires tiling."""
    weights = {"a.weight": np.zeros((32, 1, 3, 3), "f4"), "a.bias": np.zeros(32, "f4")}
    weights["a.weight"][:, 0, 0, 1] = 1
    weights |= {"b.weight": np.full((1, 32, 1, 1), 1 / 32, "f4"), "b.bias": np.zeros(1, "f4")}
    save_file(weights, tmp_path / "wide.safetensors")
    image = np.random.default_rng(0).random((4096, 4096), "f4")
    np.save(tmp_path / "large.npy", image)
    settings = {
        "model.layers": "[{name: a, type: conv, channels: 32, kernel: 3, padding: 1},"
        " {name: b, type: conv, channels: 1, kernel: 1}]",
        "model.weights": "wide.safetensors",
        "device": "cpu",
    }
    log = program("apply", "large.npy", "out.npy", settings=settings).stderr
    assert float(re.search(r"peak host memory ([\d.]+) MiB", log.splitlines()[-1])[1]) < 1024
    assert np.allclose(np.load(tmp_path / "out.npy")[1:], image[:-1], atol=1e-5)
