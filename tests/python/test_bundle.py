"""scripts/lib/launch.sh, the wrapper of each executable in a bundle."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from conftest import ROOT


def run_through_symlink(directory, executable_name, torch_version):
    """Create a bundle with a stub executable that prints its name and arguments, and run it."""
    bundle_directory = directory / "build" / "a bundle"
    wrapper_path = bundle_directory / "build" / executable_name
    executable_path = bundle_directory / "libexec" / os.path.basename(executable_name)
    for path in (wrapper_path, executable_path):
        path.parent.mkdir(parents=True)
    shutil.copy(ROOT / "scripts/lib/launch.sh", wrapper_path)
    executable_path.write_text(f'#!/bin/sh\necho {executable_name} "$@"')
    (bundle_directory / "libexec/torch-version").write_text(torch_version)
    for path in (wrapper_path, executable_path):
        path.chmod(0o755)
    (directory / "link").symlink_to(wrapper_path)
    environment = os.environ | {"PYTHON": sys.executable}
    command = [directory / "link", "--help"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("executable_name", ["denoise-train", "tests/test_io"])
def test_symlink_with_another_name_starts_executable(tmp_path, executable_name):
    result = run_through_symlink(tmp_path, executable_name, torch.__version__)
    assert result.stdout == f"{executable_name} --help\n", result.stderr


def test_mismatched_pytorch_version_is_rejected(tmp_path):
    result = run_through_symlink(tmp_path, "denoise-train", "1.0.0")
    assert result.returncode == 2
    assert f"requires PyTorch 1.0.0, but {sys.executable} has {torch.__version__}" in result.stderr
