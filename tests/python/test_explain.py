"""`explain` reports the cause of a PyTorch out-of-memory error and its remedies."""

import json
import re

import pytest


def format_legacy_message(requested_size, total_size, allocated_size, free_size, reserved_size):
    """Return an out-of-memory message in the format of PyTorch 2.0 and earlier."""
    return (
        f"OutOfMemoryError: CUDA out of memory. Tried to allocate {requested_size} (GPU 0; "
        f"{total_size} total capacity;\n{allocated_size} already allocated; {free_size} free; "
        f"{reserved_size} reserved in total by PyTorch)"
    )


CLASSIC_MESSAGE = format_legacy_message(
    "2.97 GiB", "39.56 GiB", "31.23 GiB", "912.56 MiB", "37.06 GiB"
)
OTHER_PROCESS_MESSAGE = format_legacy_message(
    "512.00 MiB", "24.00 GiB", "2.00 GiB", "100.00 MiB", "2.10 GiB"
)
CURRENT_FORMAT_MESSAGE = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 96.00 MiB. GPU 0 has a total "
    "capacity of 15.99 GiB of which 0 bytes is free. Of the allocated memory 14.94 GiB is "
    "allocated by PyTorch, and 188.75 MiB is reserved by PyTorch but unallocated."
)
MPS_MESSAGE = (
    "RuntimeError: MPS backend out of memory (MPS allocated: 6.50 GiB, other allocations: 2.25 GiB"
    ", max allowed: 9.07 GiB). Tried to allocate 512.00 MiB on private pool."
)
BUS_ERROR_MESSAGE = (
    "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error. It is possible that "
    "dataloader's workers are out of shared memory. Please try to raise your shared memory limit."
)
NVIDIA_TERMS = ("nvidia", "CUDA")

CAUSE_CASES = {
    "classic": (
        CLASSIC_MESSAGE,
        "mostly live tensors",
        "5.83 GiB is unusable because of fragmentation",
    ),
    "retained tensors": (
        format_legacy_message("106.00 MiB", "14.73 GiB", "13.58 GiB", "63.88 MiB", "13.73 GiB"),
        "live tensors",
        "after several epochs, tensors are accumulating",
    ),
    "current format": (CURRENT_FORMAT_MESSAGE, "live tensors", "torch.no_grad()"),
    "external limit": (
        format_legacy_message("538.00 MiB", "11.00 GiB", "230.80 MiB", "8.53 GiB", "242.00 MiB"),
        "a driver, host-memory or process limit",
        "a smaller batch will not help",
    ),
    "other process": (OTHER_PROCESS_MESSAGE, "another process", "nvidia-smi"),
    "no statistics": ("RuntimeError: CUDA error: out of memory", "unknown", "nvidia-smi"),
}


@pytest.mark.parametrize(("message", "cause", "remedy"), CAUSE_CASES.values(), ids=CAUSE_CASES)
def test_reports_cause_and_remedy(program, message, cause, remedy):
    text = program("explain", message).stdout
    assert f"Cause: {cause}" in text
    assert remedy in text
    assert ("fragmentation" in text) == (message == CLASSIC_MESSAGE)


def format_graph_pool_message(pool_size):
    clause = f"with {pool_size} allocated in private pools (e.g., CUDA Graphs), and"
    return CURRENT_FORMAT_MESSAGE.replace("PyTorch, and", f"PyTorch, {clause}")


MEMORY_KIND_CASES = {
    "mps": (
        MPS_MESSAGE,
        ["6.50 GiB  allocated", "2.25 GiB  other", "9.25 GiB", "exceeds"],
        NVIDIA_TERMS,
    ),
    "mps, legacy units": (
        MPS_MESSAGE.replace("iB", "B"),
        ["512.0 MiB  requested", "9.25 GiB"],
        NVIDIA_TERMS,
    ),
    "mps, no limit": (
        MPS_MESSAGE.replace(", max allowed: 9.07 GiB", ""),
        ["Metal could not"],
        ["allowed"],
    ),
    "mps after cuda": (CLASSIC_MESSAGE + MPS_MESSAGE, ["Apple GPU"], NVIDIA_TERMS),
    "cuda after mps": (MPS_MESSAGE + CLASSIC_MESSAGE, ["mostly live tensors"], ["MPS"]),
    "hip": (
        OTHER_PROCESS_MESSAGE.replace("CUDA", "HIP"),
        ["another process", "rocm-smi"],
        ["nvidia"],
    ),
    "xpu": (
        CURRENT_FORMAT_MESSAGE.replace("CUDA", "XPU").replace(" of which 0 bytes is free", ""),
        ["xpu"],
        NVIDIA_TERMS,
    ),
    "oversubscription": (
        format_legacy_message("1.00 GiB", "6.00 GiB", "11.50 GiB", "0 bytes", "13.00 GiB"),
        ["Cause: oversubscription", "7.00 GiB in host memory"],
        ["%"],
    ),
    "graph pools": (
        format_graph_pool_message("9.00 GiB"),
        ["Cause: CUDA graph pools", "9.00 GiB"],
        [],
    ),
    "small graph pools": (
        format_graph_pool_message("22.00 MiB"),
        ["Cause: live tensors", "22.0 MiB"],
        [],
    ),
    "shared memory": (BUS_ERROR_MESSAGE, ["/dev/shm", "num_workers"], NVIDIA_TERMS),
    "shared memory after cuda": (CLASSIC_MESSAGE + BUS_ERROR_MESSAGE, ["/dev/shm"], NVIDIA_TERMS),
    "shared memory file": (
        "RuntimeError: unable to write to file </torch_81_2210_0>: No space left on device (28)",
        ["/dev/shm"],
        NVIDIA_TERMS,
    ),
    "killed worker": (
        "DataLoader worker (pid 7) is killed by signal: Killed.",
        ["Cause: host memory"],
        NVIDIA_TERMS,
    ),
    "numpy": (
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 17.5 GiB for an array",
        ["Cause: host memory", "17.50 GiB"],
        NVIDIA_TERMS,
    ),
}


@pytest.mark.parametrize(
    ("message", "expected_phrases", "unexpected_phrases"),
    MEMORY_KIND_CASES.values(),
    ids=MEMORY_KIND_CASES,
)
def test_advice_matches_memory_kind(program, message, expected_phrases, unexpected_phrases):
    text = program("explain", message).stdout
    assert [phrase for phrase in expected_phrases if phrase not in text] == [], text
    assert [phrase for phrase in unexpected_phrases if phrase in text] == [], text


def test_ignores_missing_paired_data_in_config(program):
    arguments = ("explain", CLASSIC_MESSAGE, "--config=classic.yaml")
    settings = {"data.inputs": "missing-inputs.npy", "data.targets": "missing-targets.npy"}
    assert program(*arguments, settings=settings).stdout == program(*arguments).stdout


def test_reads_log_from_stdin(program):
    log = "epoch 1: loss 0.5\r\n" * 10_000 + CLASSIC_MESSAGE
    expected = program("explain", CLASSIC_MESSAGE).stdout
    assert program("explain", "-", input=log).stdout == expected
    assert program("explain", input=log).stdout == expected


def test_parses_error_of_installed_pytorch(program):
    import torch

    with pytest.raises(RuntimeError) as error:
        torch.empty(2**50, dtype=torch.uint8)
    assert "Cause: host memory" in program("explain", str(error.value)).stdout


@pytest.mark.parametrize("text", ["", "Segmentation fault", CLASSIC_MESSAGE.partition("912")[0]])
def test_rejects_text_without_complete_message(program, text):
    assert "paste" in program("explain", input=text, status=2).stderr


def test_rejects_unbounded_stdin(program):
    with open("/dev/zero") as zero_stream:
        assert "longer than" in program("explain", stdin=zero_stream, status=2).stderr


def test_identifies_failed_operation_from_config(program):
    arguments = ("explain", CLASSIC_MESSAGE, "--config", "classic.yaml")
    text = program(*arguments).stdout
    assert "The operation that failed is the second concatenation" in text
    assert "31.23 GiB allocated, 2.97 GiB requested" in text
    assert "37.19 GiB, which leaves only" in text

    text = program(*arguments, settings={"train.batch_size": 50}).stdout
    assert "No allocation of this step matches" in text


def test_reports_tensors_outside_step(program):
    message = format_legacy_message("1.48 GiB", "24.00 GiB", "22.00 GiB", "0.50 GiB", "22.50 GiB")
    text = program("explain", message, "--config=classic.yaml", "--set=train.batch_size=32").stdout
    assert "more allocated: tensors that are not part of the step" in text


def test_suggested_budget_fits(program):
    message = format_legacy_message("2.97 GiB", "8.00 GiB", "6.00 GiB", "1.00 GiB", "6.10 GiB")
    text = program("explain", message, "--config", "classic.yaml").stdout
    budget_mib = int(re.search(r"memory\.budget=(\d+)MiB", text)[1])
    settings = {"device": "cuda", "memory.budget": f"{budget_mib}MiB"}
    plan = program("plan", "--config", "classic.yaml", "--json", settings=settings)
    assert json.loads(plan.stdout)["peak_bytes"] <= budget_mib * 2**20 < 8 * 2**30
