"""`--help`, `--version`, progress bars, `init` and the config schema."""

import errno
import json
import os
import pty
import re
import shlex
import subprocess

import numpy as np
import pytest
import yaml
from conftest import ROOT, Program
from jsonschema import Draft7Validator
from runs import CONFIG, read_metrics, write_config


def read_terminal(terminal):
    """Return the next bytes of `terminal`, or b"" at EOF, which Linux reports as EIO."""
    try:
        return terminal.read(1 << 16)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return b""


@pytest.fixture(scope="module")
def schema(tmp_path_factory, cache_directory):
    text = Program(tmp_path_factory.mktemp("schema"), cache_directory)(
        "settings", "--schema"
    ).stdout
    Draft7Validator.check_schema(json.loads(text))
    return Draft7Validator(json.loads(text))


def test_help_example_uses_valid_options(program):
    commands = re.findall(r"^  ([a-z-]+)  ", program("--help").stdout, re.MULTILINE)
    assert {"train", "init", "report", "apply"} < set(commands)
    for command in commands:
        usage, example = program(command, "--help").stdout.split("Example:\n")
        arguments = shlex.split(example)
        assert arguments[:2] == ["denoise-train", "--config" if command == "train" else command]
        assert all(argument in usage for argument in arguments if argument.startswith("--"))


def test_version_reports_libraries_and_instruction_set(program):
    environment = program.options["env"] | {"DENOISE_ISA": "baseline"}
    pattern = r"denoise-train [\d.]+\nLibTorch 2\.\d+\.\d+\nCUDA.*\nCPU kernels: baseline .*\n"
    assert re.fullmatch(pattern, program("--version", env=environment).stdout)


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize(
    "command",
    ["--version", "--help", "settings", "settings --schema", "plan --config classic.yaml --json"],
)
def test_failed_write_to_stdout_exits_with_status_1(program, command, redirection):
    arguments = program.build_command(command.split(), {})
    shell_command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *arguments]
    result = subprocess.run(shell_command, check=False, **program.options)
    assert result.returncode == 1
    assert "error: cannot write to" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        (["bench", "--steps=60"], r"bench \[.*\] \d+/61, [\d.]+ steps/s, .* remaining"),
        (
            ["sweep", "--steps=1", "--batch-sizes=1,2"],
            r"sweep \[.*\] 1/2, .* remaining, bench, batch 2",
        ),
    ],
)
def test_progress_bar_is_shown_on_terminal(program, tiny_dataset, tmp_path, arguments, pattern):
    controller_fd, terminal_fd = pty.openpty()
    program.options["env"]["TERM"] = "xterm"
    program(*arguments, "--config", write_config(tmp_path, tiny_dataset), stderr=terminal_fd)
    os.close(terminal_fd)
    output = b""
    with open(controller_fd, "rb", buffering=0) as terminal:
        while chunk := read_terminal(terminal):
            output += chunk
    assert re.search(pattern, output.decode())


def test_schema_accepts_every_builtin_config(program, schema):
    config_paths = list((ROOT / "configs").rglob("*.yaml"))
    assert len(config_paths) > 5
    for text in (*(path.read_text() for path in config_paths), CONFIG + "data.cache: off"):
        schema.validate(yaml.safe_load(text))
    resolved_config = program("settings", "--config", ROOT / "configs/networks/unet.yaml").stdout
    schema.validate(yaml.safe_load(resolved_config))


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("train: {batchsize: 4}", False),
        ("trian: {batch_size: 4}", False),
        ("train.batchsize: 4", False),
        ("train: {batch_size: 0}", False),
        ("train: {batch_size: 1.5}", False),
        ("fbp: {ramp: exakt}", False),
        ("memory: {budget: 8}", False),
        ("device: gpu", False),
        ("model: {layers: [{type: conv, channels: 1, kernel: 3, dilaton: 2}]}", False),
        ("model: {layers: [{type: relu, slope: 0.1}]}", False),
        ("optimizer: {adam.lr: 0.1, clip: null}", True),
        ("{device: 'cuda:1', memory.budget: 1.5 GB, data.values: -1024..3071}", True),
    ],
)
def test_schema_validation_matches_program(program, schema, tmp_path, text, is_valid):
    assert schema.is_valid(yaml.safe_load(text)) == is_valid
    (tmp_path / "config.yaml").write_text(text)
    program("settings", "--config", "config.yaml", status=0 if is_valid else 2)


def test_init_writes_trainable_config(program, schema, tiny_dataset, tmp_path):
    (tmp_path / "my #1: set").symlink_to(tiny_dataset)
    stdout = program("init", "my #1: set", "--output", "it's.yaml", "--set=threads=1").stdout
    config_path = tmp_path / "it's.yaml"
    text = config_path.read_text()
    assert "quick.yaml, for 5 training slices and 1 validation slice" in text
    schema_path = tmp_path / re.search(r"\$schema=(.*)", text)[1]
    assert json.loads(schema_path.read_text()) == schema.schema
    schema.validate(yaml.safe_load(text))

    arguments = shlex.split(stdout.splitlines()[-1])[1:]
    program(*arguments, settings={"train.epochs": 1, "data.patches_per_slice": 1})
    assert len(read_metrics(tmp_path / "runs/it's")) == 1
    assert "exists" in program("init", tiny_dataset, "--output", config_path, status=2).stderr

    expected = program("settings", *arguments).stdout
    uncommented_text, key_count = re.subn(r"(?m)^( *)# (\w+: )", r"\1\2", text)
    assert key_count > 30
    config_path.write_text(uncommented_text)
    assert program("settings", *arguments).stdout == expected


def test_init_rejects_empty_directory(program, tmp_path):
    assert "contains no files" in program("init", ".", status=2).stderr
    assert os.listdir(tmp_path) == []


def test_init_adapts_config_to_paired_images(program, tmp_path):
    clean, noise = np.random.default_rng(0).random((2, 1300, 20, 24), "f4")
    for name, stack in (("clean", clean), ("noisy", clean + (noise - 0.5) / 4)):
        np.save(tmp_path / f"{name}.npy", stack)
        np.save(tmp_path / f"small-{name}.npy", stack[:9])
    program("init", "noisy.npy", "clean.npy")
    program("init", "small-noisy.npy", "small-clean.npy", "--output=small.yaml")
    large_config, small_config = (
        yaml.safe_load((tmp_path / name).read_text()) for name in ("denoise.yaml", "small.yaml")
    )
    assert large_config["data"] == {
        "inputs": f"{tmp_path}/noisy.npy",
        "targets": f"{tmp_path}/clean.npy",
    }
    assert (small_config["data"]["patch"], small_config["model"]["name"]) == (20, "hourglass")
