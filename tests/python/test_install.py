"""An installation is relocatable, and requires neither the checkout nor environment variables."""

import re
import shutil
import subprocess

import pytest
import yaml
from conftest import IS_SANITIZED, PROGRAM, ROOT
from launcher import needs_mpi
from runs import read_metrics

BUILD_DIRECTORY = PROGRAM.parent
BUILD_ONLY_PACKAGES = ("ccache", "cmake", "gmock", "gtest", "gxx", "ninja")

pytestmark = pytest.mark.skipif(
    not (BUILD_DIRECTORY / "cmake_install.cmake").exists(),
    reason="the program is not in a CMake build directory",
)


@pytest.fixture(scope="module")
def install_prefix(tmp_path_factory):
    """An installation prefix that is renamed after `cmake --install`, to test relocation."""
    directory = tmp_path_factory.mktemp("install")
    original_prefix = directory / "original"
    subprocess.run(["cmake", "--install", BUILD_DIRECTORY, "--prefix", original_prefix], check=True)
    yield original_prefix.rename(directory / "my tools")
    shutil.rmtree(directory)  # about 1 GB with the conda libraries


@pytest.mark.skipif(IS_SANITIZED, reason="sanitizers require options in the environment")
def test_training_loads_no_library_from_checkout(install_prefix, tiny_dataset, tmp_path):
    settings = {
        "data.path": tiny_dataset,
        "data.cache": "off",
        "data.patch": 16,
        "data.patches_per_slice": 1,
        "model.name": "dilated-small",
        "threads": 1,
        "train.epochs": 1,
        "output": "run",
    }
    command = [install_prefix / "bin/denoise-train", "--config", "lodopab.yaml"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    # LD_DEBUG makes the dynamic loader log every path that it searches.
    result = subprocess.run(
        command, cwd=tmp_path, env={"LD_DEBUG": "libs"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-2000:]
    assert len(read_metrics(tmp_path / "run")) == 1
    searched_paths = re.findall(r"trying file=(.+)", result.stderr)
    assert any("libtorch_cpu" in path for path in searched_paths)
    checkout_prefixes = (f"{ROOT}/", f"{BUILD_DIRECTORY}/")
    assert [path for path in searched_paths if path.startswith(checkout_prefixes)] == []


@needs_mpi
def test_mpi_module_loads_no_library_from_checkout(install_prefix):
    module_path = (install_prefix / "bin/denoise-train").resolve().with_name("libdenoise_mpi.so")
    ldd_output = subprocess.check_output([shutil.which("ldd"), module_path], env={}, text=True)
    assert "libmpi" in ldd_output
    assert f" {ROOT}/" not in ldd_output


def test_installation_includes_licenses_and_fetch_script(install_prefix):
    doc_directory = install_prefix / "share/doc/denoise-train"
    assert (doc_directory / "LICENSE").read_text().startswith("MIT")
    assert "LibTorch" in (doc_directory / "third_party/NOTICES.md").read_text()
    if (install_prefix / "libexec/denoise-train/lib/libtorch_cpu.so").exists():
        assert list(doc_directory.glob("third_party/licenses/*torch-*/*"))
    subprocess.run([install_prefix / "bin/fetch-lodopab", "--help"], check=True)


def test_conda_recipe_matches_manifests(program):
    recipe = yaml.safe_load((ROOT / "packaging/conda/recipe.yaml").read_text())
    assert program("--version").stdout.split()[1] == recipe["package"]["version"]

    host_requirements = [f"{line} " for line in recipe["requirements"]["host"]]
    for manifest_name in ("common", "cpu"):
        manifest = (ROOT / f"third_party/conda/{manifest_name}.txt").read_text()
        for name, version in re.findall(r"^([\w-]+)=?([\d.]*)", manifest, re.MULTILINE):
            if name not in BUILD_ONLY_PACKAGES:
                assert any(line.startswith(f"{name} {version}") for line in host_requirements), name
