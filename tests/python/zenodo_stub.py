"""A loopback HTTP server with Zenodo's API and fault injection, for scripts/fetch-lodopab."""

import hashlib
import io
import json
import os
import random
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler

from conftest import ROOT

MAIN_RECORD_ID, CHALLENGE_RECORD_ID = "3384092", "3874937"
FAULTY_ARCHIVE = "observation_test.zip"
TRUNCATED_BODY_BYTES = 30_000


class RequestHandler(BaseHTTPRequestHandler):
    """Serves the ZenodoStub in `self.server.zenodo`."""

    def do_GET(self):
        zenodo = self.server.zenodo
        *_, parent_name, name = self.path.replace("/files", "").split("/")
        if parent_name == "records":
            return self.send_body(200, json.dumps({"files": zenodo.list_files(name)}).encode())
        byte_offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
        zenodo.requests.append((name, byte_offset))
        fault = zenodo.faults.pop(0) if name == FAULTY_ARCHIVE and zenodo.faults else None
        if isinstance(fault, int):
            return self.send_body(fault, b"<html>")
        if fault == "ignore range":
            byte_offset = 0
        body = zenodo.records[parent_name][name][byte_offset:]
        if fault == "corrupt":
            body = body[::-1]
        sent_bytes = TRUNCATED_BODY_BYTES if fault in ("truncate", "stall") else None
        self.send_body(206 if byte_offset else 200, body, sent_bytes)
        if fault == "stall":
            zenodo.stall_event.set()
            self.rfile.read()  # blocks until the client disconnects

    def send_body(self, status, body, sent_bytes=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:sent_bytes])

    def log_message(self, *_):
        pass


class ZenodoStub:
    """Two records of small files, and the command that downloads them to `output_directory`.

    Each request for FAULTY_ARCHIVE consumes one entry of `faults`: an HTTP status, "truncate",
    "stall", "corrupt" or "ignore range".
    """

    def __init__(self, port, output_directory):
        self.server_url = f"http://127.0.0.1:{port}"
        self.output_directory = output_directory
        self.environment = os.environ | {"no_proxy": "127.0.0.1"}
        self.faults, self.requests, self.size_overrides = [], [], {}
        self.stall_event = threading.Event()
        self.records = {MAIN_RECORD_ID: {}, CHALLENGE_RECORD_ID: {}}
        self.expected_files = {}
        for split in ("train", "validation", "test"):
            self.add_archive(MAIN_RECORD_ID, "observation", split)
            self.add_archive(MAIN_RECORD_ID, "ground_truth", split)
            name = f"patient_ids_rand_{split}.csv"
            self.expected_files[name] = f"{len(split)}\n".encode()
            self.records[MAIN_RECORD_ID][name] = self.expected_files[name]
        self.add_archive(CHALLENGE_RECORD_ID, "observation", "challenge")

    def add_archive(self, record_id, kind, split):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name in (f"{kind}_{split}_{shard_index:03d}.hdf5" for shard_index in range(2)):
                self.expected_files[name] = random.Random(name).randbytes(50_000) + bytes(150_000)
                archive.writestr(name, self.expected_files[name])
        self.records[record_id][f"{kind}_{split}.zip"] = buffer.getvalue()

    def publish_dataset(self, directory):
        """Replace the content of every archive and patient list with the files in `directory`."""
        for files in self.records.values():
            for name in files:
                if name.endswith(".csv"):
                    files[name] = (directory / name).read_bytes()
                    continue
                with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                    for path in directory.glob(name.replace(".zip", "_*.hdf5")):
                        archive.write(path, path.name)
                files[name] = buffer.getvalue()

    def list_files(self, record_id):
        return [
            {
                "key": name,
                "size": self.size_overrides.get(name, len(content)),
                "checksum": f"md5:{hashlib.md5(content).hexdigest()}",
            }
            for name, content in self.records[record_id].items()
        ]

    def start_fetch(self, *args, **options):
        command = [sys.executable, ROOT / "scripts/fetch-lodopab", self.output_directory]
        command += ["--server", self.server_url, *args]
        return subprocess.Popen(
            command, env=self.environment, stderr=subprocess.PIPE, text=True, **options
        )

    def run_fetch(self, *args, status=0, **options):
        """Assert the exit status and return stderr."""
        process = self.start_fetch(*args, **options)
        stderr = process.communicate()[1]
        assert (process.returncode, "Traceback" in stderr) == (status, False), stderr
        return stderr

    def get_requested_offsets(self):
        """Return the start of the byte range of each request for FAULTY_ARCHIVE."""
        return [byte_offset for name, byte_offset in self.requests if name == FAULTY_ARCHIVE]

    def read_output_files(self):
        return {path.name: path.read_bytes() for path in self.output_directory.glob("[!.]*")}

    def assert_downloaded(self, *splits):
        """Assert that the output is exactly `splits`, and that no partial download remains."""
        assert self.read_output_files() == {
            name: content
            for name, content in self.expected_files.items()
            if any(f"_{split}" in name for split in splits)
        }
        assert sum(path.stat().st_size for path in self.output_directory.glob(".fetch/*")) < 1000
