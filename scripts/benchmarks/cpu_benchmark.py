#!/usr/bin/env python3
"""Measures denoise-train and its baselines alternately, and prints the median speed ratios.

The output is a Markdown table. scripts/bench installs the baselines and runs this script.
"""

import argparse
import fnmatch
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch_baseline
from baseline_client import BaselineClient
from cpu_cases import (
    AVX2_ENVIRONMENT,
    MATRIX_CASES,
    SLICE_PIXEL_COUNT,
    Case,
    Row,
    list_matrix_rows,
    list_network_rows,
)

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
DATA_BASELINES = {"fbp": "ODL with ASTRA", "read": "h5py", "metrics": "scikit-image"}


class Timing(NamedTuple):
    """The seconds per slice of the baseline and of denoise-train in one round."""

    baseline_seconds: float
    program_seconds: float


def run_json_command(*command: object, env: dict[str, str] | None = None) -> dict[str, float]:
    return json.loads(subprocess.check_output([str(argument) for argument in command], env=env))


def measure_program(program_path: Path, case: Case, thread_count: int) -> float:
    """Return the seconds per slice of `denoise-train bench` for `case`."""
    settings = {
        "model.name": case.model_name,
        "train.batch_size": case.batch_size,
        "data.patch": 0,
        "bench.side": case.height,
        "bench.width": case.width,
        "device": "cpu",
        "precision": "fp32",
        "threads": thread_count,
    }
    step_count = max(1, min(20, 8 * SLICE_PIXEL_COUNT // case.get_pixel_count()))
    command = [program_path, "bench", "--config", "lodopab.yaml", "--json", "--steps", step_count]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    command += ["--infer"] * case.is_inference
    environment = os.environ | (AVX2_ENVIRONMENT if case.is_avx2 else {})
    return run_json_command(*command, env=environment)["seconds_per_slice"]


def run_rounds(
    round_count: int, time_baseline: Callable[[], float | None], time_program: Callable[[], float]
) -> list[Timing]:
    """Return one Timing per round, or an empty list if the baseline fails."""
    timings = []
    for _ in range(round_count):
        if (baseline_seconds := time_baseline()) is None:
            return []
        timings.append(Timing(baseline_seconds, time_program()))
    return timings


def print_row(row_name: str, baseline_name: str, timings: list[Timing]) -> float:
    """Print a row of the table, and return its speed ratio."""
    baseline_ms = statistics.median(timing.baseline_seconds for timing in timings) * 1000
    program_ms = statistics.median(timing.program_seconds for timing in timings) * 1000
    speed_ratio = statistics.median(
        timing.baseline_seconds / timing.program_seconds for timing in timings
    )
    cells = f"{row_name} | {program_ms:.4g} | {baseline_name} | {baseline_ms:.4g}"
    print(f"| {cells} | {speed_ratio:.2f} |", flush=True)
    return speed_ratio


def benchmark_network(
    args: argparse.Namespace, client: BaselineClient, row: Row, speed_ratios: dict[str, float]
) -> None:
    """Print `row`, and add its ratio to `speed_ratios` unless every mode fails."""
    is_onnx_runtime = row.modes == (torch_baseline.ONNX_RUNTIME_MODE,)
    modes = [mode for mode in row.modes if mode in args.modes or is_onnx_runtime]
    if len(modes) > 1:
        modes = client.rank_modes(row.case if args.thorough else row.case.get_ranking_case(), modes)
    for mode in modes:
        timings = run_rounds(
            args.rounds,
            partial(client.measure_with_retry, row.case, mode),
            partial(measure_program, args.program, row.case, args.threads),
        )
        if timings:
            baseline_name = "ONNX Runtime fp32" if is_onnx_runtime else f"PyTorch {mode}"
            speed_ratios[row.name] = print_row(row.name, baseline_name, timings)
            return
    print(f"| {row.name} | | The baseline returned no timing | | |", flush=True)


def print_geometric_mean(speed_ratios: dict[str, float]) -> None:
    """Print the geometric mean of the matrix's ratios to PyTorch, if all of them were measured."""
    row_names = [str(case) for case in MATRIX_CASES]
    if all(name in speed_ratios for name in row_names):
        mean_ratio = statistics.geometric_mean(speed_ratios[name] for name in row_names)
        print(f"| Geometric mean of the matrix | | PyTorch | | {mean_ratio:.2f} |")


def benchmark_thread_scaling(args: argparse.Namespace, row_name: str) -> None:
    measure_case = partial(measure_program, args.program, Case("dilated", 1))
    timings = run_rounds(args.rounds, partial(measure_case, 1), partial(measure_case, 2))
    print_row(row_name, "denoise-train, one thread", timings)


def benchmark_data(args: argparse.Namespace, timing_keys: list[str]) -> None:
    baseline_command = [args.data_python, SCRIPT_DIRECTORY / "data_baseline.py"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as directory:
        results = [
            (
                run_json_command(*baseline_command, directory, env=environment),
                run_json_command(args.program, "bench-data", directory, "--json"),
            )
            for _ in range(args.rounds)
        ]
    for key in timing_keys:
        timings = [
            Timing(baseline_result[key], program_result[key])
            for baseline_result, program_result in results
        ]
        print_row(f"data/{key}", DATA_BASELINES[key], timings)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__.splitlines()[0])
    add_argument = parser.add_argument
    core_count = len(os.sched_getaffinity(0))
    add_argument("rows", nargs="*", metavar="ROW", help="a glob of row names (default: all)")
    add_argument("--matrix", action="store_true", help="select only from the rows of the matrix")
    add_argument("--list", action="store_true", help="print the row names and exit")
    add_argument("--rounds", type=int, default=3, help="measurements per row (default: 3)")
    add_argument("--threads", type=int, default=core_count, help="threads per implementation")
    add_argument("--modes", nargs="+", choices=torch_baseline.MODES, default=torch_baseline.MODES)
    add_argument("--thorough", action="store_true", help="rank the modes at each row's shape")
    add_argument("--limit", type=float, default=20, help="timeout per slice, in seconds")
    add_argument("--program", type=Path, default=SCRIPT_DIRECTORY / "../../build/denoise-train")
    add_argument("--data-python", default=sys.executable, help="interpreter with ODL and ASTRA")
    args = parser.parse_args()
    for option, value in (("--rounds", args.rounds), ("--threads", args.threads)):
        if value < 1:
            parser.error(f"{option} is {value}, expected at least 1")
    if not args.list and not args.program.is_file():
        parser.error(f"--program {args.program} does not exist; scripts/bench builds it")
    row_names = [row.name for row in (list_matrix_rows() if args.matrix else list_network_rows())]
    if not args.matrix:
        row_names += ["two-threads", *(f"data/{key}" for key in DATA_BASELINES)]
    args.rows = args.rows or ["*"]
    for pattern in args.rows:
        if not fnmatch.filter(row_names, pattern):
            parser.error(f"no row matches '{pattern}'; --list prints the row names")
    args.rows = [
        name for name in row_names if any(fnmatch.fnmatch(name, pattern) for pattern in args.rows)
    ]
    return args


def main() -> None:
    args = parse_arguments()
    if args.list:
        print(*args.rows, sep="\n")
        return
    print("| Row | denoise-train, ms/slice | Baseline | Baseline, ms/slice | Ratio |")
    print("|---|--:|---|--:|--:|")
    client = BaselineClient(args.threads, args.limit)
    speed_ratios: dict[str, float] = {}
    jobs = {
        row.name: partial(benchmark_network, args, client, row, speed_ratios)
        for row in list_network_rows()
    }
    jobs["two-threads"] = partial(benchmark_thread_scaling, args, "two-threads")
    jobs = {row_name: job for row_name, job in jobs.items() if row_name in args.rows}
    if timing_keys := [key for key in DATA_BASELINES if f"data/{key}" in args.rows]:
        jobs["data"] = partial(benchmark_data, args, timing_keys)
    exit_status = 0
    try:
        for row_name, run_job in jobs.items():
            try:
                run_job()
            except subprocess.CalledProcessError:  # the subprocess has logged the cause
                print(f"| {row_name} | failed | | | |", flush=True)
                exit_status = 1
    finally:
        client.stop_server()
    print_geometric_mean(speed_ratios)
    for failure in client.failures:
        print(f"\nThe baseline returned no timing for {failure}.")
    sys.exit(exit_status)


if __name__ == "__main__":
    main()
