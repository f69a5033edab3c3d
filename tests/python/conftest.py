"""Shared fixtures of the end-to-end tests: the program, and small LoDoPaB-CT data sets."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lodopab_files import write_shard
from runs import write_config

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("DENOISE_TRAIN", ROOT / "build" / "denoise-train")).resolve()
IS_SANITIZED = PROGRAM.exists() and b"__asan_init" in PROGRAM.read_bytes()
IMAGE_SIZE, ANGLE_COUNT, BIN_COUNT = 362, 1000, 513
FIELD_OF_VIEW = 0.26  # meters

sys.path.insert(0, str(ROOT / "scripts"))  # for torch_peer
sys.path.insert(0, str(PROGRAM.parent / "python"))  # the package that the build assembles

measures_memory = pytest.mark.skipif(IS_SANITIZED, reason="sanitizers increase memory usage")


class Program:
    """Runs denoise-train in `working_directory`, with `cache_directory` as XDG_CACHE_HOME."""

    def __init__(self, working_directory, cache_directory):
        self.options = {
            "cwd": working_directory,
            "env": os.environ | {"XDG_CACHE_HOME": str(cache_directory)},
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }

    @staticmethod
    def build_command(args, settings):
        overrides = [f"--set={key}={value}" for key, value in (settings or {}).items()]
        return [str(argument) for argument in (PROGRAM, *args, *overrides)]

    def __call__(self, *args, settings=None, status=0, **options):
        """Run to completion and assert the exit status. `settings` become `--set` overrides."""
        arguments = self.build_command(args, settings)
        result = subprocess.run(arguments, check=False, **self.options | options)
        assert result.returncode == status, result.stderr
        return result

    def start(self, *args, settings=None):
        return subprocess.Popen(self.build_command(args, settings), **self.options)


def generate_disk_phantom(rng):
    """Return an image of five disks, and its analytic sinogram with Gaussian noise."""
    centers = (np.arange(IMAGE_SIZE) + 0.5) * FIELD_OF_VIEW / IMAGE_SIZE - FIELD_OF_VIEW / 2
    angles = (np.arange(ANGLE_COUNT)[:, None] + 0.5) * np.pi / ANGLE_COUNT
    offsets = (np.arange(BIN_COUNT) - BIN_COUNT // 2) * FIELD_OF_VIEW * np.sqrt(2) / BIN_COUNT
    image = np.zeros((IMAGE_SIZE, IMAGE_SIZE))
    sinogram = rng.normal(0, 1e-3, (ANGLE_COUNT, BIN_COUNT))
    small_disks = rng.uniform((-0.07, -0.07, 0.01, 0.05), (0.07, 0.07, 0.04, 0.15), (4, 4))
    for x, y, radius, value in [(0, 0, 0.125, 0.2), *small_disks]:
        image += value * (np.hypot(centers[:, None] - x, centers - y) < radius)
        distance = offsets - x * np.cos(angles) - y * np.sin(angles)
        sinogram += 2 * value * np.sqrt(np.maximum(radius**2 - distance**2, 0))
    return image, sinogram


def write_dataset(directory, seed=0, **slice_counts):
    """Write one shard per split, as in write_dataset(directory, train=5, validation=2).

    As in the published data set, ground truth is padded to 128 rows and the challenge split has no
    ground truth.
    """
    rng = np.random.default_rng(seed)
    for split, slice_count in slice_counts.items():
        stacks = zip(*(generate_disk_phantom(rng) for _ in range(slice_count)), strict=True)
        for kind, slices in zip(("ground_truth", "observation"), stacks, strict=True):
            if (kind, split) != ("ground_truth", "challenge"):
                write_shard(directory, kind, split, slices)
    return directory


@pytest.fixture(scope="session")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def program(tmp_path, cache_directory):
    """program("plan", "--config", "quick.yaml", settings={"seed": 1}) runs in tmp_path."""
    return Program(tmp_path, cache_directory)


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    """A temporary directory that is shared by the tests of one module."""
    return tmp_path_factory.mktemp("module")


@pytest.fixture(scope="module")
def data_directory(tiny_dataset):
    """The `data.path` of `train_arguments`. A module can override this fixture."""
    return tiny_dataset


@pytest.fixture(scope="module")
def train_arguments(module_directory, data_directory):
    return ("--config", write_config(module_directory, data_directory), "--set=output=run")


@pytest.fixture
def run_directory(tmp_path):
    """The output directory of `program(*train_arguments)`."""
    return tmp_path / "run"


@pytest.fixture(scope="module")
def trained_run(module_directory, train_arguments, cache_directory):
    """The directory of a completed run of `train_arguments`, created once per module."""
    Program(module_directory, cache_directory)(*train_arguments)
    return module_directory / "run"


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    """Five training slices and one validation slice. Session-scoped: do not modify."""
    return write_dataset(tmp_path_factory.mktemp("tiny-dataset"), train=5, validation=1)


@pytest.fixture(scope="session")
def test_data():
    """The directory of real CT data and published weights, which are not in the repository."""
    if not os.environ.get("DENOISE_TEST_DATA"):
        pytest.skip("DENOISE_TEST_DATA is not set")
    return Path(os.environ["DENOISE_TEST_DATA"]).resolve()
