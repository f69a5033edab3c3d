"""The input checks, divergence checks and output of training, and the demo."""

import os
import pty
import re

import numpy as np
import pytest
from array_runs import generate_pairs, write_array_run
from conftest import ROOT, measures_memory
from runs import TIME_LIMITED_SETTINGS, get_checkpoint_path, list_checkpoint_names, read_metrics
from safetensors.numpy import load_file, save_file
from skimage.io import imread

FINAL_RELU_LAYERS = "[{type: conv, name: c, channels: 1, kernel: 3}, {type: relu}]"
RELU_BEFORE_SKIP_CONNECTION_LAYERS = (
    FINAL_RELU_LAYERS[:-2] + ", name: r}, {type: add, from: [input, r]}]"
)


def test_usage_error_exits_with_status_2_and_creates_no_file(program, tmp_path):
    assert "--config" in program(status=2).stderr
    assert "did you mean `demo`?" in program("demmo", status=2).stderr
    (tmp_path / "custom.yaml").write_text("seed: 1\ntrain:\n  batchsize: 4\n")
    assert program("--config", "custom.yaml", status=2).stderr == (
        "error: custom.yaml:3: unknown key `train.batchsize`; did you mean `train.batch_size`?\n"
    )
    assert os.listdir(tmp_path) == ["custom.yaml"]


def test_manual_contains_current_settings_table(program):
    manual_text = (ROOT / "docs/configuration.md").read_text()
    assert program("settings").stdout in manual_text, (
        "docs/configuration.md must contain the output of `denoise-train settings`"
    )


def test_network_larger_than_host_memory_is_rejected_before_allocation(program, train_arguments):
    hidden_layers = "{type: conv, channels: 4096, kernel: 31}, " * 500
    settings = {"model.layers": f"[{hidden_layers}{{type: conv, channels: 1, kernel: 1}}]"}
    result = program(*train_arguments, settings=settings, status=3)
    assert "weights and gradients require" in result.stderr


def test_user_config_in_output_directory_is_not_overwritten(program, train_arguments, tmp_path):
    (tmp_path / "config.yaml").write_text("seed: 1\n")
    assert "would overwrite" in program(*train_arguments, "--set=output=.", status=2).stderr
    assert (tmp_path / "config.yaml").read_text() == "seed: 1\n"


def test_divergence_stops_run_and_preserves_checkpoints(program, train_arguments, run_directory):
    settings = {
        "optimizer": "{sgd: {lr: 1e6}, clip: null}",
        "data.patches_per_slice": 16,
        "checkpoint.minutes": 1,
    }
    result = program(*train_arguments, settings=settings, status=1)
    assert re.search(r"not finite after step \d+, in epoch 4.*optimizer.sgd.lr", result.stderr)
    assert list_checkpoint_names(run_directory) == ["epoch-0001", "epoch-0002", "epoch-0003"]
    assert len(read_metrics(run_directory)) == 3


@pytest.mark.parametrize(("adam_lr", "muon_lr"), [(1e-3, 1e6), (1e6, 1e6)])
def test_divergence_error_names_muon_learning_rate(program, tmp_path, adam_lr, muon_lr):
    hidden_layers = "{type: conv, channels: 4, kernel: 3}, " * 10
    settings = {
        "model.layers": f"[{hidden_layers}{{type: conv, channels: 1, kernel: 3}}]",
        "optimizer": f"{{switch_at: 1, adam: {{lr: {adam_lr}}}, muon: {{lr: {muon_lr}}}}}",
        "optimizer.weight_decay": 0,
        "optimizer.schedule": "constant",
    }
    result = program(*write_array_run(tmp_path, *generate_pairs()), settings=settings, status=1)
    assert f"lower `optimizer.muon.lr` ({muon_lr:g})" in result.stderr
    assert ("optimizer.adam.lr" in result.stderr) == (adam_lr >= muon_lr)


@pytest.mark.parametrize("volume_indices", [(0, 1), (0,), (1,)], ids=["both", "inputs", "targets"])
def test_constant_image_center_is_not_reported_as_collapse(
    program, tmp_path, run_directory, volume_indices
):
    volumes = generate_pairs()
    for index in volume_indices:
        volumes[index][:, 2:-2, 2:-2] = 0
    program(*write_array_run(tmp_path, *volumes), "--set=data.check_pairs=false")
    assert len(read_metrics(run_directory)) == 5


@pytest.mark.parametrize(
    ("layers", "offset", "target_noise_stddev", "expected_status"),
    [
        pytest.param(FINAL_RELU_LAYERS, -0.27, 0, 2, id="zero mean"),
        pytest.param(FINAL_RELU_LAYERS, -1, 0, 2, id="all negative"),
        pytest.param(FINAL_RELU_LAYERS, -0.2, 0.005, 0, id="noise around zero"),
        pytest.param(FINAL_RELU_LAYERS, -0.2, 0.02, 0, id="Noise2Noise"),
        pytest.param(RELU_BEFORE_SKIP_CONNECTION_LAYERS, -0.27, 0, 0, id="ReLU is not last"),
    ],
)
def test_final_relu_rejects_negative_targets(
    program, tmp_path, run_directory, layers, offset, target_noise_stddev, expected_status
):
    inputs, targets = generate_pairs()
    targets += np.random.default_rng(1).normal(0, target_noise_stddev, targets.shape).astype("f4")
    arguments = write_array_run(tmp_path, inputs + offset, targets + offset)
    settings = {"model.layers": layers, "train.epochs": 1}
    result = program(*arguments, settings=settings, status=expected_status)
    is_rejected = expected_status == 2
    assert ("final ReLU" in result.stderr) == is_rejected
    assert (list_checkpoint_names(run_directory) == []) == is_rejected


def test_collapsed_output_stops_run(program, train_arguments, tmp_path, run_directory):
    weights = {"only.weight": np.zeros((1, 1, 3, 3), "f4"), "only.bias": np.array([-1], "f4")}
    save_file(weights, tmp_path / "collapsed.safetensors")
    settings = {
        "model.layers": "[{type: conv, name: only, channels: 1, kernel: 3}, {type: relu}]",
        "model.weights": "collapsed.safetensors",
    }
    result = program(*train_arguments, settings=settings, status=1)
    assert "is below that of the input" in result.stderr
    assert "collapsed to a constant" in result.stderr
    assert list_checkpoint_names(run_directory) == []


def test_classic_network_output_does_not_collapse_to_zero(program, tiny_dataset, run_directory):
    settings = {
        "data": f"{{path: {tiny_dataset}, patch: 40, patches_per_slice: 16}}",
        "train": "{epochs: 1, batch_size: 2}",
        "optimizer.switch_at": 1,
        "output": "run",
    }
    program("--config", "classic.yaml", settings=settings)
    assert read_metrics(run_directory)[0]["val_psnr"] > 15  # an all-zero output is below 8 dB


def test_max_minutes_compresses_full_schedule(program, train_arguments, run_directory):
    program(*train_arguments, settings=TIME_LIMITED_SETTINGS)
    records = read_metrics(run_directory)
    assert (records[0]["optimizer"], records[-1]["optimizer"]) == ("adam", "sgd")
    epoch_seconds = [record["seconds"] for record in records]
    assert sum(epoch_seconds[:-1]) < 3 <= sum(epoch_seconds)
    assert "finished" in program(*train_arguments, settings=TIME_LIMITED_SETTINGS).stderr


@measures_memory
def test_peak_memory_is_within_plan_when_validation_slices_exceed_patches(
    program, train_arguments, run_directory
):
    program(*train_arguments, settings={"model.name": "unet", "train.epochs": 2, "data.patch": 32})
    records = read_metrics(run_directory)
    assert all(record["peak_bytes"] <= record["planned_peak_bytes"] for record in records)
    weights = load_file(get_checkpoint_path(run_directory) / "model.safetensors")
    assert weights["inc.conv.1.num_batches_tracked"] == 6


def test_progress_bar_is_written_to_terminal_but_not_to_log(
    program, train_arguments, run_directory
):
    controller_fd, terminal_fd = pty.openpty()
    program.options["env"]["TERM"] = "xterm"
    settings = {"train": "{epochs: 1, max_minutes: 0.025}", "data.patches_per_slice": 100000}
    program(*train_arguments, settings=settings, stderr=terminal_fd)
    terminal_output = os.read(controller_fd, 1 << 16).decode()
    os.close(controller_fd)
    os.close(terminal_fd)
    assert re.search(r"Epoch 1/1 \[.*\] \d+/500000, [\d.]+ images/s, .* remaining", terminal_output)
    assert not re.search("[\r\x1b]", (run_directory / "train.log").read_text())


def test_demo_gains_3_db_and_outperforms_best_gaussian_blur(program, tmp_path):
    summary = program("demo", "--output", "a demo").stdout
    blur_gain, network_gain = (float(gain) for gain in re.findall(r"gain (\S+) dB", summary))
    assert network_gain >= 3
    assert network_gain > blur_gain > 0
    image = imread(tmp_path / "a demo/demo.png")
    noisy_input, output, target = np.split(image[-724:].astype(float), 3, axis=1)
    assert np.abs(output - target).mean() < 0.7 * np.abs(noisy_input - target).mean()
