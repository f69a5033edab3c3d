"""Assertions on the readers and writers. Files are batched into one copy_slices process."""

import subprocess

import numpy as np
from slice_tool import TOOL_PATH, get_error


def get_copy_path(path):
    """Return the output path for a copy of `path`: a sibling file, without the `:NAME` suffix."""
    file_path = path.with_name(path.name.split(":")[0])
    return file_path.with_stem(f"{file_path.stem} copy")


def assert_reads(arrays, copy=False, gain=None):
    """Assert that each path in `arrays` is read as the array that it maps to.

    With `copy`, each file is also written to its copy path. With `gain`, the copies are rotated by
    180 degrees and scaled by `gain`, and `arrays` contains the transformed values.
    """
    command = [TOOL_PATH] if gain is None else [TOOL_PATH, "--gain", str(gain)]
    for path in arrays:
        command += [path, get_copy_path(path) if copy or gain is not None else "-"]
    result = subprocess.run(command, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()
    actual = np.frombuffer(result.stdout, "f4")
    for path, array in arrays.items():
        expected = np.asarray(array, "f4").ravel()
        np.testing.assert_array_equal(actual[: expected.size], expected, str(path))
        actual = actual[expected.size :]
    assert actual.size == 0


def assert_rejected(path, cause):
    message = get_error(path)
    assert cause in message
    assert str(path).split(":")[0] in message


def rotate_slices(array):
    return array[..., ::-1, ::-1]
