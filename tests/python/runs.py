"""A minimal training config, and functions that inspect a run directory."""

import json
import time

from safetensors.numpy import load_file

CONFIG = """
data: {patch: 16, patches_per_slice: 2}
model:
  layers:
    - {type: conv, name: first, channels: 4, kernel: 3}
    - {type: leaky_relu}
    - {type: conv, name: middle, channels: 4, kernel: 3, dilation: 2}
    - {type: batch_norm, name: norm}
    - {type: relu}
    - {type: conv, name: last, channels: 1, kernel: 3}
    - {type: add, from: [input, last]}
train: {epochs: 5, batch_size: 4}
optimizer:
  {switch_at: 0.6, adam: {lr: 1.0e-2}, sgd: {lr: 1.0e-2}, warmup: 0.03, weight_decay: 1.0e-3}
device: cpu
precision: fp32
threads: 1
"""

# The run takes 3 s, over 1 s each with Adam and SGD, so a slow checkpoint write skips neither.
TIME_LIMITED_SETTINGS = {"train": "{epochs: 100000, max_minutes: 0.05}", "optimizer.switch_at": 0.4}


def write_config(directory, data_directory):
    config_path = directory / "tiny.yaml"
    config_path.write_text(f"{CONFIG}data.path: {json.dumps(str(data_directory))}\n")
    return config_path


def read_metrics(run_directory):
    lines = (run_directory / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def read_results(run_directory):
    """Return the metrics that must be independent of interruptions, memory and timing."""
    keys = ("epoch", "steps", "optimizer", "lr", "train_loss", "val_psnr", "val_ssim")
    return [{key: record[key] for key in keys} for record in read_metrics(run_directory)]


def get_checkpoint_path(run_directory, pointer="last"):
    checkpoints_directory = run_directory / "checkpoints"
    return checkpoints_directory / (checkpoints_directory / pointer).read_text().strip()


def list_checkpoint_names(run_directory):
    return sorted(path.name for path in (run_directory / "checkpoints").glob("epoch-*"))


def read_manifest(checkpoint_directory):
    return json.loads((checkpoint_directory / "checkpoint.json").read_text())


def read_training_state(checkpoint_directory, prefix):
    tensors = load_file(checkpoint_directory / "training.safetensors")
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def assert_same_training(actual_run, expected_run):
    for name in ("model.safetensors", "training.safetensors"):
        actual_content = (get_checkpoint_path(actual_run) / name).read_bytes()
        assert actual_content == (get_checkpoint_path(expected_run) / name).read_bytes()
    assert read_results(actual_run) == read_results(expected_run)


def assert_same_run(actual_run, expected_run):
    assert_same_training(actual_run, expected_run)
    expected_name = get_checkpoint_path(expected_run, "best").name
    assert get_checkpoint_path(actual_run, "best").name == expected_name


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.001)


def wait_for_line(text, process):
    assert any(text in line for line in process.stderr), f"process exited without logging {text!r}"
