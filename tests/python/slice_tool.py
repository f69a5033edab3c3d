"""Runs tests/tools/copy_slices, which reads and writes slices without a model."""

import subprocess

import numpy as np
import pytest
from conftest import PROGRAM

TOOL_PATH = PROGRAM.parent / "tests" / "copy_slices"
requires_copy_slices = pytest.mark.skipif(not TOOL_PATH.exists(), reason="copy_slices is not built")


def run_copy_slices(path, copy_path, expected_status, **options):
    result = subprocess.run(
        [TOOL_PATH, path, copy_path], capture_output=True, check=False, **options
    )
    assert result.returncode == expected_status, result.stderr.decode()
    return result


def read_values(path, copy_path="-", **options):
    """Return all pixels at `path` as a flat array, and the log."""
    result = run_copy_slices(path, copy_path, 0, **options)
    return np.frombuffer(result.stdout, "f4"), result.stderr.decode()


def get_error(path, **options):
    """Return the error message for `path`, which must be rejected with exit status 2."""
    return run_copy_slices(path, "-", 2, **options).stderr.decode()
