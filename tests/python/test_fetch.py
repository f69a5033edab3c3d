"""scripts/fetch-lodopab, against a stub of Zenodo on the loopback interface."""

import json
import os
import re
import resource
import signal
import subprocess
import threading
from http.server import ThreadingHTTPServer

import pytest
from conftest import PROGRAM, ROOT, write_dataset
from lodopab_files import count_slices
from zenodo_stub import FAULTY_ARCHIVE, MAIN_RECORD_ID, RequestHandler, ZenodoStub


@pytest.fixture
def zenodo(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        server.zenodo = ZenodoStub(server.server_port, tmp_path / "my data")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.zenodo
        server.shutdown()


def test_requested_splits_are_downloaded_once(zenodo):
    zenodo.run_fetch("challenge", "test")
    zenodo.assert_downloaded("challenge", "test")
    zenodo.run_fetch()
    zenodo.run_fetch()
    zenodo.assert_downloaded("challenge", "test", "train", "validation")
    assert len(zenodo.requests) == len(set(zenodo.requests)) == 10

    (zenodo.output_directory / "observation_test_001.hdf5").unlink()
    zenodo.run_fetch()
    zenodo.assert_downloaded("challenge", "test", "train", "validation")
    assert zenodo.requests[10:] == [(FAULTY_ARCHIVE, 0)]


@pytest.mark.parametrize(
    ("faults", "expected_offsets"),
    [
        (["truncate", "truncate", "truncate"], [0, 30_000, 60_000, 90_000]),
        (["truncate", 429], [0, 30_000, 30_000]),
        (["truncate", "ignore range"], [0, 30_000]),
        (["truncate", "corrupt"], [0, 30_000, 0]),
    ],
)
def test_transient_fault_is_retried(zenodo, faults, expected_offsets):
    zenodo.faults = list(faults)
    zenodo.run_fetch("test", "--retries=1")
    zenodo.assert_downloaded("test")
    assert zenodo.get_requested_offsets() == expected_offsets


@pytest.mark.parametrize(
    ("faults", "cause", "expected_offset"),
    [
        (["corrupt", "corrupt"], "checksum", 0),
        (["truncate", 503], "503", 30_000),
        ([404], "404", 0),
    ],
)
def test_persistent_fault_is_reported_and_rerun_resumes(zenodo, faults, cause, expected_offset):
    zenodo.faults = list(faults)
    assert cause in zenodo.run_fetch("test", "--retries=0", status=1).split("error: ")[1]
    assert not any("observation" in name for name in zenodo.read_output_files())
    zenodo.run_fetch("test")
    zenodo.assert_downloaded("test")
    assert zenodo.get_requested_offsets()[len(faults) :] == [expected_offset]


@pytest.mark.parametrize(
    ("limit_bytes", "expected_offsets"), [(60_000, [0, 60_000]), (150_000, [0])]
)
def test_write_failure_keeps_progress_and_leaves_no_truncated_shard(
    zenodo, limit_bytes, expected_offsets
):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))

    del zenodo.records[MAIN_RECORD_ID]["ground_truth_test.zip"]
    assert "too large" in zenodo.run_fetch("test", status=1, preexec_fn=limit_file_size)
    assert list(zenodo.read_output_files()) == ["patient_ids_rand_test.csv"]
    zenodo.run_fetch("test")
    assert len(zenodo.read_output_files()) == 3
    assert zenodo.read_output_files().items() <= zenodo.expected_files.items()
    assert zenodo.get_requested_offsets() == expected_offsets


def test_download_exceeding_free_space_is_not_started(zenodo):
    zenodo.size_overrides[FAULTY_ARCHIVE] = 10**18
    assert "but the disk has" in zenodo.run_fetch("test", status=1)
    assert zenodo.get_requested_offsets() == []


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_lock_rejects_concurrent_run_and_is_released_on_exit(zenodo, signal_number, status):
    zenodo.faults = ["stall"]
    process = zenodo.start_fetch(
        "test", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    assert zenodo.stall_event.wait(60)
    assert "another fetch-lodopab" in zenodo.run_fetch("test", status=1)
    process.send_signal(signal_number)
    process.communicate()
    assert process.returncode == status
    zenodo.run_fetch("test")
    zenodo.assert_downloaded("test")


def test_existing_archive_is_reused_and_conflicting_file_is_preserved(zenodo):
    zenodo.output_directory.mkdir()
    (zenodo.output_directory / FAULTY_ARCHIVE).write_bytes(
        zenodo.records[MAIN_RECORD_ID][FAULTY_ARCHIVE]
    )
    conflicting_path = zenodo.output_directory / "ground_truth_test_000.hdf5"
    conflicting_path.write_bytes(b"simulated")
    assert f"{conflicting_path} is not a LoDoPaB-CT file" in zenodo.run_fetch("test", status=1)
    assert conflicting_path.read_bytes() == b"simulated"

    conflicting_path.unlink()
    zenodo.run_fetch("test")
    assert zenodo.get_requested_offsets() == []
    (zenodo.output_directory / FAULTY_ARCHIVE).unlink()
    zenodo.assert_downloaded("test")


def test_unknown_split_is_rejected(zenodo):
    assert "expected one of validation" in zenodo.run_fetch("val", status=2)
    assert not zenodo.output_directory.exists()


def test_downloaded_dataset_supports_train_eval_and_challenge_submission(zenodo, program, tmp_path):
    source_directory = write_dataset(
        tmp_path / "source", train=3, validation=1, test=2, challenge=2
    )
    patient_lists = {"train": "7\n631\n7\n", "validation": "632\n", "test": "751\n692\n"}
    for split, patient_list in patient_lists.items():
        (source_directory / f"patient_ids_rand_{split}.csv").write_text(patient_list)
    zenodo.publish_dataset(source_directory)
    zenodo.output_directory = "~/lodopab"
    environment = {"HOME": str(tmp_path), "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    zenodo.environment |= environment
    program.options["env"] |= environment
    zenodo.run_fetch()
    zenodo.run_fetch("challenge")

    layers = (
        "[{type: conv, name: filter, channels: 1, kernel: 3}, {type: add, from: [input, filter]}]"
    )
    settings = {
        "model.layers": layers,
        "train": "{epochs: 2, batch_size: 4}",
        "data": "{patch: 32, patches_per_slice: 40}",
        "optimizer.adam.lr": 0.01,
        "threads": 1,
    }
    log = program("--config", "lodopab.yaml", settings=settings).stderr
    assert "the train split (3 slices)" in log
    summary = json.loads(program("eval", "--checkpoint", "runs/lodopab", "--json").stdout)
    assert (summary["part"], summary["slices"], summary["training_overlap"]) == ("test", 2, 0)
    assert summary["psnr"] > summary["input_psnr"]

    manual_text = (ROOT / "docs/inference.md").read_text()
    (command,) = re.findall(r"^denoise-train apply .*\bsubmission\b.*$", manual_text, re.MULTILINE)
    result = subprocess.run(["bash", "-c", command], check=False, **program.options)
    assert result.returncode == 0, result.stderr
    slice_counts = {path.name: count_slices(path) for path in tmp_path.glob("submission/[!.]*")}
    assert slice_counts == {"reco_000.hdf5": 2}
