"""Every command ignores the padding rows of a shard in LoDoPaB-CT's layout."""

import json
import re

import h5py
import numpy as np
import pytest
from conftest import generate_disk_phantom
from ct_files import write_filter_model
from lodopab_files import count_slices, link_files, write_shard
from runs import read_metrics, write_config

GROUND_TRUTH_FILE = "ground_truth_validation_000.hdf5"
OBSERVATION_FILE = "observation_validation_000.hdf5"
PATIENT_LIST_FILE = "patient_ids_rand_validation.csv"
FILE_SUBSETS = {
    "complete": (GROUND_TRUTH_FILE, OBSERVATION_FILE, PATIENT_LIST_FILE),
    "no-list": (GROUND_TRUTH_FILE, OBSERVATION_FILE),
    "no-observations": (GROUND_TRUTH_FILE, PATIENT_LIST_FILE),
    "ground-truth-only": (GROUND_TRUTH_FILE,),
}


@pytest.fixture(scope="module")
def slices_by_kind():
    rng = np.random.default_rng(0)
    targets, sinograms = zip(*(generate_disk_phantom(rng) for _ in range(3)), strict=True)
    return {"ground_truth": np.array(targets), "observation": np.array(sinograms)}


@pytest.fixture(scope="module")
def padded_dataset(tmp_path_factory, slices_by_kind):
    directory = tmp_path_factory.mktemp("padded-dataset")
    for kind, stack in slices_by_kind.items():
        write_shard(directory, kind, "validation", stack)
    (directory / PATIENT_LIST_FILE).write_text("632\n633\n633\n")
    assert count_slices(directory / GROUND_TRUTH_FILE) == 128
    assert count_slices(directory / OBSERVATION_FILE) == 3
    return directory


@pytest.fixture
def model_arguments(tmp_path):
    return write_filter_model(tmp_path / "model")


def parse_slice_count(log):
    match = re.search(r"Training on (\d+) slices? .*? validating on (\d+)", log)
    return int(match[1]) + int(match[2])


def count_scored_slices(program, model_arguments, *arguments, **options):
    result = program("eval", *model_arguments, "--json", *arguments, **options)
    return json.loads(result.stdout)["slices"]


@pytest.mark.parametrize("subset", FILE_SUBSETS)
def test_training_commands_count_unpadded_slices(
    program, padded_dataset, model_arguments, tmp_path, subset
):
    directory = link_files(padded_dataset, tmp_path / "dataset", *FILE_SUBSETS[subset])
    config_arguments = ("--config", write_config(tmp_path, directory), "--set=output=run")
    assert parse_slice_count(program(*config_arguments, "--set=train.epochs=1").stderr) == 3
    assert np.isfinite(read_metrics(tmp_path / "run")[0]["val_psnr"])
    assert parse_slice_count(program("plan", *config_arguments).stderr) == 3
    assert parse_slice_count(program("init", directory).stderr) == 3
    assert count_scored_slices(program, model_arguments, "--data", directory) == 3
    program("simulate", directory, "simulated")
    assert [count_slices(path) for path in (tmp_path / "simulated").glob("*.hdf5")] == [3, 3]


def test_sweep_counts_unpadded_slices(program, padded_dataset, run_directory, tmp_path):
    config_arguments = ("--config", write_config(tmp_path, padded_dataset), "--set=output=run")
    program("sweep", *config_arguments, "--batch-sizes=2", "--steps=1", "--epochs=1")
    assert parse_slice_count((run_directory / "sweep/batch-2/train.log").read_text()) == 3


@pytest.mark.parametrize("file_name", [GROUND_TRUTH_FILE, "renamed.h5"])
def test_ground_truth_shard_is_trimmed_as_a_plain_file(
    program, padded_dataset, model_arguments, tmp_path, file_name
):
    (tmp_path / file_name).symlink_to(padded_dataset / GROUND_TRUTH_FILE)
    program("apply", *model_arguments, file_name, "denoised.hdf5")
    assert count_slices(tmp_path / "denoised.hdf5") == 3
    program("simulate", file_name, "simulated")
    assert [count_slices(path) for path in (tmp_path / "simulated").glob("*.hdf5")] == [3, 3]
    program("reconstruct", padded_dataset / OBSERVATION_FILE, "fbp.hdf5")
    settings = {"data.inputs": "fbp.hdf5", "data.targets": file_name}
    assert count_scored_slices(program, model_arguments, settings=settings) == 3


@pytest.mark.parametrize(
    "storage_options",
    [{"truncate": True}, {"truncate": False}, {"truncate": False, "fillvalue": np.nan}],
    ids=["truncated", "zero-filled", "nan-filled"],
)
def test_either_file_may_be_padded_or_truncated(
    program, slices_by_kind, model_arguments, tmp_path, storage_options
):
    """The LoDoPaB-CT challenge's reader also ignores surplus rows in the last observation shard."""
    for kind, stack in slices_by_kind.items():
        write_shard(tmp_path / "dataset", kind, "test", stack, **storage_options)
    assert count_scored_slices(program, model_arguments, "--data=dataset") == 3
    program("reconstruct", "dataset", "fbp")
    assert count_slices(tmp_path / "fbp/fbp_test_000.hdf5") == 3
    program("apply", *model_arguments, "dataset", "denoised")
    assert [count_slices(path) for path in (tmp_path / "denoised").glob("*.hdf5")] == [3]


@pytest.mark.parametrize("slice_count_file", [OBSERVATION_FILE, PATIENT_LIST_FILE])
@pytest.mark.parametrize("row_index", [3, 127])
def test_data_in_a_surplus_row_is_rejected(
    program, padded_dataset, slices_by_kind, tmp_path, slice_count_file, row_index
):
    directory = link_files(padded_dataset, tmp_path / "dataset", slice_count_file)
    path = write_shard(directory, "ground_truth", "validation", slices_by_kind["ground_truth"])
    with h5py.File(path, "r+") as file:
        file["data"][row_index, -1, -1] = 0.25
    for arguments in (("init", directory), ("simulate", directory, "simulated")):
        error = program(*arguments, status=2).stderr
        assert (
            f"{GROUND_TRUTH_FILE}: expected 3 slices to match {directory / slice_count_file}"
            in error
        )
        assert f"row {row_index} contains data" in error


def test_blank_slice_with_an_observation_is_not_padding(
    program, slices_by_kind, model_arguments, tmp_path
):
    write_shard(tmp_path / "dataset", "observation", "test", slices_by_kind["observation"])
    write_shard(tmp_path / "dataset", "ground_truth", "test", slices_by_kind["ground_truth"][:2])
    summary = json.loads(program("eval", *model_arguments, "--json", "--data=dataset").stdout)
    assert (summary["slices"], summary["constant_slices"]) == (3, 1)
