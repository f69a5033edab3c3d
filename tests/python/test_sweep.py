"""`sweep`: results, failed trials, reuse of saved trials, and signals."""

import csv
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import PROGRAM, ROOT, measures_memory
from runs import get_checkpoint_path, read_metrics, read_results, wait_until
from safetensors.numpy import load_file, save_file

BASE_SETTINGS = {
    "model.layers": "[{type: conv, channels: 4, kernel: 3}, {type: conv, channels: 1, kernel: 3}]",
    "data.patch": 32,
    "device": "cpu",
    "memory.budget": "2GiB",
    "output": "run",
}
OVERSIZED_BATCH_SIZE = 1_000_000
SWEEP_ARGUMENTS = ("sweep", "--config", "lodopab.yaml", "--steps", 1, "--batch-sizes")


def run_sweep(program, batch_sizes, *arguments, **settings):
    """Runs a sweep and returns its JSON rows."""
    result = program(
        *SWEEP_ARGUMENTS, batch_sizes, "--json", *arguments, settings=BASE_SETTINGS | settings
    )
    return json.loads(result.stdout)


def read_csv_rows(tmp_path):
    with open(tmp_path / "run/sweep/sweep.csv", newline="") as file:
        return list(csv.DictReader(file))


@measures_memory
def test_failed_trial_does_not_affect_later_trials_or_training(program, tiny_dataset, tmp_path):
    first_row, failed_row, last_row = rows = run_sweep(program, f"2,{OVERSIZED_BATCH_SIZE},3")
    assert [row["status"] for row in rows] == ["ok", "does not fit", "ok"]
    assert "memory.budget" in failed_row["error"]
    assert last_row["peak_bytes"] <= min(
        row["predicted_peak_bytes"] for row in (first_row, last_row)
    )
    assert last_row["slices_per_second"] > 0

    csv_rows = read_csv_rows(tmp_path)
    assert [int(row["batch_size"]) for row in csv_rows] == [2, 3, OVERSIZED_BATCH_SIZE]
    assert int(csv_rows[1]["peak_bytes"]) == last_row["peak_bytes"]
    assert csv_rows[2]["error"] == failed_row["error"]
    svg = ElementTree.parse(tmp_path / "run/sweep/sweep.svg")
    assert len(svg.findall(".//{*}circle")) == 2 * 3

    training_settings = {"data.path": tiny_dataset, "train.batch_size": 3, "train.epochs": 1}
    program("--config", "lodopab.yaml", settings=BASE_SETTINGS | training_settings)


def test_completed_trials_are_reused_unless_settings_change(program, tmp_path):
    (original_row,) = run_sweep(program, "2")
    # Simulate a config from a version without `train.patience`.
    config_path = tmp_path / "run/sweep/batch-2/config.yaml"
    old_config, match_count = re.subn(r" *patience:.*\n", "", config_path.read_text())
    assert match_count == 1
    config_path.write_text(old_config)
    assert run_sweep(program, "1,2")[1] == original_row
    assert run_sweep(program, "2", **{"data.patch": 48}) != [original_row]
    assert len(read_csv_rows(tmp_path)) == 1


def test_epochs_option_reports_final_validation_psnr(program, tiny_dataset, tmp_path):
    (row,) = run_sweep(program, "2", "--epochs", 2, **{"data.path": tiny_dataset})
    records = read_metrics(tmp_path / "run/sweep/batch-2/run")
    assert len(records) == 2
    assert row["val_psnr"] == records[-1]["val_psnr"]


def write_pairs(directory, noise_stddev=0.05):
    """Writes 12 pairs of 24 x 40 pixels, and returns the settings that train on full slices."""
    rng = np.random.default_rng(0)
    clean = rng.uniform(0.2, 0.8, (12, 6, 10)).repeat(4, 1).repeat(4, 2)
    np.save(directory / "clean.npy", clean.astype("f4"))
    noisy = clean + rng.normal(0, noise_stddev, clean.shape)
    np.save(directory / "noisy.npy", noisy.astype("f4"))
    return {"data.inputs": "noisy.npy", "data.targets": "clean.npy", "data.patch": 0, "threads": 1}


def assert_matches_standalone_run(program, tmp_path, row, settings):
    settings = BASE_SETTINGS | settings | {"train.batch_size": 2, "output": "standalone"}
    program("--config", "lodopab.yaml", settings=settings)
    expected = read_results(tmp_path / "standalone")
    assert read_results(tmp_path / "run/sweep/batch-2/run") == expected
    assert row["val_psnr"] == expected[-1]["val_psnr"]


@pytest.mark.parametrize(
    "change", ["more epochs", "fewer epochs", "learning rate", "data", "weights"]
)
def test_changed_trial_matches_standalone_run(program, tmp_path, change):
    settings = write_pairs(tmp_path)
    weights_path = tmp_path / "initial.safetensors"
    if change == "weights":
        run_sweep(program, "2", "--epochs", 1, **settings | {"output": "parent"})
        checkpoint_path = get_checkpoint_path(tmp_path / "parent/sweep/batch-2/run")
        weights = load_file(checkpoint_path / "model.safetensors")
        save_file(weights, weights_path)
        settings["model.weights"] = weights_path.name
    run_sweep(program, "2", "--epochs", 2, **settings)
    original_results = read_results(tmp_path / "run/sweep/batch-2/run")

    epoch_count = {"more epochs": 4, "fewer epochs": 1}.get(change, 2)
    if change == "learning rate":
        settings["optimizer.adam.lr"] = 0.01
    elif change == "data":
        write_pairs(tmp_path, noise_stddev=0.1)
    elif change == "weights":
        save_file({name: tensor / 2 for name, tensor in weights.items()}, weights_path)
    (row,) = run_sweep(program, "2", "--epochs", epoch_count, **settings)
    assert_matches_standalone_run(program, tmp_path, row, settings | {"train.epochs": epoch_count})
    assert read_results(tmp_path / "run/sweep/batch-2/superseded-run-1") == original_results
    assert [float(entry["val_psnr"]) for entry in read_csv_rows(tmp_path)] == [row["val_psnr"]]


def test_extended_run_is_not_reused(program, tmp_path):
    """Version 0.2.0 extended a trial's run when --epochs increased from 1 to 3."""
    settings = write_pairs(tmp_path)
    run_sweep(program, "2", "--epochs", 1, **settings)
    config_path = tmp_path / "run/sweep/batch-2/config.yaml"
    config_path.write_text(config_path.read_text().replace("epochs: 1\n", "epochs: 3\n"))
    program("--config", config_path)
    (row,) = run_sweep(program, "2", "--epochs", 3, **settings)
    assert_matches_standalone_run(program, tmp_path, row, settings | {"train.epochs": 3})


def test_extended_run_is_not_reused_after_its_early_checkpoints_are_deleted(program, tmp_path):
    settings = write_pairs(tmp_path) | {"checkpoint.keep": 1}
    run_sweep(program, "2", "--epochs", 1, **settings)
    trial_directory = tmp_path / "run/sweep/batch-2"
    program("--config", trial_directory / "config.yaml", settings={"train.epochs": 3})
    assert not (trial_directory / "run/checkpoints/epoch-0001").exists()
    rows = run_sweep(program, "2", "--epochs", 3, **settings)
    assert_matches_standalone_run(program, tmp_path, rows[0], settings | {"train.epochs": 3})
    assert run_sweep(program, "2", "--epochs", 3, **settings) == rows


def test_unchanged_trial_is_reused_and_stale_rows_are_removed(program, tmp_path):
    settings = write_pairs(tmp_path)
    rows = run_sweep(program, "2", "--epochs", 1, **settings)
    write_pairs(tmp_path)  # the same content with a new modification time
    assert run_sweep(program, "2", "--epochs", 1, **settings) == rows
    write_pairs(tmp_path, noise_stddev=0.1)
    run_sweep(program, "3", "--epochs", 1, **settings)
    assert [row["batch_size"] for row in read_csv_rows(tmp_path)] == ["3"]


@pytest.mark.parametrize(
    ("overrides", "expected_extent"),
    [({}, (24, 40)), ({"data.patch": 16}, (16, "null")), ({"bench.side": 20}, (20, "null"))],
)
def test_benchmark_uses_training_image_extent(program, tmp_path, overrides, expected_extent):
    run_sweep(program, "2", **write_pairs(tmp_path) | overrides)
    config = (tmp_path / "run/sweep/batch-2/config.yaml").read_text()
    assert "bench:\n  side: {}\n  width: {}\n".format(*expected_extent) in config


@pytest.mark.parametrize("arguments", [("2,0",), ("two",), ("2", "--epochs", 0)])
def test_invalid_arguments_are_rejected_before_any_trial(program, tmp_path, arguments):
    program(*SWEEP_ARGUMENTS, *arguments, settings=BASE_SETTINGS, status=2)
    assert not (tmp_path / "run").exists()


def test_missing_data_aborts_sweep(program):
    settings = BASE_SETTINGS | {"data.path": "nonexistent"}
    result = program(*SWEEP_ARGUMENTS, "2,3", "--epochs", 1, settings=settings, status=2)
    assert "nonexistent" in result.stderr
    assert "batch size 3" not in result.stderr


def start_long_sweep(program, data_directory):
    settings = BASE_SETTINGS | {"data.path": data_directory}
    return program.start(*SWEEP_ARGUMENTS, "2", "--epochs", 10_000, settings=settings)


def wait_for_training_process(process, tmp_path):
    """Waits for the first checkpoint of a sweep, and returns the PID of the training process."""
    deadline = time.monotonic() + 60
    while not (tmp_path / "run/sweep/batch-2/run/checkpoints/last").exists():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            pytest.fail(process.communicate()[1])
        time.sleep(0.02)
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


def test_sigterm_stops_child_and_writes_no_result(program, tiny_dataset, tmp_path):
    process = start_long_sweep(program, tiny_dataset)
    child_pid = wait_for_training_process(process, tmp_path)
    process.terminate()
    process.communicate(timeout=30)
    assert process.returncode == 128 + signal.SIGTERM
    assert not Path(f"/proc/{child_pid}").exists()
    assert not (tmp_path / "run/sweep/batch-2/result.json").exists()


def test_trial_is_locked_while_running_and_resumes_after_sigterm(program, tiny_dataset, tmp_path):
    trial_directory = tmp_path / "run/sweep/batch-2"
    process = start_long_sweep(program, tiny_dataset)
    wait_for_training_process(process, tmp_path)
    try:
        settings = BASE_SETTINGS | {"data.path": tiny_dataset}
        result = program(*SWEEP_ARGUMENTS, "2", "--epochs", 1, settings=settings, status=2)
    finally:
        process.terminate()
        process.communicate(timeout=30)
    assert "another process" in result.stderr

    is_archived = (trial_directory / "superseded-run-1").exists
    log_path = trial_directory / "train.log"
    process = start_long_sweep(program, tiny_dataset)
    try:
        wait_until(lambda: "Resuming" in log_path.read_text() or is_archived(), process)
    finally:
        process.terminate()
        process.communicate(timeout=30)
    assert not is_archived()


def test_killed_child_is_reported_as_failed_trial(program, tiny_dataset, tmp_path):
    process = start_long_sweep(program, tiny_dataset)
    os.kill(wait_for_training_process(process, tmp_path), signal.SIGKILL)
    assert "killed" in process.communicate(timeout=30)[0]
    assert process.returncode == 0


def test_slurm_array_tasks_write_one_table(program, tiny_dataset, tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/denoise-train").symlink_to(PROGRAM)
    command = ["bash", ROOT / "scripts/sweep-example.sbatch", tiny_dataset, "--steps=1"]
    command += [f"--set={key}={value}" for key, value in BASE_SETTINGS.items()]
    for task_id in ("1", "0"):
        environment = program.options["env"] | {"SLURM_ARRAY_TASK_ID": task_id}
        subprocess.run(command, check=True, **program.options | {"env": environment})
    assert [(row["batch_size"], row["status"]) for row in read_csv_rows(tmp_path)] == [
        ("4", "ok"),
        ("16", "ok"),
    ]
