"""Distributed training matches single-process training, and handles signals and rank failures."""

import os
import re
import shutil
import signal
import time

import numpy as np
import pytest
from conftest import Program, write_dataset
from launcher import MpiJob, needs_mpi
from runs import (
    TIME_LIMITED_SETTINGS,
    assert_same_run,
    assert_same_training,
    get_checkpoint_path,
    read_manifest,
    read_metrics,
    read_training_state,
    wait_for_line,
    wait_until,
)
from safetensors.numpy import load_file

LONG_EPOCH_SETTINGS = {"data.patches_per_slice": 40}
LONG_RUN_SETTINGS = LONG_EPOCH_SETTINGS | {"train.epochs": 100000, "checkpoint.keep": 2}
# Complete runs are compared without ReLU and Adam, which amplify rounding differences.
LINEAR_SGD_SETTINGS = {
    "data.patches_per_slice": 9,
    "optimizer.switch_at": 0,
    "model.layers": "[{type: conv, name: first, channels: 4, kernel: 3},"
    " {type: batch_norm, name: norm}, {type: conv, name: last, channels: 1, kernel: 3},"
    " {type: add, from: [input, last]}]",
}
MPI_OVERHEAD_MIB = 32
FIRST_STEP_MESSAGE = "Communication per step"
IDENTICAL_WEIGHTS_MESSAGE = "ranks have bitwise identical weights"


@pytest.fixture(scope="module")
def data_directory(module_directory):
    """A dataset with 3 validation slices, so that the shards of two ranks are unequal."""
    return write_dataset(module_directory / "dataset", train=5, validation=3)


@pytest.fixture(scope="module")
def two_rank_run(module_directory, train_arguments, cache_directory):
    program = Program(module_directory, cache_directory)
    MpiJob(program, 2, *train_arguments, settings=LINEAR_SGD_SETTINGS).wait_for_exit()
    return module_directory / "run"


def assert_tensors_close(actual_tensors, expected_tensors, tolerance):
    """`tolerance` scales a clamped norm, because BatchNorm makes some gradients zero."""
    max_norm = max(np.linalg.norm(tensor) for tensor in expected_tensors.values())
    for name, expected in expected_tensors.items():
        scale = max(np.linalg.norm(expected), 1e-3 * max_norm)
        assert np.linalg.norm(actual_tensors[name] - expected) <= tolerance * scale, name


def assert_metrics_close(actual_run, expected_run):
    for key in ("steps", "lr", "train_loss", "val_psnr", "val_ssim", "input_psnr"):
        actual = [record[key] for record in read_metrics(actual_run)]
        expected = [record[key] for record in read_metrics(expected_run)]
        assert actual == pytest.approx(expected, rel=1e-5), key


def read_position(run_directory):
    return read_manifest(get_checkpoint_path(run_directory))["position"]


def build_environment(program, **variables):
    return program.options["env"] | variables


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "batch_size"),
    [
        pytest.param(2, 5, id="3+2"),
        pytest.param(3, 5, id="2+2+1"),
        pytest.param(3, 2, id="1+1+0, then 1+0+0"),
        pytest.param([{}, {"train.step": "libtorch"}], 4, id="2+2, then 1+0, mixed kernels"),
    ],
)
@pytest.mark.parametrize("freeze_batch_norm", ["false", "true"])
def test_gradients_match_single_process(
    program, train_arguments, tmp_path, ranks, batch_size, freeze_batch_norm
):
    """With a learning rate of zero, SGD's momentum is a weighted sum of the epoch's gradients."""
    # One epoch of pretraining makes every weight nonzero.
    program(*train_arguments, settings={"output": "pretrained", "train.epochs": 1})
    settings = {
        "model.weights": get_checkpoint_path(tmp_path / "pretrained") / "model.safetensors",
        "model.freeze_batch_norm": freeze_batch_norm,
        "data.patches_per_slice": 1,
        "train": f"{{epochs: 1, batch_size: {batch_size}}}",
        "optimizer": "{switch_at: 0, sgd: {lr: 0}, weight_decay: 0, clip: null}",
    }
    program(*train_arguments, settings=settings | {"output": "single"})
    log = MpiJob(program, ranks, *train_arguments, settings=settings).wait_for_exit()
    assert IDENTICAL_WEIGHTS_MESSAGE in log

    actual_checkpoint = get_checkpoint_path(tmp_path / "run")
    expected_checkpoint = get_checkpoint_path(tmp_path / "single")
    actual_gradients = read_training_state(actual_checkpoint, "sgd.momentum/")
    expected_gradients = read_training_state(expected_checkpoint, "sgd.momentum/")
    for name in ("first.weight", "norm.weight", "last.bias"):
        assert expected_gradients[name].any(), name
    assert_tensors_close(actual_gradients, expected_gradients, 1e-4)
    assert_tensors_close(
        load_file(actual_checkpoint / "model.safetensors"),
        load_file(expected_checkpoint / "model.safetensors"),
        1e-5,
    )
    for key in ("train_loss", "val_psnr", "val_ssim", "input_psnr"):
        expected = read_metrics(tmp_path / "single")[0][key]
        assert read_metrics(tmp_path / "run")[0][key] == pytest.approx(expected, rel=1e-5)


@needs_mpi
def test_result_is_independent_of_per_rank_memory_budget(program, data_directory, tmp_path):
    arguments = ("--config", "quick.yaml", f"--set=data.path={data_directory}", "--set=device=cpu")
    settings = {"data.patch": 128, "data.patches_per_slice": 8, "train.batch_size": 40}
    settings |= {"train.epochs": 1, "train.max_minutes": "null", "threads": 1}
    MpiJob(program, 2, *arguments, settings=settings | {"output": "unlimited"}).wait_for_exit()
    unlimited_peak_bytes = read_metrics(tmp_path / "unlimited")[0]["planned_peak_bytes"]

    ranks = [{"memory.budget": f"{(unlimited_peak_bytes >> 20) - 40}MiB"}, {}]
    job = MpiJob(program, ranks, *arguments, settings=settings | {"output": "limited"})
    assert IDENTICAL_WEIGHTS_MESSAGE in job.wait_for_exit()
    limited_peak_bytes = read_metrics(tmp_path / "limited")[0]["planned_peak_bytes"]
    assert limited_peak_bytes < unlimited_peak_bytes - (30 << 20)
    assert_same_run(tmp_path / "limited", tmp_path / "unlimited")


@needs_mpi
def test_only_root_rank_logs_and_metrics_match_single_process(
    program, train_arguments, two_rank_run, run_directory
):
    log = (two_rank_run / "train.log").read_text()
    assert log.count("Epoch 5/5") == log.count(f"All 2 {IDENTICAL_WEIGHTS_MESSAGE}") == 1
    program(*train_arguments, settings=LINEAR_SGD_SETTINGS)
    assert_metrics_close(two_rank_run, run_directory)


@needs_mpi
def test_resumes_with_different_rank_count(program, train_arguments, two_rank_run, run_directory):
    resume_arguments = ("--resume", two_rank_run / "checkpoints/epoch-0002")
    job = MpiJob(program, 3, *train_arguments, *resume_arguments, settings=LINEAR_SGD_SETTINGS)
    assert f"All 3 {IDENTICAL_WEIGHTS_MESSAGE}" in job.wait_for_exit()
    assert job.stdout.count("Best") == 1
    shutil.rmtree(run_directory / "checkpoints/epoch-0005")
    assert "Resuming" in program(*train_arguments, settings=LINEAR_SGD_SETTINGS).stderr
    assert_metrics_close(run_directory, two_rank_run)


@needs_mpi
def test_interrupted_run_is_bitwise_identical(program, train_arguments, tmp_path, run_directory):
    """The constant schedule is independent of `train.epochs`, so the run can end at any epoch."""
    settings = LONG_EPOCH_SETTINGS | {
        "optimizer": "{schedule: constant, switch_at: 1}",
        "train.epochs": 100000,
    }
    step_counts = [0]
    for rank, signal_number in [(None, signal.SIGUSR1), (0, signal.SIGTERM), (1, signal.SIGINT)]:
        job = MpiJob(program, 2, *train_arguments, settings=settings)
        wait_for_line(FIRST_STEP_MESSAGE, job.process)
        if rank is None:
            job.process.send_signal(signal_number)
        else:
            job.send_signal(rank, signal_number)
        log = job.wait_for_exit(128 + signal_number, timeout_seconds=10)
        assert log.count("Stopped and saved") == 1
        step_counts.append(read_position(run_directory)["steps"])
    assert step_counts == sorted(set(step_counts))

    job = MpiJob(program, 2, *train_arguments, settings=settings | {"checkpoint.minutes": 0})
    wait_for_line(FIRST_STEP_MESSAGE, job.process)
    job.send_signal(1, signal.SIGKILL)
    job.wait_for_exit(None, timeout_seconds=60)

    settings["train.epochs"] = read_position(run_directory)["epochs"] + 1
    for output, arguments in [("resumed", ("--resume", run_directory)), ("uninterrupted", ())]:
        run_settings = settings | {"output": output}
        MpiJob(program, 2, *train_arguments, *arguments, settings=run_settings).wait_for_exit()
    # `best` can differ, because a branch selects it among the epochs after the branch point.
    assert_same_training(tmp_path / "resumed", tmp_path / "uninterrupted")


@needs_mpi
def test_signal_to_non_root_rank_aborts_long_step(program, data_directory, run_directory):
    settings = {
        "data": f"{{path: {data_directory}, patch: 128, patches_per_slice: 200}}",
        "output": run_directory,
        "train.batch_size": 1000,
        "memory.budget": "900MiB",
        "device": "cpu",
        "threads": 1,
    }
    job = MpiJob(program, 2, "--config", "lodopab.yaml", settings=settings)
    wait_for_line("Schedule", job.process)
    time.sleep(1)
    job.send_signal(1, signal.SIGTERM)
    job.wait_for_exit(128 + signal.SIGTERM, timeout_seconds=10)
    assert read_position(run_directory)["steps"] == 0


@needs_mpi
@pytest.mark.parametrize("rank", [0, 1])
def test_heartbeat_timeout_terminates_job(program, train_arguments, rank):
    """SIGSTOP simulates an unreachable node, which the launcher does not detect."""
    variables = {"DENOISE_RANK_TIMEOUT": "2"}
    job = MpiJob(program, 2, *train_arguments, settings=LONG_RUN_SETTINGS, variables=variables)
    wait_for_line(FIRST_STEP_MESSAGE, job.process)
    job.send_signal(rank, signal.SIGSTOP)
    log = job.wait_for_exit(None, timeout_seconds=30)
    assert f"error: no heartbeat from rank {rank}" in log
    assert ("Stopped and saved" in log) == (rank != 0)


@needs_mpi
def test_read_error_on_one_rank_is_reported_after_checkpoint(
    program, train_arguments, data_directory, run_directory
):
    local_directory = shutil.copytree(data_directory, run_directory.parent / "local")
    ranks = [{}, {"data.path": local_directory}]
    job = MpiJob(program, ranks, *train_arguments, settings=LONG_RUN_SETTINGS)
    wait_until((run_directory / "checkpoints/last").exists, job.process)
    os.truncate(local_directory / "ground_truth_train_000.hdf5", 4096)
    log = job.wait_for_exit(None)
    assert re.search("Stopped and saved.*\nerror: on rank 1: .*local/ground_truth_train_000", log)


@needs_mpi
def test_time_limit_of_root_rank_applies_to_all_ranks(program, train_arguments, run_directory):
    settings = LONG_EPOCH_SETTINGS | TIME_LIMITED_SETTINGS
    log = MpiJob(program, 3, *train_arguments, settings=settings).wait_for_exit()
    assert f"All 3 {IDENTICAL_WEIGHTS_MESSAGE}" in log
    assert read_metrics(run_directory)[-1]["optimizer"] == "sgd"


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "status", "message"),
    [
        ([{"sed": 1}] * 2, 2, "unknown key `sed`"),
        ([{"train.step": "autograd"}] * 2, 2, "`train.step: autograd`"),
        ([{}, {"seed": 1}], 2, "on rank 1: `seed` is 1, but 42 on rank 0"),
        ([{}, {"data.path": "missing"}], 2, "on rank 1: "),
        ([{}, {"memory.budget": "1MiB"}], 3, "on rank 1: "),
    ],
)
def test_error_is_logged_once_with_exit_status(program, train_arguments, ranks, status, message):
    log = MpiJob(program, ranks, *train_arguments).wait_for_exit(status)
    assert log.count("error: ") == 1
    assert message in log


@needs_mpi
def test_cores_are_divided_among_ranks(program, train_arguments):
    single_process_log = program(*train_arguments, "--set=threads=0").stderr
    core_count = int(re.search(r"CPU, (\d+) thread", single_process_log)[1])
    log = MpiJob(program, 2, *train_arguments, "--set=threads=0").wait_for_exit()
    assert f"CPU, {max(1, core_count // 2)} thread" in log


def test_rejects_process_count_that_differs_from_mpi(program, train_arguments, run_directory):
    """If srun uses a different MPI implementation, or none, every process has a world size of 1."""
    environment = build_environment(program, SLURM_STEP_NUM_TASKS="4")
    result = program(*train_arguments, status=2, env=environment)
    assert "the launcher started 4 processes, but" in result.stderr
    assert not run_directory.exists()


def test_other_commands_reject_several_processes(program):
    result = program("demo", status=2, env=build_environment(program, PMI_SIZE="2"))
    assert "only training" in result.stderr
    for variables in ({"PMI_SIZE": "2", "DENOISE_ALONE": "1"}, {"SLURM_NTASKS": "2"}):
        result = program("settings", env=build_environment(program, **variables))
        assert "train.epochs" in result.stdout


@needs_mpi
def test_tiled_rank_matches_rank_with_full_slices(program, train_arguments, tmp_path):
    settings = LINEAR_SGD_SETTINGS | {
        "model.layers": LINEAR_SGD_SETTINGS["model.layers"].replace("channels: 4", "channels: 192"),
        "data.patch": 0,
        "train.epochs": 1,
    }
    error_message = program(
        *train_arguments,
        settings=settings | {"output": "failed", "memory.budget": "1MiB"},
        status=3,
    ).stderr
    budget_mib = int(re.search(r"memory\.budget=(\d+)MiB", error_message)[1]) + MPI_OVERHEAD_MIB
    program(*train_arguments, settings=settings | {"output": "single"})
    rank_settings = [{"memory.budget": f"{budget_mib}MiB"}, {}]
    log = MpiJob(program, rank_settings, *train_arguments, settings=settings).wait_for_exit()
    assert " per slice" in log
    assert IDENTICAL_WEIGHTS_MESSAGE in log
    assert_metrics_close(tmp_path / "run", tmp_path / "single")
