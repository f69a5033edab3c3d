"""Requests timings from torch_baseline.py, with timeouts."""

import select
import subprocess
import sys
from dataclasses import dataclass, field

import torch_baseline
from cpu_cases import AVX2_ENVIRONMENT, SLICE_PIXEL_COUNT, Case


def log_info(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass
class BaselineClient:
    """Client of `torch_baseline.py --serve`. Restarts it after a timeout or environment change."""

    thread_count: int
    slice_timeout_seconds: float
    failures: list[str] = field(default_factory=list)
    ranking_timings: dict[tuple[Case, str], float | None] = field(default_factory=dict)
    process: subprocess.Popen[str] | None = None
    environment: dict[str, str] = field(default_factory=dict)

    def stop_server(self) -> None:
        if self.process is not None:
            with self.process:  # closes the pipes and waits for the exit
                self.process.kill()
            self.process = None

    def request_timing(self, case: Case, mode: str, timeout_seconds: float) -> float | None:
        environment = torch_baseline.get_environment(mode)
        environment |= AVX2_ENVIRONMENT if case.is_avx2 else {}
        environment["OMP_NUM_THREADS"] = str(self.thread_count)
        if self.process is None or environment != self.environment:
            self.stop_server()
            command = [sys.executable, torch_baseline.__file__, "--serve"]
            self.environment = environment
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
        assert self.process.stdout is not None
        shape_arguments = f"--batch {case.batch_size} --side {case.height} --width {case.width}"
        request = f"--model {case.model_name} {shape_arguments} --only {mode}"
        request += " --infer" * case.is_inference
        print(request, file=self.process.stdin, flush=True)
        readable_streams, _, _ = select.select([self.process.stdout], [], [], timeout_seconds)
        if readable_streams and (response := self.process.stdout.readline()):
            return float(response)
        self.stop_server()
        return None

    def measure_with_retry(self, case: Case, mode: str) -> float | None:
        """Return the seconds per slice of `mode` for `case`, or None after two failed attempts."""
        slice_count = max(1, case.get_pixel_count() / SLICE_PIXEL_COUNT)
        needs_compilation = "compile" in mode or mode == torch_baseline.ONNX_RUNTIME_MODE
        initial_timeout_seconds = self.slice_timeout_seconds * (slice_count + 6 * needs_compilation)
        for timeout_seconds in (initial_timeout_seconds, 3 * initial_timeout_seconds):
            if (seconds := self.request_timing(case, mode, timeout_seconds)) is not None:
                return seconds
            log_info(f"  {mode} returned no timing for {case} within {timeout_seconds:.0f} s")
        self.failures.append(
            f"{mode} on {case} "
            f"(timeouts {initial_timeout_seconds:.0f} s and {timeout_seconds:.0f} s)"
        )
        return None

    def rank_modes(self, case: Case, modes: list[str]) -> list[str]:
        """Return the `modes` that produce a timing for `case`, fastest first."""
        for mode in modes:
            if (case, mode) not in self.ranking_timings:
                self.ranking_timings[case, mode] = self.measure_with_retry(case, mode)
                log_info(f"  {mode} on {case}: {self.ranking_timings[case, mode]}")
        timings = {mode: seconds for mode in modes if (seconds := self.ranking_timings[case, mode])}
        return sorted(timings, key=timings.__getitem__)
