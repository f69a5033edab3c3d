"""The memory plan bounds the measured peak, and the budget does not affect results."""

import json
import os
import re
import time
from collections import Counter
from pathlib import Path

import pytest
from conftest import measures_memory, write_dataset
from runs import read_metrics, write_config

MIB = 1 << 20
CLASSIC_ARGUMENTS = ("--config", "classic.yaml", "--set=device=cpu")
PLAN_ARGUMENTS = ("plan", *CLASSIC_ARGUMENTS)


def assert_plan_bounds_peak(record):
    measured_bytes, planned_bytes = record["peak_bytes"], record["planned_peak_bytes"]
    assert measured_bytes <= planned_bytes <= measured_bytes + max(measured_bytes / 20, 100 * MIB)


def find_min_budget_mib(program, *arguments, settings):
    """Return the budget that the error for an insufficient budget suggests."""
    result = program(*arguments, settings=settings | {"memory.budget": "1MiB"}, status=3)
    return int(re.search(r"memory\.budget=(\d+)MiB", result.stderr)[1])


def test_plan_predicts_pytorch_failure_of_classic_network(program):
    text = program(*PLAN_ARGUMENTS, settings={"memory.budget": "64GiB"}).stdout
    assert "It has 31.23 GiB allocated when the second concatenation requests 2.97 GiB" in text
    assert re.search(r"eager PyTorch in fp32 +37\.19 GiB", text)
    assert re.search(r"dil_conv3\.0 +128 x 342 x 342 +57\.1 MiB +64 slices", text)


@pytest.mark.parametrize(
    ("budget_gib", "max_peak_gib", "max_relative_cost"),
    [(64, 18, 1), (8, 8, 1.7), (2, 2, 4), (1, 1, 4.5)],
)
def test_classic_batch_fits_budget(program, budget_gib, max_peak_gib, max_relative_cost):
    settings = {"memory.budget": f"{budget_gib}GiB"}
    plan = json.loads(program(*PLAN_ARGUMENTS, "--json", settings=settings).stdout)
    assert plan["peak_bytes"] <= max_peak_gib << 30
    assert plan["relative_work"] <= max_relative_cost


def test_plan_supports_absent_gpu(program):
    environment = program.options["env"] | {"CUDA_VISIBLE_DEVICES": ""}
    arguments = ("plan", "--config", "lodopab.yaml", "--set=device=cuda")
    assert "GPU, bf16" in program(*arguments, env=environment).stdout
    plan = json.loads(program(*arguments, "--json", env=environment).stdout)
    assert plan["peak_bytes"] < 12 << 30


@pytest.mark.parametrize("key", ["data.path", "data.targets", "data.patients"])
def test_plan_rejects_missing_or_incomplete_data(program, key):
    assert f"`{key}`" in program(*PLAN_ARGUMENTS, settings={key: "lodopap"}, status=2).stderr


def test_plan_without_data_assumes_lodopab(program, tmp_path):
    environment = program.options["env"] | {"HOME": str(tmp_path)}
    assert "does not exist; planning for" in program(*PLAN_ARGUMENTS, env=environment).stderr
    assert "362 x 362" in program(*PLAN_ARGUMENTS, "--set=data.path=null").stdout


def test_suggested_budget_fits(program):
    min_budget_mib = find_min_budget_mib(program, *PLAN_ARGUMENTS, settings={})
    assert min_budget_mib < 512
    program(*PLAN_ARGUMENTS, settings={"memory.budget": f"{min_budget_mib}MiB"})


@pytest.mark.parametrize(
    ("side", "batch_size", "budget_mib"), [(2048, 1, 1024), (4096, 1, 1536), (362, 4096, 1024)]
)
def test_large_image_or_batch_fits_budget(program, side, batch_size, budget_mib):
    settings = {
        "data.path": "null",
        "model.name": "dilated",
        "bench.side": side,
        "train.batch_size": batch_size,
        "memory.budget": f"{budget_mib}MiB",
    }
    plan = json.loads(program(*PLAN_ARGUMENTS, "--json", settings=settings).stdout)
    assert plan["peak_bytes"] <= budget_mib * MIB
    assert plan["relative_work"] < 5
    assert (plan["tile_height"] < side) == (batch_size == 1)
    assert plan["is_batch_streamed"] or batch_size == 1


@measures_memory
@pytest.mark.parametrize("network", ["dilated-classic", "unet"])
def test_small_budgets_bound_peak_and_preserve_gradients(program, network):
    arguments = ("bench", *CLASSIC_ARGUMENTS, "--steps=1", "--warm-up=0", "--json")
    settings = {"model.name": network, "bench.side": 190, "train.batch_size": 3}
    unlimited_record = json.loads(program(*arguments, settings=settings).stdout)
    assert_plan_bounds_peak(unlimited_record)
    min_budget_mib = find_min_budget_mib(program, *arguments, settings=settings)
    peak_mib = unlimited_record["planned_peak_bytes"] // MIB
    for budget_mib in (min_budget_mib, (min_budget_mib + 2 * peak_mib) // 3):
        result = program(*arguments, settings=settings | {"memory.budget": f"{budget_mib}MiB"})
        record = json.loads(result.stdout)
        assert "recomputation cost" in result.stderr
        tolerance = 1e-3 if " per slice" in result.stderr else 0  # tiles change the rounding
        expected_norm = pytest.approx(unlimited_record["gradient_norm"], rel=tolerance, abs=0)
        assert record["gradient_norm"] == expected_norm
        assert record["planned_peak_bytes"] <= budget_mib * MIB
        assert_plan_bounds_peak(record)


@measures_memory
def test_tiled_and_streamed_training_matches_unlimited_training(program, tmp_path):
    data_directory = write_dataset(tmp_path / "data", train=18, validation=1)
    arguments = ("--config", write_config(tmp_path, data_directory))
    settings = {
        "model.layers": "[{type: conv, channels: 64, kernel: 3}, {type: batch_norm}, {type: relu}, "
        "{type: conv, name: last, channels: 1, kernel: 3}, {type: add, from: [input, last]}]",
        "data.patch": 0,
        "train": "{batch_size: 18, epochs: 2}",
    }
    budget_mib = find_min_budget_mib(program, *arguments, settings=settings | {"output": "failed"})
    program(*arguments, settings=settings | {"output": "unlimited"})
    settings |= {"memory.budget": f"{budget_mib}MiB", "output": "limited"}
    plan = json.loads(program("plan", *arguments, "--json", settings=settings).stdout)
    assert plan["is_batch_streamed"]
    assert " per slice" in program(*arguments, settings=settings).stderr

    for actual, expected in zip(
        *map(read_metrics, (tmp_path / "limited", tmp_path / "unlimited")), strict=True
    ):
        assert actual["train_loss"] == pytest.approx(expected["train_loss"], rel=1e-4)
        assert actual["val_psnr"] == pytest.approx(expected["val_psnr"], abs=1e-2)
        assert_plan_bounds_peak(actual)


@measures_memory
def test_validation_is_tiled_if_only_patches_fit(program, tiny_dataset, tmp_path):
    arguments = ("--config", "lodopab.yaml", "--set=device=cpu", f"--set=data.path={tiny_dataset}")
    settings = {"data.patch": 64, "train.batch_size": 2, "train.epochs": 1}
    budget_mib = find_min_budget_mib(program, *arguments, settings=settings | {"output": "failed"})
    program(*arguments, settings=settings | {"output": "unlimited"})
    tiled_settings = settings | {"output": "tiled", "memory.budget": f"{budget_mib}MiB"}
    assert " tiles of " in program(*arguments, settings=tiled_settings).stderr

    [unlimited_record] = read_metrics(tmp_path / "unlimited")
    [tiled_record] = read_metrics(tmp_path / "tiled")
    assert tiled_record["train_loss"] == unlimited_record["train_loss"]
    assert tiled_record["val_psnr"] == pytest.approx(unlimited_record["val_psnr"], abs=1e-4)
    assert tiled_record["peak_bytes"] <= budget_mib * MIB
    assert_plan_bounds_peak(unlimited_record)
    assert_plan_bounds_peak(tiled_record)


def poll_epoch_peaks(process, run_directory):
    """Return the peak anonymous resident size of each epoch, in bytes.

    The peak that the program reports includes library code, whose resident size varies by tens of
    MB with the state of the page cache.
    """
    status_path = Path(f"/proc/{process.pid}/status")
    metrics_path = run_directory / "metrics.jsonl"
    epoch_peaks = Counter()
    while match := re.search(r"RssAnon:\s+(\d+) kB", status_path.read_text()):
        epoch = 1 + (metrics_path.read_text().count("\n") if metrics_path.exists() else 0)
        epoch_peaks[epoch] = max(epoch_peaks[epoch], int(match[1]) << 10)
        time.sleep(0.0005)
    log = process.communicate()[1]
    assert process.returncode == 0, log
    return epoch_peaks


@measures_memory
def test_peak_is_independent_of_epoch_and_dataset_size(program, tmp_path):
    # These slice counts fill the loader's queue.
    shard_directory = write_dataset(tmp_path / "shards", train=24, validation=16)

    def measure_peaks(copy_count, epoch_count):
        data_directory = tmp_path / f"dataset-{copy_count}"
        run_directory = tmp_path / f"run-{copy_count}"
        data_directory.mkdir()
        for shard_path in shard_directory.iterdir():
            for copy_index in range(copy_count):
                filename = shard_path.name.replace("000", f"{copy_index:03d}")
                os.link(shard_path, data_directory / filename)
        settings = {
            "output": run_directory,
            "train.epochs": epoch_count,
            "data.cache": f"cache-{copy_count}",
        }
        arguments = ("--config", write_config(tmp_path, data_directory))
        return poll_epoch_peaks(program.start(*arguments, settings=settings), run_directory)

    small_dataset_peaks = measure_peaks(copy_count=1, epoch_count=50)
    # Polling can miss the peak of a single epoch, so the baseline spans several.
    baseline_bytes = max(small_dataset_peaks[epoch] for epoch in range(2, 10))
    assert max(small_dataset_peaks.values()) == pytest.approx(baseline_bytes, rel=0.01)
    large_dataset_peaks = measure_peaks(copy_count=10, epoch_count=3)
    assert max(large_dataset_peaks.values()) == pytest.approx(baseline_bytes, rel=0.01)
