"""Thread and rank counts under the environments of OpenMP, Open MPI and SLURM."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import measures_memory
from launcher import find_launcher, needs_mpi
from runs import wait_for_line, write_config

# Runs the arguments after "--" bound to one core, as Open MPI's mpirun runs a rank.
MPIRUN_STUB = """
import os, subprocess, sys
cpus = {min(os.sched_getaffinity(0))}
sys.exit(subprocess.call(sys.argv[sys.argv.index("--") + 1 :],
                         env=os.environ | {"OMPI_COMM_WORLD_SIZE": "1"},
                         preexec_fn=lambda: os.sched_setaffinity(0, cpus)))
"""
SRUN_SHELL_VARIABLES = {
    "SLURM_STEP_NUM_TASKS": "4",
    "SLURM_PTY_PORT": "40000",
    "SLURM_TASK_PID": "1",
}


def count_threads(program, environment_overrides, launcher=(), configured_count=0):
    """Return the thread count that `bench` reports. `configured_count` is the `threads` key."""
    config_path = write_config(program.options["cwd"], "unused")
    arguments = ("bench", "--config", config_path, "--json", "--steps=1", "--warm-up=0")
    command = program.build_command(arguments, {"bench.side": 8, "threads": configured_count})
    environment = dict(program.options["env"])
    environment.pop("OMP_NUM_THREADS", None)
    options = program.options | {"env": environment | environment_overrides}
    result = subprocess.run([*launcher, *command], check=True, **options)
    return int(json.loads(result.stdout)["device"].split()[1])


@pytest.mark.parametrize(
    ("value", "configured_count", "expected_count"),
    [("1", 0, 1), ("3", 0, 3), ("3,1", 0, 3), ("1", 2, 2)],
)
def test_omp_num_threads_is_default_thread_count(program, value, configured_count, expected_count):
    environment_overrides = {"OMP_NUM_THREADS": value}
    assert (
        count_threads(program, environment_overrides, configured_count=configured_count)
        == expected_count
    )


@measures_memory
@pytest.mark.parametrize("value", ["", " ", "auto", "4(x2)"])
def test_invalid_omp_num_threads_is_ignored(program, value):
    """The ulimit prevents LLVM's OpenMP runtime from exhausting host memory on a regression."""
    launcher = ["sh", "-c", 'ulimit -d 2000000; exec "$@"', "sh"]
    thread_count = count_threads(program, {"OMP_NUM_THREADS": value}, launcher)
    assert thread_count == count_threads(program, {})


@pytest.mark.parametrize(
    ("arguments", "environment_overrides", "is_released"),
    [
        (["--"], {}, True),
        (["--map-by", "node", "--", "sh", "-c", '"$@"; exit', "sh"], {}, True),
        (["--bind-to", "core", "--"], {}, False),
        (["--map-by", "slot:PE=1", "--"], {}, False),
        (["--"], {"OMPI_MCA_hwloc_base_binding_policy": "core"}, False),
    ],
)
def test_only_default_open_mpi_binding_is_released(
    program, arguments, environment_overrides, is_released
):
    launcher = [sys.executable, "-c", MPIRUN_STUB, *arguments]
    thread_count = count_threads(program, environment_overrides, launcher)
    assert thread_count == (count_threads(program, {}) if is_released else 1)


def test_released_binding_applies_to_openmp_threads(program, tmp_path):
    """OpenMP threads inherit the affinity that the process had when the library was loaded."""
    arguments = ("bench", "--config", write_config(tmp_path, "unused"), "--steps=100000000")
    command = program.build_command(arguments, {"bench.side": 8, "threads": 2})
    with subprocess.Popen(
        [sys.executable, "-c", MPIRUN_STUB, "--", *command], **program.options
    ) as launcher:
        wait_for_line("memory:", launcher)
        pid = int(Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text())
        try:
            time.sleep(0.3)  # the first `bench` steps create the OpenMP threads
            thread_ids = os.listdir(f"/proc/{pid}/task")
            affinity_masks = [os.sched_getaffinity(int(thread_id)) for thread_id in thread_ids]
        finally:
            os.kill(pid, signal.SIGKILL)
    assert affinity_masks == [os.sched_getaffinity(0)] * len(affinity_masks)


def run_in_srun_shell(program, shell_command, environment_overrides):
    """Run `shell_command`, with the program as "$1", in a shell with a controlling terminal."""
    controller_descriptor, terminal_descriptor = os.openpty()
    try:
        script = f"exec <{os.ttyname(terminal_descriptor)}; {shell_command}; exit"
        environment = program.options["env"] | SRUN_SHELL_VARIABLES | environment_overrides
        options = program.options | {"env": environment}
        command = ["bash", "-c", script, "bash", *program.build_command((), {})]
        return subprocess.run(command, check=False, start_new_session=True, **options)
    finally:
        os.close(controller_descriptor)
        os.close(terminal_descriptor)


@pytest.mark.parametrize("environment_overrides", [{}, {"PMI_SIZE": "4", "PMI_RANK": "0"}])
@pytest.mark.parametrize(
    ("shell_command", "is_rank"),
    [
        ('"$1" settings', False),
        ('echo | "$1" settings', False),
        ('setsid --wait "$1" settings </dev/null', True),  # a task of a nested srun
        ('SLURM_TASK_PID=$$ exec "$1" settings', True),  # srun --pty denoise-train
    ],
)
def test_command_in_srun_shell_is_single_process(
    program, shell_command, is_rank, environment_overrides
):
    result = run_in_srun_shell(program, shell_command, environment_overrides)
    assert result.returncode == (2 if is_rank else 0), result.stderr
    assert ("started 4 processes" in result.stderr) == is_rank


@needs_mpi
def test_mpirun_in_srun_shell_starts_ranks(program):
    environment_overrides = {"MPIRUN": find_launcher()}
    result = run_in_srun_shell(program, '"$MPIRUN" -n 2 "$1" settings', environment_overrides)
    assert "started 2 processes" in result.stderr
