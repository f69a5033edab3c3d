"""Fast training runs on small NumPy pairs, and their conversion to checkpoint format 1."""

import json

import numpy as np
from runs import CONFIG, get_checkpoint_path, read_manifest, read_metrics

ZERO_LEARNING_RATE = {"optimizer": "{adam: {lr: 0}, sgd: {lr: 0}}"}


def generate_pairs(noise_stddev=0.02, seed=0, slice_count=10, image_size=32):
    """Return noisy and clean slices of random disks, with values from 0 to 1."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:image_size, :image_size] / image_size
    clean = np.full((slice_count, image_size, image_size), 0.2, "f4")
    for image in clean:
        for center_x, center_y, radius in rng.uniform((0.2, 0.2, 0.1), (0.8, 0.8, 0.3), (3, 3)):
            image += 0.15 * (np.hypot(x - center_x, y - center_y) < radius)
    return (clean + rng.normal(0, noise_stddev, clean.shape)).astype("f4"), clean


def write_array_run(directory, inputs, targets):
    """Write the pairs and a config, and return the arguments that train with `output=run`."""
    directory.mkdir(exist_ok=True)
    np.save(directory / "inputs.npy", inputs)
    np.save(directory / "targets.npy", targets)
    config_path = directory / "arrays.yaml"
    config_path.write_text(f"{CONFIG}data.inputs: inputs.npy\ndata.targets: targets.npy\n")
    return ("--config", config_path, "--set=output=run")


def rewrite_manifest(directory, manifest):
    """Replace checkpoint.json, and update its FNV-1a hash in checksums.txt."""
    manifest_bytes = json.dumps(manifest).encode()
    (directory / "checkpoint.json").write_bytes(manifest_bytes)
    digest = 0xCBF29CE484222325
    for byte in manifest_bytes:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    lines = (directory / "checksums.txt").read_text().splitlines(keepends=True)
    (directory / "checksums.txt").write_text(
        "".join([f"{digest:016x}  checkpoint.json\n", *lines[1:]])
    )


def convert_to_format_1(run_directory):
    """Rewrite a run directory as version 0.2.0 stored it, apart from `selection_version`."""
    history = read_metrics(run_directory)
    for directory in (run_directory / "checkpoints").glob("epoch-*"):
        manifest = read_manifest(directory)
        for key in ("initial", "best", "domain"):
            del manifest[key]
        del manifest["schedule"]["untrained_statistics"]
        epoch_count = manifest["position"]["epochs"]
        rewrite_manifest(directory, manifest | {"format": 1, "history": history[:epoch_count]})
    for name in ("best.json", "checkpoints/history.jsonl"):
        (run_directory / name).unlink()


def get_weights_path(run_directory):
    return get_checkpoint_path(run_directory) / "model.safetensors"
