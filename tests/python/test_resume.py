"""After any interruption, repeating the command gives the result of an uninterrupted run."""

import json
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from conftest import Program, write_dataset
from runs import (
    assert_same_run,
    get_checkpoint_path,
    list_checkpoint_names,
    read_manifest,
    read_metrics,
    read_results,
    wait_for_line,
    wait_until,
)

# 160 patches per slice make an epoch long enough for a signal to arrive within it.
LONG_EPOCH_SETTINGS = {"data.patches_per_slice": 160}


@pytest.fixture(scope="module")
def reference_run(module_directory, train_arguments, cache_directory):
    """An uninterrupted run."""
    Program(module_directory, cache_directory)(*train_arguments, settings=LONG_EPOCH_SETTINGS)
    return module_directory / "run"


@pytest.fixture
def finished_run(reference_run, run_directory):
    """A copy of the reference run, which also tests a moved run directory."""
    return shutil.copytree(reference_run, run_directory)


def read_run_files(run_directory):
    paths = [run_directory / "metrics.jsonl", run_directory / "config.yaml"]
    paths += (run_directory / "checkpoints").rglob("*")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_run_writes_documented_files(reference_run):
    records = read_metrics(reference_run)
    assert [record["optimizer"] for record in records] == ["adam"] * 3 + ["sgd"] * 2
    assert list_checkpoint_names(reference_run) == [f"epoch-000{epoch}" for epoch in range(1, 6)]
    best_record = max(records, key=lambda record: record["val_psnr"])
    assert get_checkpoint_path(reference_run, "best").name == f"epoch-000{best_record['epoch']}"
    assert best_record["val_psnr"] > best_record["input_psnr"]
    assert best_record["peak_bytes"] > 0
    assert "Epoch 5/5" in (reference_run / "train.log").read_text()
    assert "patches_per_slice: 160" in (reference_run / "config.yaml").read_text()


@pytest.mark.parametrize("epoch_count", [1, 3, 4], ids=["before", "at", "after"])
def test_resume_after_kill_near_optimizer_switch_is_bitwise_identical(
    program, train_arguments, reference_run, run_directory, epoch_count
):
    process = program.start(*train_arguments, settings=LONG_EPOCH_SETTINGS)
    wait_until((run_directory / f"checkpoints/epoch-000{epoch_count}").exists, process)
    process.kill()
    process.communicate()
    # On a loaded machine, more epochs can complete before the kill.
    for name in list_checkpoint_names(run_directory)[epoch_count:]:
        shutil.rmtree(run_directory / "checkpoints" / name)
    result = program(*train_arguments, settings=LONG_EPOCH_SETTINGS | {"data.workers": 0})
    assert "Resuming" in result.stderr
    assert_same_run(run_directory, reference_run)


def test_resume_after_random_kills_is_bitwise_identical(
    program, train_arguments, reference_run, run_directory, tmp_path
):
    """With a save after every step and a purged cache, most kills interrupt a write."""
    rng = random.Random(0)
    settings = LONG_EPOCH_SETTINGS | {"data.cache": tmp_path / "cache"}
    for kill_index in range(int(os.environ.get("DENOISE_KILLS", "8"))):
        interrupts_caching = kill_index % 4 == 0
        if interrupts_caching:
            shutil.rmtree(settings["data.cache"], ignore_errors=True)
        old_names = set(list_checkpoint_names(run_directory))
        process = program.start(*train_arguments, settings=settings | {"checkpoint.minutes": 0})
        if interrupts_caching:
            wait_for_line("Caching", process)
        else:
            wait_until(
                lambda names=old_names: set(list_checkpoint_names(run_directory)) - names, process
            )
        time.sleep(rng.uniform(0, 0.05 if interrupts_caching else 0.008))
        process.kill()
        process.communicate()
    program(*train_arguments, settings=settings)
    assert_same_run(run_directory, reference_run)
    assert not list(run_directory.rglob("*.partial"))


def test_read_error_saves_last_step(
    program, train_arguments, reference_run, run_directory, tiny_dataset
):
    dataset_copy = shutil.copytree(tiny_dataset, run_directory.parent / "dataset")
    settings = LONG_EPOCH_SETTINGS | {"data.path": dataset_copy}
    # A save after every step slows the run, so that the truncation precedes its end.
    process = program.start(*train_arguments, settings=settings | {"checkpoint.minutes": 0})
    wait_until((run_directory / "checkpoints/last").exists, process)
    os.truncate(dataset_copy / "ground_truth_train_000.hdf5", 4096)
    log = process.communicate()[1]
    assert process.returncode in (1, 2)
    assert "Stopped and saved" in log
    assert "ground_truth_train_000.hdf5" in log.splitlines()[-1]
    shutil.copy(tiny_dataset / "ground_truth_train_000.hdf5", dataset_copy)
    program(*train_arguments, settings=settings)
    assert_same_run(run_directory, reference_run)


def test_signals_save_mid_epoch_checkpoints(program, train_arguments, tmp_path, run_directory):
    settings = {"data.patches_per_slice": 1600}  # so that every signal precedes the end of the run
    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
    batch_counts = []
    for signal_number in stop_signals:
        process = program.start(*train_arguments, settings=settings)
        wait_for_line("Schedule", process)
        time.sleep(0.02)
        process.send_signal(signal_number)
        process.communicate()
        assert process.returncode == 128 + signal_number
        manifest = read_manifest(get_checkpoint_path(run_directory))
        batch_counts.append(manifest["position"]["batches"])
    assert any(batch_counts)
    program(*train_arguments, settings=settings)
    program(*train_arguments, settings=settings | {"output": "reference"})
    assert_same_run(run_directory, tmp_path / "reference")


def test_signal_cancels_long_step(program, tiny_dataset, run_directory):
    settings = {
        "data": f"{{path: {tiny_dataset}, patch: 128, patches_per_slice: 200}}",
        "train.batch_size": 1000,
        "memory.budget": "1500MiB",
        "device": "cpu",
        "threads": 1,
        "output": run_directory,
    }
    process = program.start("--config", "lodopab.yaml", settings=settings)
    wait_for_line("Schedule", process)
    time.sleep(0.5)
    process.terminate()
    process.communicate(timeout=10)
    assert process.returncode == 128 + signal.SIGTERM
    assert read_manifest(get_checkpoint_path(run_directory))["position"]["steps"] == 0


def test_watchdog_saves_when_kernel_exceeds_stop_timeout(program, train_arguments, run_directory):
    """The second convolution requires 1e12 FLOPs per slice, and cannot be interrupted."""
    layers = (
        "[{type: conv, channels: 64, kernel: 1}, {type: conv, channels: 64, kernel: 31},"
        " {type: conv, channels: 1, kernel: 1}]"
    )
    settings = {"model.layers": layers, "data.patch": 0, "train.batch_size": 1}
    with program.start(*train_arguments, settings=settings) as process:
        try:
            wait_for_line("Schedule", process)
            time.sleep(1)
            process.terminate()
            process.communicate(timeout=20)
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGTERM
    assert read_manifest(get_checkpoint_path(run_directory))["position"]["steps"] == 0


def test_second_process_in_run_directory_is_rejected(program, train_arguments):
    settings = LONG_EPOCH_SETTINGS | {"train.epochs": 10000}
    process = program.start(*train_arguments, settings=settings)
    try:
        wait_for_line("Schedule", process)
        assert "another process" in program(*train_arguments, settings=settings, status=2).stderr
    finally:
        process.kill()
        process.communicate()


def test_corrupt_checkpoints_are_renamed_and_skipped(
    program, train_arguments, reference_run, finished_run
):
    weights_path = finished_run / "checkpoints/epoch-0005/model.safetensors"
    weights_path.write_bytes(weights_path.read_bytes()[:-1] + b"\x7f")
    (finished_run / "checkpoints/epoch-0004/checkpoint.json").write_text("")
    result = program(*train_arguments, settings=LONG_EPOCH_SETTINGS)
    assert result.stderr.count("skipping a corrupt checkpoint") == 2
    assert (finished_run / "checkpoints/damaged-epoch-0005").is_dir()
    assert_same_run(finished_run, reference_run)


def test_pointer_files_and_metrics_are_rebuilt(
    program, train_arguments, reference_run, finished_run
):
    for name in ("checkpoints/last", "checkpoints/best", "metrics.jsonl"):
        (finished_run / name).unlink()
    assert "finished" in program(*train_arguments, settings=LONG_EPOCH_SETTINGS).stderr
    assert_same_run(finished_run, reference_run)


def test_newer_format_is_rejected_and_unmodified(program, train_arguments, finished_run):
    checkpoint_directory = get_checkpoint_path(finished_run)
    manifest = read_manifest(checkpoint_directory) | {"format": 3}
    (checkpoint_directory / "checkpoint.json").write_text(json.dumps(manifest))
    original_files = read_run_files(finished_run)
    assert "format 3" in program(*train_arguments, settings=LONG_EPOCH_SETTINGS, status=2).stderr
    assert read_run_files(finished_run) == original_files


def test_error_names_each_changed_setting(program, train_arguments, finished_run):
    changes = {"train.batch_size": 3, "optimizer.adam.lr": 1, "train.epochs": 4, "fbp.ramp": "odl"}
    original_files = read_run_files(finished_run)
    result = program(
        *train_arguments, settings=LONG_EPOCH_SETTINGS | changes | {"threads": 2}, status=2
    )
    assert all(f"`{key}`" in result.stderr for key in changes)
    assert "threads" not in result.stderr
    assert read_run_files(finished_run) == original_files


def test_moved_data_is_accepted_and_modified_data_is_rejected(
    program, train_arguments, finished_run, tiny_dataset
):
    dataset_copy = shutil.copytree(tiny_dataset, finished_run.parent / "moved")
    settings = LONG_EPOCH_SETTINGS | {"data.path": dataset_copy}
    program(*train_arguments, settings=settings)
    write_dataset(dataset_copy, seed=1, train=5)
    result = program(*train_arguments, settings=settings, status=2)
    assert "the data fingerprint is" in result.stderr


def test_imported_weights_may_move_but_not_change(
    program, train_arguments, reference_run, tmp_path
):
    original_path, different_path = (
        reference_run / f"checkpoints/epoch-000{epoch}/model.safetensors" for epoch in (1, 2)
    )
    program(*train_arguments, settings={"model.weights": original_path})
    program(*train_arguments, settings={"model.weights": shutil.copy(original_path, tmp_path)})
    result = program(*train_arguments, settings={"model.weights": different_path}, status=2)
    assert "`model.weights`" in result.stderr


def test_extended_run_uses_sgd_and_never_raises_learning_rate(
    program, train_arguments, reference_run, finished_run
):
    settings = LONG_EPOCH_SETTINGS | {"train.epochs": 10, "checkpoint.keep": 2}
    assert "SGD at 0.01 in epochs 6 to 10" in program(*train_arguments, settings=settings).stderr
    assert read_results(finished_run)[:5] == read_results(reference_run)
    records = read_metrics(finished_run)
    assert [record["optimizer"] for record in records[4:]] == ["sgd"] * 6
    learning_rates = [record["lr"] for record in records[4:]]
    assert learning_rates == sorted(learning_rates, reverse=True)
    best_epoch = max(records, key=lambda record: record["val_psnr"])["epoch"]
    expected_names = [f"epoch-{epoch:04}" for epoch in sorted({best_epoch, 9, 10})]
    assert list_checkpoint_names(finished_run) == expected_names


def test_branch_with_same_settings_matches_parent(
    program, train_arguments, reference_run, run_directory
):
    parent_directory = reference_run / "checkpoints/epoch-0002"
    arguments = (*train_arguments, "--resume", parent_directory)
    program(*arguments, settings=LONG_EPOCH_SETTINGS)
    assert_same_run(run_directory, reference_run)
    manifest = read_manifest(get_checkpoint_path(run_directory))
    assert manifest["parent"]["checkpoint"] == str(parent_directory)
    assert "finished" in program(*arguments, settings=LONG_EPOCH_SETTINGS).stderr


def test_sgd_branch_improves_on_early_adam_checkpoint(
    program, train_arguments, reference_run, run_directory
):
    arguments = (*train_arguments, "--resume", reference_run / "checkpoints/epoch-0001")
    program(*arguments, settings=LONG_EPOCH_SETTINGS | {"optimizer.switch_at": 0})
    records = read_metrics(run_directory)
    assert [record["optimizer"] for record in records] == ["adam"] + ["sgd"] * 4
    assert records[-1]["val_psnr"] > records[0]["val_psnr"] + 0.05


def test_resume_never_overwrites_existing_run(program, train_arguments, finished_run):
    original_files = read_run_files(finished_run)
    arguments = (*train_arguments, "--resume", finished_run / "checkpoints/epoch-0002")
    assert "never overwritten" in program(*arguments, settings=LONG_EPOCH_SETTINGS, status=2).stderr
    assert read_run_files(finished_run) == original_files


def test_failed_write_preserves_earlier_checkpoints(program, train_arguments, finished_run):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (finished_run / "train.log").unlink()
    settings = LONG_EPOCH_SETTINGS | {"train.epochs": 6}
    result = program(*train_arguments, settings=settings, status=1, preexec_fn=limit_file_size)
    assert "cannot write" in result.stderr
    assert list_checkpoint_names(finished_run)[-1] == "epoch-0005"
    assert "corrupt" not in program(*train_arguments, settings=settings).stderr


def test_format_1_checkpoint_resumes(program, train_arguments, run_directory):
    """Never regenerate this fixture: it represents the checkpoints of a released version."""
    fixture_directory = Path(__file__).parent / "fixtures/format-1"
    program(*train_arguments, "--resume", fixture_directory)
    records = read_metrics(run_directory)
    assert records[:4] == read_manifest(fixture_directory)["history"]
    # The results of the run that wrote the fixture, one step later.
    assert records[4]["steps"] == 15
    assert records[4]["train_loss"] == pytest.approx(2.27344e-04, rel=1e-3)
    assert records[4]["val_psnr"] == pytest.approx(30.5096, abs=1e-3)


def test_early_stopping_counts_epochs_across_restarts(program, train_arguments, run_directory):
    """Without BatchNorm and at a learning rate of zero, every epoch has the same val_psnr."""
    layers = "[{type: conv, name: only, channels: 1, kernel: 3}, {type: add, from: [input, only]}]"
    settings = {"model.layers": layers, "optimizer": "{adam: {lr: 0}, sgd: {lr: 0}}"}
    program(*train_arguments, settings=settings | {"train.epochs": 3, "train.patience": 4})
    settings |= {"train.epochs": 20, "train.patience": 4}
    assert "Early stopping" in program(*train_arguments, settings=settings).stderr
    assert "increase train.patience" in program(*train_arguments, settings=settings).stderr
    assert len(read_metrics(run_directory)) == 5
    assert get_checkpoint_path(run_directory, "best").name == "epoch-0001"
    program(*train_arguments, "--resume", run_directory, settings=settings | {"output": "branch"})
    branch_records = read_metrics(run_directory.parent / "branch")
    assert len(branch_records) == 9, "train.patience must count from the branch checkpoint"
    program(*train_arguments, settings=settings | {"train.patience": "null"})
    assert len(read_metrics(run_directory)) == 20


def test_early_stopping_does_not_affect_improving_run(
    program, train_arguments, reference_run, run_directory
):
    validation_psnrs = [record["val_psnr"] for record in read_metrics(reference_run)]
    max_plateau_length = max(
        i - validation_psnrs.index(max(validation_psnrs[: i + 1]))
        for i in range(len(validation_psnrs))
    )
    assert max_plateau_length + 1 < len(validation_psnrs) - 1
    program(
        *train_arguments, settings=LONG_EPOCH_SETTINGS | {"train.patience": max_plateau_length + 1}
    )
    assert_same_run(run_directory, reference_run)
