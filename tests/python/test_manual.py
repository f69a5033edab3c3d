"""Runs the denoise-train commands of each manual page, in order, on tiny data sets."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_peer
from conftest import PROGRAM, ROOT, write_dataset
from ct_files import generate_body_phantom, write_series
from launcher import find_launcher, needs_mpi
from safetensors.torch import save_file

COMMAND_PATTERN = re.compile(
    r"^ *((?:mpirun -n \d+ )?)(?:\S*build/)?denoise-train ((?:.*\\\n)*.*)", re.MULTILINE
)
COLAB_DRIVE_PATH = "/content/drive/MyDrive"
TRAINING_OVERRIDES = (
    "--set data.patch=32 --set data.patches_per_slice=8 --set train.batch_size=8 "
    "--set checkpoint.keep=all --set threads=1"
)
SMALL_MODEL_OVERRIDES = (
    "--set train.epochs=10 --set 'model.layers=[{type: conv, channels: 8, kernel: 5}, "
    "{type: relu}, {type: conv, name: last, channels: 1, kernel: 3}, "
    "{type: add, from: [input, last]}]'"
)
# The runs that one page uses and another page creates.
PREREQUISITE_COMMANDS = {
    "runs/lodopab": "--config lodopab.yaml",
    "runs/quick": "--config quick.yaml",
    "runs/pairs": "--config quick.yaml --set output=runs/pairs "
    "--set data.inputs=low-dose --set data.targets=full-dose",
}
OOM_MESSAGE = (
    "RuntimeError: CUDA out of memory. Tried to allocate 2.97 GiB (GPU 0; 31.75 GiB total "
    "capacity; 28.26 GiB already allocated; 2.30 GiB free; 28.28 GiB reserved in total by PyTorch)"
)


def list_commands(page_path):
    """Return (launcher, arguments) pairs, except usage synopses and the separately tested demo."""
    matches = COMMAND_PATTERN.findall(page_path.read_text().replace(COLAB_DRIVE_PATH, "~"))
    commands = [(launcher, re.sub(r"\s+#.*", "", arguments)) for launcher, arguments in matches]
    return [command for command in commands if not re.search(r"\[--|^demo$", command[1])]


def get_size_overrides(arguments):
    """Return the options that limit the command in `arguments` to about one second."""
    if arguments.startswith("--"):
        selects_model = re.search(r"model[.=]", arguments)
        model_overrides = "--set train.epochs=1" if selects_model else SMALL_MODEL_OVERRIDES
        return f"{TRAINING_OVERRIDES} {model_overrides}"
    if arguments.startswith("sweep"):
        return "--set model.name=dilated-small --set data.patch=16"
    return "--steps 1 --set train.batch_size=1" if arguments.startswith("bench") else ""


def run_command(home_directory, arguments, launcher=""):
    if launcher:
        launcher = f"{shlex.quote(find_launcher())} -n 2"
    command = f"{launcher} {shlex.quote(str(PROGRAM))} {arguments} {get_size_overrides(arguments)}"
    environment_overrides = {
        "HOME": str(home_directory),
        "XDG_CACHE_HOME": str(home_directory / "cache"),
    }
    result = subprocess.run(
        ["bash", "-c", command],
        cwd=home_directory,
        env=os.environ | environment_overrides,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, f"{command}\n{result.stderr}"


def write_image_pairs(home_directory):
    clean, noisy = generate_body_phantom(slice_count=10)
    test_clean, test_noisy = generate_body_phantom(slice_count=2, seed=1)
    for name, volume in {
        "low-dose": noisy,
        "full-dose": clean,
        "noisy": noisy,
        "clean": clean,
        "test/noisy": test_noisy,
        "test/clean": test_clean,
        "series": test_noisy,
    }.items():
        write_series(home_directory / name, volume)
    scanner_volume, _ = generate_body_phantom(slice_count=2, image_size=512)
    write_series(home_directory / "dicom", scanner_volume)
    np.save(home_directory / "low.npy", (noisy + 1024) / 4096)
    np.save(home_directory / "full.npy", (clean + 1024) / 4096)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The files that the manual's commands read."""
    directory = tmp_path_factory.mktemp("manual")
    (directory / "lodopab").mkdir()
    write_dataset(directory / "lodopab", train=4, validation=1, test=1, challenge=1)
    shutil.copy(directory / "lodopab/observation_test_000.hdf5", directory)
    write_image_pairs(directory)
    torch.manual_seed(0)
    save_file(torch_peer.DilatedNet(classic=False).state_dict(), directory / "net.safetensors")
    save_file(torch_peer.UNet().state_dict(), directory / "lodopab_fbpunet.safetensors")
    (directory / "my.yaml").write_text("data: {path: ~/lodopab}\noutput: runs/my\n")
    (directory / "train.log").write_text(OOM_MESSAGE)
    return directory


PAGE_PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page_path",
    [
        pytest.param(path, id=path.stem, marks=[needs_mpi] if path.stem == "clusters" else [])
        for path in PAGE_PATHS
        if list_commands(path)
    ],
)
def test_page_commands_succeed(page_path, input_directory, tmp_path):
    home_directory = Path(shutil.copytree(input_directory, tmp_path / "home"))
    for launcher, arguments in list_commands(page_path):
        for run_path, training_arguments in PREREQUISITE_COMMANDS.items():
            reads_run = re.search(rf"(?<!output=){run_path}\b", arguments)
            if reads_run and not (home_directory / run_path).exists():
                run_command(home_directory, training_arguments)
        run_command(home_directory, arguments, launcher)


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.stem)
def test_relative_links_resolve(page_path):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page_path.read_text()):
        target_path = page_path.parent / path if path else page_path
        assert target_path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"
