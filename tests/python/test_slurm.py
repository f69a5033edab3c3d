"""scripts/train-example.sbatch, with stubs of srun and scontrol."""

import os
import signal
import subprocess

import pytest
from conftest import ROOT
from runs import wait_until

# The 0.2 s sleep in the USR1 trap simulates writing a checkpoint.
SRUN_STUB = """#!/usr/bin/env bash
trap 'sleep 0.2; touch saved; exit $EXIT_STATUS' USR1
printf '%s\\n' "$@" >arguments
while $WAITS_FOR_SIGNAL; do sleep 0.01; done
exit $EXIT_STATUS
"""
SCONTROL_STUB = '#!/usr/bin/env bash\n[[ -f saved ]] && echo "$@" >requeued\n'


@pytest.mark.parametrize(
    ("signal_numbers", "exit_status", "should_requeue"),
    [
        pytest.param([signal.SIGUSR1], 138, True, id="time limit"),
        pytest.param([], 0, False, id="completed"),
        pytest.param([], 2, False, id="invalid config"),
        pytest.param([], 137, False, id="out-of-memory kill"),
        pytest.param([signal.SIGUSR1], 0, False, id="completed after the signal"),
        pytest.param([signal.SIGUSR1], 1, False, id="checkpoint failure"),
        pytest.param([signal.SIGTERM], 138, False, id="cancelled"),
        pytest.param([signal.SIGUSR1, signal.SIGTERM], 138, False, id="cancelled while saving"),
    ],
)
def test_job_requeues_only_after_time_limit(tmp_path, signal_numbers, exit_status, should_requeue):
    for name, script in (("srun", SRUN_STUB), ("scontrol", SCONTROL_STUB)):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    environment = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "SLURM_JOB_ID": "77",
        "EXIT_STATUS": str(exit_status),
        "WAITS_FOR_SIGNAL": "true" if signal_numbers else "false",
    }
    command = ["bash", ROOT / "scripts/train-example.sbatch", "my data", "--set", "seed=1"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as job:
        for signal_number in signal_numbers:
            wait_until((tmp_path / "arguments").exists, job)
            job.send_signal(signal_number)
        assert job.wait(timeout=20) == exit_status
    assert (tmp_path / "arguments").read_text().endswith("data.path=my data\n--set\nseed=1\n")
    assert (tmp_path / "saved").exists() == bool(signal_numbers)
    requeue_path = tmp_path / "requeued"
    scontrol_arguments = requeue_path.read_text() if requeue_path.exists() else None
    assert scontrol_arguments == ("requeue 77\n" if should_requeue else None)
