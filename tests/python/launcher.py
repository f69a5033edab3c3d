"""Runs the program on several ranks, with the launcher of the MPI that it was built with."""

import os
import re
import subprocess

import pytest
from conftest import PROGRAM

CMAKE_CACHE_PATH = PROGRAM.with_name("CMakeCache.txt")
BUNDLED_LAUNCHER_PATH = PROGRAM.with_name("mpiexec")
needs_mpi = pytest.mark.skipif(
    not PROGRAM.with_name("libdenoise_mpi.so").exists()
    or not (BUNDLED_LAUNCHER_PATH.exists() or CMAKE_CACHE_PATH.exists()),
    reason="the build has no MPI support, or is a bundle without a launcher",
)


def find_launcher():
    if BUNDLED_LAUNCHER_PATH.exists():
        return str(BUNDLED_LAUNCHER_PATH)
    cmake_cache = CMAKE_CACHE_PATH.read_text()
    return re.search("^MPIEXEC_EXECUTABLE:FILEPATH=(.*)", cmake_cache, re.MULTILINE)[1]


class MpiJob:
    """A running job. `ranks` is the rank count, or one dict per rank that overrides `settings`."""

    def __init__(self, program, ranks, *args, settings=None, variables=None):
        command = [find_launcher()]
        for rank, overrides in enumerate([{}] * ranks if isinstance(ranks, int) else ranks):
            command += ["-n", "1", "sh", "-c", f'echo $$ >rank-{rank}.pid; exec "$@"', "sh"]
            command += [*program.build_command(args, (settings or {}) | overrides), ":"]
        options = program.options | {"env": program.options["env"] | (variables or {})}
        self.working_directory = options["cwd"]
        self.process = subprocess.Popen(command[:-1], stdin=subprocess.DEVNULL, **options)

    def send_signal(self, rank, signal_number):
        os.kill(int((self.working_directory / f"rank-{rank}.pid").read_text()), signal_number)

    def wait_for_exit(self, status=0, timeout_seconds=120):
        """Assert the exit status (None: any nonzero status), set `stdout` and return stderr."""
        try:
            self.stdout, stderr = self.process.communicate(timeout=timeout_seconds)
        finally:
            self.process.kill()
        actual_status = self.process.returncode
        assert actual_status != 0 if status is None else actual_status == status, stderr
        return stderr
