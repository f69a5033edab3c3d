"""LoDoPaB-CT's published file layout and slice counts, in sparse files."""

import re
import resource
import signal
import subprocess

import h5py
import pytest
from lodopab_files import SLICE_COUNTS, link_files, write_sparse_split
from runs import get_checkpoint_path, read_manifest, wait_until, write_config


@pytest.fixture(scope="module")
def full_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("full-dataset")
    for split_name in SLICE_COUNTS:
        write_sparse_split(directory, split_name)
    return directory


@pytest.mark.parametrize(
    ("shard_name", "slice_count"), [("train_279", 108), ("validation_027", 66), ("test_027", 97)]
)
def test_fixture_has_the_published_last_shards(full_dataset, shard_name, slice_count):
    with h5py.File(full_dataset / f"ground_truth_{shard_name}.hdf5") as file:
        assert (file["data"].shape, file["data"].chunks) == ((128, 362, 362), (8, 46, 46))
    with h5py.File(full_dataset / f"observation_{shard_name}.hdf5") as file:
        assert (file["data"].shape, file["data"].chunks) == ((slice_count, 1000, 513), (8, 63, 33))
        assert file["data"].maxshape == (128, 1000, 513)


def test_full_dataset_trains_with_256_open_files(program, full_dataset, run_directory, tmp_path):
    config_path = write_config(tmp_path, full_dataset)
    settings = {"output": "run", "data.patch": 256, "data.cache": "cache", "checkpoint.minutes": 0}
    with subprocess.Popen(
        program.build_command(("--config", config_path), settings),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        **program.options,
    ) as process:
        wait_until((run_directory / "checkpoints/last").exists, process)
        process.terminate()
        log = process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM, log
    assert "challenge (29 shards), test (28 shards), train (280 shards)" in log
    assert "(35820 slices)" in log
    assert "(3522 slices)" in log
    assert read_manifest(get_checkpoint_path(run_directory))["position"]["steps"] > 0


@pytest.mark.parametrize(
    ("patterns", "slice_count"),
    [
        (["*_test*"], 3553),
        (["ground_truth_train_*"], 35820),
        (["ground_truth_validation_*", "*_validation.csv"], 3522),
        (["*_train_003.hdf5", "*_train_279.hdf5", "*_train.csv"], 128 + 108),
        (["ground_truth_test_02[67].hdf5", "*_test.csv"], 128 + 97),
    ],
)
def test_subset_is_split_without_padding(program, full_dataset, tmp_path, patterns, slice_count):
    directory = link_files(full_dataset, tmp_path / "dataset", *patterns)
    log = program("plan", "--config", write_config(tmp_path, directory)).stderr
    match = re.search(
        r"Training on (\d+) slices .* validating on (\d+) slices, split by (\w+)", log
    )
    assert int(match[1]) + int(match[2]) == slice_count
    assert match[3] == ("patient" if any(directory.glob("*.csv")) else "slice")


def test_reconstruct_counts_all_four_splits(program, full_dataset):
    with program.start("reconstruct", full_dataset, "fbp") as process:
        line = next(line for line in process.stderr if "Reconstructing into" in line)
        process.kill()
    assert f"0 of {sum(SLICE_COUNTS.values())} slices" in line
