"""Long runs tolerate a closed terminal and a full disk, and disk usage is linear in epochs."""

import fcntl
import os
import pty
import shutil
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest
import yaml
from array_runs import convert_to_format_1, generate_pairs, write_array_run
from runs import (
    assert_same_run,
    assert_same_training,
    get_checkpoint_path,
    list_checkpoint_names,
    read_manifest,
    read_metrics,
    wait_for_line,
    wait_until,
)

LONG_RUN_SETTINGS = {"train.epochs": 100000}


@pytest.fixture(scope="module")
def train_arguments(module_directory):
    return write_array_run(module_directory, *generate_pairs())


def assert_last_step_is_saved(run_directory):
    step_count = read_manifest(get_checkpoint_path(run_directory))["position"]["steps"]
    log = (run_directory / "train.log").read_text()
    assert f"Stopped and saved after step {step_count};" in log


def measure_directory_bytes(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def test_closing_terminal_saves_checkpoint(program, train_arguments, run_directory):
    def acquire_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    controller_fd, terminal_fd = pty.openpty()
    options = program.options | dict.fromkeys(("stdin", "stdout", "stderr"), terminal_fd)
    command = program.build_command(train_arguments, LONG_RUN_SETTINGS)
    with subprocess.Popen(
        command, **options, start_new_session=True, preexec_fn=acquire_terminal
    ) as process:
        os.close(terminal_fd)
        wait_until((run_directory / "checkpoints/last").exists, process)
        os.close(controller_fd)
    assert process.returncode == 128 + signal.SIGHUP
    assert_last_step_is_saved(run_directory)


def test_sighup_does_not_stop_run_under_nohup(program, train_arguments, run_directory):
    command = ["nohup", *program.build_command(train_arguments, LONG_RUN_SETTINGS)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **program.options) as process:
        wait_for_line("Epoch 1/", process)
        process.send_signal(signal.SIGHUP)
        time.sleep(0.1)  # exceeds the program's signal poll interval
        wait_for_line(f"Epoch {len(list_checkpoint_names(run_directory)) + 3}/", process)
        process.terminate()
        process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert_last_step_is_saved(run_directory)


def test_closed_pipe_does_not_stop_run(program, train_arguments, trained_run, run_directory):
    command = program.build_command(train_arguments, {})
    pipeline = ["sh", "-c", '"$@" 2>&1 | head -n 1', "sh", *command]
    subprocess.run(pipeline, check=True, **program.options)
    assert_same_run(run_directory, trained_run)
    assert "Epoch 5/5" in (run_directory / "train.log").read_text()


def test_disk_usage_and_writes_are_linear_in_epochs(program, train_arguments, run_directory):
    program(*train_arguments, settings={"train.epochs": 12})
    short_run_bytes = measure_directory_bytes(run_directory / "checkpoints")
    with program.start(*train_arguments, settings={"train.epochs": 48}) as process:
        wait_for_line("Epoch 13/", process)
        with (
            (run_directory / "metrics.jsonl").open() as metrics_file,
            (run_directory / "checkpoints/history.jsonl").open() as history_file,
        ):
            process.communicate()
            # If a file were replaced in each epoch, an open descriptor would not read new lines.
            assert len(metrics_file.readlines()) == len(history_file.readlines()) == 48
    assert measure_directory_bytes(run_directory / "checkpoints") < 4.05 * short_run_bytes


@pytest.mark.parametrize(
    ("deleted_name", "truncated_name"),
    [("metrics.jsonl", "checkpoints/last"), ("best.json", "checkpoints/history.jsonl")],
)
def test_history_of_pruned_epochs_is_restored(
    program, train_arguments, run_directory, deleted_name, truncated_name
):
    program(*train_arguments, settings={"checkpoint.keep": 1})
    expected_records = read_metrics(run_directory)
    (run_directory / deleted_name).unlink()
    truncated_path = run_directory / truncated_name
    os.truncate(truncated_path, truncated_path.stat().st_size // 2)
    program(*train_arguments, settings={"checkpoint.keep": 1, "train.epochs": 6})
    assert read_metrics(run_directory)[:5] == expected_records
    history_text = (run_directory / "checkpoints/history.jsonl").read_text()
    assert history_text == (run_directory / "metrics.jsonl").read_text()


@pytest.mark.parametrize("destination", ["copy", "run/checkpoints/epoch-0003"])
def test_checkpoint_copied_without_its_run_resumes(
    program, train_arguments, trained_run, run_directory, tmp_path, destination
):
    copy_path = shutil.copytree(trained_run / "checkpoints/epoch-0003", tmp_path / destination)
    assert read_manifest(copy_path)["training_slices"]
    program(*train_arguments, "--resume", copy_path)
    assert [record["epoch"] for record in read_metrics(run_directory)] == [3, 4, 5]
    for name in ("model.safetensors", "training.safetensors"):
        expected_content = (get_checkpoint_path(trained_run) / name).read_bytes()
        assert (get_checkpoint_path(run_directory) / name).read_bytes() == expected_content
    assert "5 of 5 epochs" in (run_directory / "report.html").read_text()


def test_format_1_migrates_with_full_history(program, train_arguments, trained_run, run_directory):
    shutil.copytree(trained_run, run_directory)
    convert_to_format_1(run_directory)
    shutil.rmtree(run_directory / "checkpoints/epoch-0005")
    (run_directory / "metrics.jsonl").unlink()
    program(*train_arguments, settings={"checkpoint.keep": 1})
    assert read_manifest(get_checkpoint_path(run_directory))["format"] == 2
    (run_directory / "metrics.jsonl").unlink()
    program(*train_arguments)
    assert_same_training(run_directory, trained_run)


@pytest.mark.parametrize("keep_count", [2, 5])
def test_restart_on_full_disk_prunes_before_writing(
    program, train_arguments, trained_run, run_directory, keep_count
):
    """With keep_count 5, each new checkpoint must reuse the disk space of the oldest."""
    shell_command = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount_script = "mkdir -p disk && mount -t tmpfs -o size=2m tmpfs disk"
    if subprocess.run([*shell_command, mount_script], check=False, **program.options).returncode:
        pytest.skip("a tmpfs cannot be mounted in a private mount namespace")
    free_bytes = 0 if keep_count == 2 else 16384  # less than one checkpoint
    script = (
        f'{mount_script} && cp -r "$0" disk/run && head -c {free_bytes} /dev/zero >disk/reserve'
        ' && ! cat /dev/zero >disk/filler && rm disk/reserve && "$@" && cp -r disk/run run'
    )
    settings = {"output": "disk/run", "checkpoint.keep": keep_count, "train.epochs": 7}
    train_command = program.build_command(train_arguments, settings)
    result = subprocess.run(
        [*shell_command, script, trained_run, *train_command], check=False, **program.options
    )
    assert result.returncode == 0, result.stderr
    assert len(read_metrics(run_directory)) == 7


@pytest.mark.parametrize("encoded_name", [b"donn\xe9es", b"donn\xe9es: #1", "données".encode()])
def test_path_round_trips_in_any_encoding(program, tmp_path, run_directory, encoded_name):
    directory = tmp_path / os.fsdecode(encoded_name)
    program(*write_array_run(directory, *generate_pairs()), errors="surrogateescape")
    stored_path = read_manifest(get_checkpoint_path(run_directory))["settings"]["data.inputs"]
    if isinstance(stored_path, dict):
        stored_path = os.fsdecode(stored_path["latin1"].encode("latin1"))
    assert Path(stored_path) == directory / "inputs.npy"
    config_path = run_directory / "config.yaml"
    assert os.fsdecode(yaml.safe_load(config_path.read_bytes())["data"]["inputs"]) == stored_path
    program("--config", config_path, "--set=train.epochs=6", errors="surrogateescape")
    program("eval", "--checkpoint", get_checkpoint_path(run_directory), errors="surrogateescape")
