"""Tests of `reconstruct` and `bench-data` on files written by h5py."""

import json
import shutil

import h5py
import numpy as np
import pytest
from ct_files import read_hdf5_slices


def test_odl_ramp_matches_odl_reconstruction(program, test_data, tmp_path):
    directory = test_data / "lodopab-slice"
    input_path = directory / "observation_test_000.hdf5"
    program("reconstruct", input_path, "fbp.h5", settings={"fbp.ramp": "odl"})
    actual = read_hdf5_slices(tmp_path / "fbp.h5")[0]
    expected = np.load(directory / "odl_fbp.npy")
    assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "storage_options",
    [{"chunks": (2, 63, 33)}, {"compression": "gzip", "shuffle": True}, {"dtype": ">f8"}],
)
def test_result_is_independent_of_hdf5_storage(program, tiny_dataset, tmp_path, storage_options):
    original_path = tiny_dataset / "observation_train_000.hdf5"
    with h5py.File(tmp_path / "converted.h5", "w") as file:
        file.create_dataset("data", data=read_hdf5_slices(original_path)[:3], **storage_options)
    program("reconstruct", original_path, "expected.h5")
    program("reconstruct", "converted.h5", "actual.h5", settings={"threads": 1})
    expected = read_hdf5_slices(tmp_path / "expected.h5")[:3]
    assert np.array_equal(read_hdf5_slices(tmp_path / "actual.h5"), expected)


def test_directory_output_resumes_after_interruption(program, tiny_dataset, tmp_path):
    output_directory = tmp_path / "output"
    program("reconstruct", tiny_dataset, "output")
    train_path, validation_path = sorted(output_directory.iterdir())
    assert train_path.name == "fbp_train_000.hdf5"
    assert validation_path.name == "fbp_validation_000.hdf5"
    ground_truth = read_hdf5_slices(tiny_dataset / "ground_truth_train_000.hdf5")[:5]
    assert np.abs(read_hdf5_slices(train_path) - ground_truth).mean() < 0.03

    train_inode = train_path.stat().st_ino
    expected = read_hdf5_slices(validation_path)
    validation_path.rename(output_directory / f".{validation_path.name}.0123.partial")
    program("reconstruct", tiny_dataset, "output")
    assert sorted(output_directory.iterdir()) == [train_path, validation_path]
    assert train_path.stat().st_ino == train_inode
    assert np.array_equal(read_hdf5_slices(validation_path), expected)

    result = program("reconstruct", tiny_dataset, "output", settings={"fbp.cutoff": 0.5}, status=2)
    assert "choose another directory" in result.stderr


def test_does_not_overwrite_input(program, tiny_dataset, tmp_path):
    input_path = shutil.copy(tiny_dataset / "observation_validation_000.hdf5", tmp_path)
    expected = read_hdf5_slices(input_path)
    program("reconstruct", input_path, input_path, status=2)
    program("reconstruct", tmp_path, tmp_path, status=2)
    assert np.array_equal(read_hdf5_slices(input_path), expected)


def test_rejects_invalid_input_without_partial_output(program, tiny_dataset, tmp_path):
    ground_truth_path = tiny_dataset / "ground_truth_train_000.hdf5"
    assert "362 x 362" in program("reconstruct", ground_truth_path, "fbp.h5", status=2).stderr

    input_path = shutil.copy(tiny_dataset / "observation_train_000.hdf5", tmp_path)
    with h5py.File(input_path, "r+") as file:
        file["data"][3, 10, 0] = np.nan
    result = program("reconstruct", input_path, "output/fbp.h5", status=2)
    assert f"slice 3 of {input_path}" in result.stderr
    assert not list((tmp_path / "output").iterdir())


def test_bench_data_reports_duration_of_each_operation(program, tiny_dataset):
    durations = json.loads(program("bench-data", tiny_dataset, "--json").stdout)
    assert sorted(durations) == ["fbp", "metrics", "noise", "project", "read"]
    assert min(durations.values()) > 0
