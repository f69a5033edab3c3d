"""Compatibility with files written by version 0.2.0, which fixtures/README.md describes."""

import json
import shutil
from pathlib import Path

import golden_cases as cases
import pytest
from conftest import Program
from runs import get_checkpoint_path, read_manifest, read_results
from safetensors.numpy import load_file

ARCHIVE_PATH = Path(__file__).parent / "fixtures/release-0.2.0.tar.xz"

# Debian 12 has Python 3.11.2, whose tarfile has no `filter` parameter.
pytestmark = pytest.mark.filterwarnings("ignore:Python 3.14 will, by default, filter")


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(ARCHIVE_PATH, directory)
    cases.write_inputs(directory)
    return directory


@pytest.fixture
def program(release_directory, cache_directory):
    return Program(release_directory, cache_directory)


def list_keys(value, prefix=""):
    if not isinstance(value, dict):
        return {prefix}
    return set().union(*(list_keys(item, f"{prefix}/{key}") for key, item in value.items()))


def get_file_states(path):
    """Return the inode and modification time of each non-hidden file at or below `path`."""
    files = [path] if path.is_file() else path.rglob("[!.]*")
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}


@pytest.mark.parametrize("name", cases.RUN_SETTINGS)
def test_run_resumes_with_original_slices_and_split(
    program, release_directory, run_directory, name
):
    shutil.copytree(release_directory / "runs" / name, run_directory)
    original_checkpoint = release_directory / "runs" / name / "checkpoints/epoch-0002"
    settings = cases.RUN_SETTINGS[name] | {"output": run_directory, "train.epochs": 3}
    program("--config", run_directory / "config.yaml", settings=settings)

    expected = json.loads((release_directory / "expected.json").read_text())[name]
    assert read_results(run_directory)[:2] == expected[:2]
    assert read_results(run_directory)[2] == pytest.approx(expected[2], rel=1e-3)
    original_manifest = read_manifest(original_checkpoint)
    resumed_manifest = read_manifest(get_checkpoint_path(run_directory))
    assert resumed_manifest["data_fingerprint"] == original_manifest["data_fingerprint"]
    for key in ("position", "schedule", "statistics", "current", "settings"):
        assert list_keys(resumed_manifest[key]) >= list_keys(original_manifest[key])
    assert resumed_manifest["statistics"].items() >= original_manifest["statistics"].items()
    for file_name in ("model.safetensors", "training.safetensors"):
        tensors = load_file(get_checkpoint_path(run_directory) / file_name)
        assert tensors.keys() >= load_file(original_checkpoint / file_name).keys()


def test_eval_detects_recorded_training_slices(program, tmp_path):
    arguments = ("eval", "--checkpoint=runs/lodopab/checkpoints/epoch-0002", "--data=set", "--json")
    for split, overlap_count in {"train": 2, "validation": 0}.items():
        result = program(*arguments, "--part", split, "--output", tmp_path / split)
        assert json.loads(result.stdout)["training_overlap"] == overlap_count


def test_config_heading_identifies_run_without_checkpoint(
    program, release_directory, run_directory
):
    run_directory.mkdir()
    config_path = shutil.copy(release_directory / "runs/split-by-slice/config.yaml", run_directory)
    heading = Path(config_path).read_text().splitlines()[0]
    program(
        "--config=golden.yaml",
        settings=cases.PAIR_SETTINGS | {"output": run_directory, "train.epochs": 1},
    )
    assert (run_directory / "config.yaml").read_text().splitlines()[0] == heading


def test_sweep_heading_is_unchanged(program, run_directory):
    arguments = ("sweep", "--config=golden.yaml", "--batch-sizes=2", "--steps=1")
    program(*arguments, settings=cases.PAIR_SETTINGS | {"output": run_directory})
    config = (run_directory / "sweep/batch-2/config.yaml").read_text()
    assert config.startswith("# steps timed: 1; trained: false\n")


def test_reconstruction_cache_is_hit(program, release_directory):
    original_states = get_file_states(release_directory / "cache")
    (nonempty_name,) = (
        path.name for path in (release_directory / "cache").iterdir() if path.stat().st_size > 0
    )
    program("--config=golden.yaml", settings=cases.CACHED_RUN_SETTINGS)
    final_states = get_file_states(release_directory / "cache")
    assert final_states.keys() == original_states.keys()
    unchanged_names = [name for name in final_states if final_states[name] == original_states[name]]
    assert unchanged_names == [nonempty_name]


@pytest.mark.parametrize("name", cases.OUTPUT_COMMANDS)
def test_output_is_detected_as_complete(program, release_directory, name):
    output_path = release_directory / "outputs" / name
    original_states = get_file_states(output_path)
    assert original_states
    program(*cases.OUTPUT_COMMANDS[name], output_path)
    assert get_file_states(output_path) == original_states
