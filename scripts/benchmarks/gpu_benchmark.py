#!/usr/bin/env python3
"""Benchmarks every preset on a GPU against compiled PyTorch with a CUDA graph.

Prints a Markdown table with milliseconds per slice. docs/gpu.md describes the method.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
BUILD_DIRECTORY = Path(os.environ.get("DENOISE_BUILD_DIR", SCRIPT_DIRECTORY.parents[1] / "build"))
BASELINE_COMMAND = [sys.executable, str(SCRIPT_DIRECTORY / "torch_baseline.py")]


class Case(NamedTuple):
    model_name: str
    image_size: int
    batch_size: int
    is_inference: bool = False

    def __str__(self) -> str:
        task = "infer" if self.is_inference else "train"
        return f"{task}/{self.model_name}/{self.image_size}/batch{self.batch_size}"


CASES = (
    Case("dilated", 362, 64),
    Case("dilated", 362, 16, is_inference=True),
    Case("dilated", 64, 64),
    Case("hourglass", 36, 16),
    Case("hourglass", 362, 16),
    Case("hourglass", 512, 8, is_inference=True),
    Case("hourglass-large", 48, 20),
    Case("unet", 362, 32),
    Case("dncnn", 128, 32),
    Case("red-cnn", 64, 128),
)


def get_baseline_arguments(case: Case) -> list[str]:
    arguments = [f"--model={case.model_name}", f"--side={case.image_size}"]
    arguments += [f"--batch={case.batch_size}", "--device=cuda", "--only=bf16-nhwc-compile-graph"]
    return arguments + ["--infer"] * case.is_inference


def compile_baselines(cases: Sequence[Case], process_count: int) -> None:
    """Fill torch.compile's disk cache in parallel; each case takes about a minute."""

    def compile_case(case: Case) -> None:
        subprocess.check_output(BASELINE_COMMAND + get_baseline_arguments(case))

    with ThreadPoolExecutor(process_count) as pool:
        list(pool.map(compile_case, cases))


def measure_program(case: Case) -> float:
    """Return the seconds per slice of `denoise-train bench` for `case`."""
    settings = {
        "device": "cuda",
        "model.name": case.model_name,
        "bench.side": case.image_size,
        "train.batch_size": case.batch_size,
    }
    command = [str(BUILD_DIRECTORY / "denoise-train"), "bench", "--config=lodopab.yaml", "--json"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    command += ["--infer"] * case.is_inference
    return json.loads(subprocess.check_output(command))["seconds_per_slice"]


def measure_cases(cases: Sequence[Case]) -> Iterator[tuple[Case, float, float]]:
    """Yield each case with the seconds per slice of the program and of the baseline."""
    command, pipe = [*BASELINE_COMMAND, "--serve"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as baseline_process:
        assert baseline_process.stdout is not None
        for case in cases:
            print(*get_baseline_arguments(case), file=baseline_process.stdin, flush=True)
            if not (response := baseline_process.stdout.readline()):
                exit_status = baseline_process.wait()
                raise RuntimeError(f"{case}: torch_baseline.py exited with status {exit_status}")
            yield case, measure_program(case), float(response)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--match", default="", help="run only cases whose name contains this text")
    parser.add_argument("--jobs", type=int, default=5, help="parallel compilations; 0 for none")
    args = parser.parse_args()
    cases = [case for case in CASES if args.match in str(case)]
    if not cases:
        parser.error(f"--match {args.match!r} selects none of {', '.join(map(str, CASES))}")
    if args.jobs > 0:
        compile_baselines(cases, args.jobs)
    print("| Case | denoise-train | PyTorch | Ratio |\n|---|--:|--:|--:|")
    speed_ratios = []
    for case, program_seconds, baseline_seconds in measure_cases(cases):
        speed_ratios.append(baseline_seconds / program_seconds)
        timing_cells = f"{program_seconds * 1e3:.4g} | {baseline_seconds * 1e3:.4g}"
        print(f"| {case} | {timing_cells} | {speed_ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(speed_ratios):.2f} |")


if __name__ == "__main__":
    main()
