"""The commands on a GPU, compared with the CPU. Most tests require DENOISE_TEST_DEVICE=cuda.

scripts/gpu-check groups these tests by keywords in their names.
"""

import json
import os
import re
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest
from launcher import MpiJob, needs_mpi
from runs import assert_same_run, get_checkpoint_path, read_metrics, wait_until, write_config

HAS_GPU = os.environ.get("DENOISE_TEST_DEVICE") == "cuda"
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="DENOISE_TEST_DEVICE is not cuda")
pytestmark = [pytest.mark.serial] if HAS_GPU else []  # some tests measure the device's free memory


def read_images(path):
    with h5py.File(path) as file:
        return file["data"][:]


def read_metric(run_directory, key):
    return [epoch[key] for epoch in read_metrics(run_directory)]


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def build_gpu_arguments(config_name, data_directory):
    return ("--config", config_name, f"--set=data.path={data_directory}", "--set=device=cuda")


@pytest.fixture
def gpu_arguments(tmp_path, tiny_dataset):
    return ("--config", write_config(tmp_path, tiny_dataset), "--set=device=cuda")


def test_unavailable_gpu_is_reported(program, gpu_arguments):
    environment = program.options["env"] | {"CUDA_VISIBLE_DEVICES": ""}
    message = program(*gpu_arguments, status=2, env=environment).stderr
    assert "`device: cuda` is unusable" in message
    assert "device=cpu" in message


@needs_gpu
def test_reconstruction_agrees_with_cpu(program, tiny_dataset, tmp_path):
    sinogram_path = tiny_dataset / "observation_train_000.hdf5"
    images = {}
    for device in ("cpu", "cuda"):
        output_path = tmp_path / f"{device}.hdf5"
        result = program("reconstruct", sinogram_path, output_path, settings={"device": device})
        assert "warning" not in result.stderr
        images[device] = read_images(output_path)
    assert 0 < compute_relative_error(images["cuda"], images["cpu"]) < 1e-5


@needs_gpu
@pytest.mark.parametrize("freeze_batch_norm", ["false", "true"])
def test_device_switch_between_epochs_matches_cpu_metrics(
    program, gpu_arguments, tmp_path, freeze_batch_norm
):
    program(*gpu_arguments, settings={"output": "initial", "device": "cpu"})
    settings = {
        "optimizer.schedule": "constant",
        "optimizer.switch_at": 1,
        "optimizer.adam.lr": 1e-3,
        "model.weights": get_checkpoint_path(tmp_path / "initial") / "model.safetensors",
        "model.freeze_batch_norm": freeze_batch_norm,
    }
    for output, devices in [("cpu", ["cpu"] * 3), ("mixed", ["cuda", "cpu", "cuda"])]:
        for epoch_count, device in enumerate(devices, 1):
            overrides = {"output": output, "device": device, "train.epochs": epoch_count}
            assert "disagree" not in program(*gpu_arguments, settings=settings | overrides).stderr
    for key in ("train_loss", "val_psnr"):
        expected = read_metric(tmp_path / "cpu", key)
        assert read_metric(tmp_path / "mixed", key) == pytest.approx(expected, rel=1e-3)


@needs_gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_deterministic_run_resumes_exactly(program, tiny_dataset, tmp_path, precision):
    arguments = build_gpu_arguments("quick.yaml", tiny_dataset)
    settings = {"deterministic": "true", "precision": precision, "data.patches_per_slice": 200}
    program(*arguments, settings=settings | {"output": "uninterrupted"})
    with program.start(*arguments, settings=settings | {"output": "killed"}) as process:
        wait_until((tmp_path / "killed/checkpoints/epoch-0002").exists, process)
        process.send_signal(signal.SIGKILL)
    assert len(read_metrics(tmp_path / "killed")) < len(read_metrics(tmp_path / "uninterrupted"))
    program(*arguments, settings=settings | {"output": "killed"})
    assert_same_run(tmp_path / "killed", tmp_path / "uninterrupted")


@needs_gpu
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_checkpoint_that_continues_exactly(
    program, tiny_dataset, tmp_path, signal_number
):
    arguments = build_gpu_arguments("quick.yaml", tiny_dataset)
    settings = {"deterministic": "true", "data.patches_per_slice": 800, "train.epochs": 6}
    program(*arguments, settings=settings | {"output": "uninterrupted"})
    with program.start(*arguments, settings=settings | {"output": "interrupted"}) as process:
        wait_until((tmp_path / "interrupted/checkpoints/epoch-0001").exists, process)
        process.send_signal(signal_number)
        assert process.wait() == 128 + signal_number
    assert len(read_metrics(tmp_path / "interrupted")) < 6
    program(*arguments, settings=settings | {"output": "interrupted"})
    assert_same_run(tmp_path / "interrupted", tmp_path / "uninterrupted")


@needs_gpu
@needs_mpi
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-4), ("auto", 1e-2), ("fp16", 1e-2)]
)
def test_two_ranks_match_single_process(program, tiny_dataset, tmp_path, precision, tolerance):
    """The ranks get 2 + 1 samples of a batch (1 + 0 of the last), and may share one GPU."""
    arguments = build_gpu_arguments("lodopab.yaml", tiny_dataset)
    settings = {
        "data.patch": 64,
        "data.patches_per_slice": 2,
        "precision": precision,
        "train": "{epochs: 2, batch_size: 3}",
        "optimizer": "{switch_at: 0, sgd: {lr: 1.0e-3}}",
    }
    program(*arguments, settings=settings | {"output": "single"})
    job = MpiJob(program, 2, *arguments, settings=settings | {"output": "distributed"})
    assert "All 2 ranks have bitwise identical weights" in job.wait_for_exit()
    for key in ("train_loss", "val_psnr"):
        expected = read_metric(tmp_path / "single", key)
        assert read_metric(tmp_path / "distributed", key) == pytest.approx(expected, rel=tolerance)


@needs_gpu
@pytest.mark.parametrize("config_name", ["lodopab.yaml", "quick.yaml"])
def test_memory_plan_covers_complete_run(program, tiny_dataset, tmp_path, config_name):
    """quick.yaml uses Muon, which loads cuBLAS."""
    arguments = build_gpu_arguments(config_name, tiny_dataset)
    settings = {"train.epochs": 2, "memory.budget": "1500MiB", "output": "run"}
    plan = json.loads(program("plan", "--json", *arguments, settings=settings).stdout)
    program(*arguments, settings=settings)
    last_epoch = read_metrics(tmp_path / "run")[-1]
    assert last_epoch["peak_bytes"] <= last_epoch["planned_peak_bytes"] <= 1500 << 20
    assert last_epoch["peak_bytes"] <= plan["peak_bytes"] <= 1500 << 20


@needs_gpu
def test_out_of_memory_error_lists_other_processes(program):
    script = "import torch; x = torch.empty(1 << 30, device='cuda'); print(flush=True); input()"
    pipe_options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipe_options) as process:
        process.stdout.readline()
        settings = {"device": "cuda", "bench.side": 16000, "train.batch_size": 1}
        message = program("bench", "--config", "lodopab.yaml", settings=settings, status=3).stderr
        process.kill()
    assert re.search(r"uses 4\.\d+ GiB of GPU memory", message)
    assert f"process {process.pid} (python" in message or "outside this container" in message


@needs_gpu
@pytest.mark.parametrize("flips", ["false", "true"])
def test_eval_and_apply_agree_with_cpu(program, gpu_arguments, tiny_dataset, tmp_path, flips):
    program(*gpu_arguments, settings={"output": "run"})
    psnr, images = {}, {}
    for device in ("cpu", "cuda"):
        options = ("--checkpoint=run", f"--set=device={device}", f"--set=inference.flips={flips}")
        psnr[device] = json.loads(program("eval", *options, "--json").stdout)["psnr"]
        program("apply", *options, tiny_dataset / "observation_train_000.hdf5", f"{device}.hdf5")
        images[device] = read_images(tmp_path / f"{device}.hdf5")
    assert psnr["cuda"] == pytest.approx(psnr["cpu"], abs=0.02)
    assert compute_relative_error(images["cuda"], images["cpu"]) < 1e-3


@needs_gpu
def test_sweep_measures_device_memory(program):
    arguments = ("sweep", "--config", "lodopab.yaml", "--set=device=cuda", "--set=data.patch=128")
    result = program(*arguments, "--batch-sizes=2,16", "--steps=2", "--json")
    small_batch_row, large_batch_row = json.loads(result.stdout)
    assert small_batch_row["peak_bytes"] < large_batch_row["peak_bytes"]
    assert large_batch_row["peak_bytes"] <= large_batch_row["predicted_peak_bytes"]
