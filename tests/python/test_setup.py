"""scripts/setup, run from a copy of the scripts with stubbed system tools. Installs nothing."""

import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

UNSTUBBED_TOOLS = "bash basename cat dirname grep ln mkdir realpath rm sed sort"
CU126_ARCHITECTURES = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"
CU130_ARCHITECTURES = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
# Each wheel's PyTorch version, CUDA version and architectures, as in PyTorch's RELEASE.md.
WHEELS = {
    "2.10.0": ("2.10.0", "12.8", f"sm_70 {CU130_ARCHITECTURES}"),
    "2.10.0+cu126": ("2.10.0", "12.6", CU126_ARCHITECTURES),
    "2.11.0": ("2.11.0", "13.0", CU130_ARCHITECTURES),
    "2.11.0+cu128": ("2.11.0", "12.8", CU130_ARCHITECTURES),
    "ptx": ("2.10.0", "12.6", "sm_80 sm_90a compute_90"),
}
GTX_1080_TI, V100, T4, RTX_4090, RTX_5090 = "6.1", "7.0", "7.5", "8.9", "12.0"

# Stubs `python -m venv` and `python -m pip`. Other calls run Python with the environment's wheel.
PYTHON_STUB = """
case "$1 $2" in
  "-m venv") mkdir -p "$4/bin" && ln -s "$0" "$4/bin/python" ;;
  "-m pip")
    echo "pip $*" >>"$ROOT/calls"
    for package; do :; done
    case $package in
      torch==*) ln -s "$ROOT/wheels/${package#torch==}" "$0.wheel" ;;
      *) mkdir -p "${0%/*}/../lib/python3/site-packages/nvidia/cu13/lib" ;;
    esac ;;
  *) PYTHONPATH=$0.wheel exec "$REAL_PYTHON" -S -B "$@" ;;
esac
"""


class StubMachine:
    def __init__(self, root_directory):
        self.root_directory = root_directory
        shutil.copytree(ROOT / "scripts", root_directory / "scripts")
        for name in ("pip", "conda", "debian"):
            shutil.copytree(ROOT / "third_party" / name, root_directory / "third_party" / name)
        for script_path in (root_directory / "scripts/lib").iterdir():
            system_path_pattern = r"/dev/nvidia|/dev/dxg|/usr/lib/wsl|/usr/local/cuda"
            text = script_path.read_text()
            script_path.write_text(re.sub(system_path_pattern, rf"{root_directory}\g<0>", text))
        for name, (version, cuda_version, architectures) in WHEELS.items():
            self.write_file(
                f"wheels/{name}/torch/version.py", f"__version__, cuda = {version, cuda_version}"
            )
            module_source = f"class _C: _cuda_getArchFlags = lambda: {architectures!r}"
            self.write_file(f"wheels/{name}/torch/__init__.py", module_source)
        self.add_program("bin/python3", PYTHON_STUB)
        self.add_program("bin/apt-get", "exit 1")
        self.add_program("bin/dpkg-query", "echo installed")
        self.add_program("bin/cmake", 'echo "cmake $*" >>"$ROOT/calls"')
        for tool in UNSTUBBED_TOOLS.split():
            (root_directory / "bin" / tool).symlink_to(shutil.which(tool))

    def write_file(self, name, text):
        (self.root_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root_directory / name).write_text(text)

    def add_program(self, name, script):
        self.write_file(name, f"#!/bin/sh\n{script}\n")
        (self.root_directory / name).chmod(0o755)

    def configure_stubs(
        self,
        driver_version=None,
        capabilities=(),
        wheel=None,
        nvcc_version=None,
        smi_directory="bin",
    ):
        if capabilities:
            lines = "\n".join(
                f"echo {driver_version}.65.06, {capability}" for capability in capabilities
            )
            self.add_program(f"{smi_directory}/nvidia-smi", f"echo WARNING: infoROM >&2\n{lines}")
        if wheel:
            (self.root_directory / "bin/python3.wheel").symlink_to(
                self.root_directory / "wheels" / wheel
            )
        if nvcc_version:
            self.add_program(
                "usr/local/cuda/bin/nvcc", f"echo release {nvcc_version}, V{nvcc_version}.1"
            )

    def run_setup(self, *options, status=0):
        """Return stderr, and the logged calls of pip, conda and CMake."""
        self.write_file("calls", "")
        environment = {
            "PATH": f"{self.root_directory}/bin",
            "ROOT": str(self.root_directory),
            "REAL_PYTHON": sys.executable,
        }
        command = [
            self.root_directory / "bin/bash",
            self.root_directory / "scripts/setup",
            "--no-build",
            *options,
        ]
        result = subprocess.run(
            command, env=environment, cwd=self.root_directory, capture_output=True, text=True
        )
        assert result.returncode == status, result.stderr
        return result.stderr, (self.root_directory / "calls").read_text()

    def get_selection(self, *options):
        """Return the CUDA version, and the key in WHEELS of the wheel passed to CMake."""
        log, calls = self.run_setup(*options)
        torch_directory = self.root_directory / re.search(r"-DTorch_ROOT=(\S+)", calls)[1]
        return re.search(r"CUDA (\w+)\)", log)[1], torch_directory.resolve().parent.name


@pytest.fixture
def machine(tmp_path):
    return StubMachine(tmp_path)


@pytest.mark.parametrize(
    ("driver_version", "capabilities", "wheel", "nvcc_version", "expected"),
    [
        (None, [], None, None, ("off", "2.11.0")),
        (None, [], "2.10.0", None, ("off", "2.10.0")),
        (580, [RTX_5090, T4], None, None, ("13", "2.11.0")),
        (550, [RTX_4090], None, "12.4", ("12", "2.10.0")),
        (580, [RTX_5090, V100], None, "12.8", ("12", "2.10.0")),
        (580, [GTX_1080_TI], None, "12.8", ("12", "2.10.0+cu126")),
        (550, [GTX_1080_TI], "2.10.0", "12.4", ("12", "2.10.0+cu126")),
        (550, [V100], "2.11.0+cu128", "12.4", ("12", "2.10.0")),
        (550, [T4], "2.11.0+cu128", "12.4", ("12", "2.11.0+cu128")),
        (580, [RTX_5090], "2.10.0+cu126", "12.8", ("13", "2.11.0")),
        (580, [RTX_5090], "ptx", "12.8", ("12", "ptx")),
        (580, [RTX_4090], "2.10.0", "12.8", ("12", "2.10.0")),
        (580, [RTX_4090], "2.10.0", None, ("13", "2.11.0")),
        (580, [RTX_4090], "2.10.0", "12.0", ("13", "2.11.0")),
    ],
)
def test_selected_wheel_has_code_for_every_gpu(
    machine, driver_version, capabilities, wheel, nvcc_version, expected
):
    machine.configure_stubs(driver_version, capabilities, wheel, nvcc_version)
    assert machine.get_selection() == expected


@pytest.mark.parametrize(
    ("driver_version", "capabilities", "nvcc_version", "options", "remedy"),
    [
        (470, [T4], "12.4", [], "expected 525"),
        (550, ["5.2"], "12.4", [], "--cuda off"),
        (550, [GTX_1080_TI], None, [], "--route conda"),
        (580, [GTX_1080_TI], None, ["--cuda=13"], "pass --cuda 12"),
        (580, [GTX_1080_TI, RTX_5090], "12.8", [], "--route conda"),
        (None, [], "12.8", ["--compute-capability=6.1"], "requires --cuda"),
        (None, [], "12.8", ["--cuda=12", "--compute-capability=61"], "such as 6.1"),
    ],
)
def test_unsupported_machine_fails_before_installing(
    machine, driver_version, capabilities, nvcc_version, options, remedy
):
    machine.configure_stubs(driver_version, capabilities, nvcc_version=nvcc_version)
    log, calls = machine.run_setup(*options, status=2)
    assert remedy in log
    assert calls == ""


def test_downloaded_wheel_is_checked_against_its_reported_architectures(machine):
    machine.configure_stubs(550, [V100], nvcc_version="12.4")
    shutil.copy(
        machine.root_directory / "wheels/2.11.0/torch/__init__.py",
        machine.root_directory / "wheels/2.10.0/torch",
    )
    log, calls = machine.run_setup(status=2)
    assert "does not cover compute capability 7.0" in log
    assert "cmake" not in calls


def test_compute_capability_overrides_local_gpus_and_persists(machine):
    machine.configure_stubs(470, ["3.5"], nvcc_version="12.8")
    expected = ("12", "2.10.0+cu126")
    assert machine.get_selection("--cuda", "12", "--compute-capability", "6.0,7.0") == expected
    assert machine.get_selection() == expected
    machine.run_setup("--compute-capability", "auto", status=2)


def test_nvidia_smi_is_found_in_the_wsl_directory(machine):
    machine.configure_stubs(581, [RTX_4090], smi_directory="usr/lib/wsl/lib")
    assert machine.get_selection() == ("13", "2.11.0")


@pytest.mark.parametrize(
    ("files", "status"),
    [(["dev/nvidia2"], 2), (["dev/dxg", "usr/lib/wsl/lib/libcuda.so.1"], 2), (["dev/dxg"], 0)],
)
def test_gpu_without_nvidia_smi_does_not_select_the_cpu(machine, files, status):
    for name in files:
        machine.write_file(name, "")
    assert ("a GPU is present" in machine.run_setup(status=status)[0]) == (status == 2)


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_conda_route_installs_a_cudnn_that_supports_pascal(machine, name):
    machine.configure_stubs(580, [GTX_1080_TI])
    machine.add_program(f"bin/{name}", 'echo "$*" >>"$ROOT/calls"; mkdir -p "$8"')
    log, calls = machine.run_setup("--with", "bench")
    assert "route conda, CUDA 12" in log
    assert {"cudnn=9.10", "setuptools<80"} <= set(calls.split())


def test_benchmark_environment_has_pkg_resources(machine):
    assert "setuptools<80" in machine.run_setup("--with", "bench")[1].split()
