"""The inputs and commands of fixtures/release-0.2.0.tar.xz; see fixtures/README.md.

Inputs use only integer arithmetic and correctly rounded floating-point operations, so their values
are the same on every machine. Changing any of them invalidates the archive.
"""

import os

import numpy as np
from ct_files import write_filter_model
from lodopab_files import write_shard

CONFIG = """
data: {patch: 16, cache: "off"}
model:
  layers:
    - {type: conv, name: first, channels: 4, kernel: 3}
    - {type: batch_norm, name: norm}
    - {type: relu}
    - {type: conv, name: last, channels: 1, kernel: 3}
    - {type: add, from: [input, last]}
train: {epochs: 2, batch_size: 4}
optimizer: {switch_at: 0.7, adam: {lr: 1.0e-2}, sgd: {lr: 1.0e-2}}
device: cpu
precision: fp32
threads: 1
"""
PAIR_SETTINGS = {"data.inputs": "noisy.npy", "data.targets": "clean.npy"}
RUN_SETTINGS = {
    "lodopab": {"data.path": "set", "data.patches_per_slice": 8},
    "lodopab-split": {"data.path": "one-part", "data.patches_per_slice": 8},
    "padded-ground-truth": {"data.path": "padded"},
    "split-by-slice": PAIR_SETTINGS,
    "split-by-patient": PAIR_SETTINGS | {"data.patients": "patients.csv"},
}
CACHED_RUN_SETTINGS = {
    "data.path": "cached",
    "data.cache": "cache",
    "train.epochs": 1,
    "output": "cached-run",
}
MODEL_ARGUMENTS = ("--config", "model/filter.yaml")
OUTPUT_COMMANDS = {
    "apply-sinograms": ("apply", *MODEL_ARGUMENTS, "set"),
    "apply-flips": ("apply", *MODEL_ARGUMENTS, "--set=inference.flips=true", "one-part"),
    "apply-checkpoint": ("apply", "--checkpoint=runs/lodopab/checkpoints/epoch-0002", "set"),
    "apply-array.npy": ("apply", *MODEL_ARGUMENTS, "noisy.npy"),
    "apply-png": ("apply", *MODEL_ARGUMENTS, "png"),
    "reconstruct": ("reconstruct", "set"),
    "reconstruct-odl": ("reconstruct", "--set=fbp={ramp: odl, window: none, cutoff: 0.5}", "set"),
    "simulate": ("simulate", "--photons=1000", "one-part"),
}


def generate_noise(shape, seed):
    """Return uniform noise in [-0.5, 0.5), computed with an integer hash."""
    state = np.arange(np.prod(shape), dtype="u8") + np.uint64(seed << 32)
    for _ in range(3):
        state = (state ^ (state >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return ((state >> np.uint64(48)) / 65536 - 0.5).reshape(shape)


def generate_disk(seed):
    """Return the ground truth and the noisy sinogram of a centered disk."""
    radius, value = 0.06 + seed / 256, 0.25
    centers = (np.arange(362) - 180.5) * (0.26 / 362)
    offsets = (np.arange(513) - 256) * (0.26 * np.sqrt(2) / 513)
    squared_centers = centers * centers
    image = value * (squared_centers[:, None] + squared_centers < radius * radius)
    projection = 2 * value * np.sqrt(np.maximum(radius * radius - offsets * offsets, 0))
    target = image + generate_noise(image.shape, seed) / 256 + 1 / 512
    sinogram = projection + generate_noise((1000, 513), seed) / 256
    return target, sinogram


def write_split(directory, split, seeds):
    targets, sinograms = zip(*map(generate_disk, seeds), strict=True)
    write_shard(directory, "ground_truth", split, targets, truncate=True)
    write_shard(directory, "observation", split, sinograms)


def write_inputs(directory):
    """Write all inputs except png/, which is archived because its file size depends on zlib."""
    (directory / "golden.yaml").write_text(CONFIG)
    write_filter_model(directory / "model", ((0, 0.125, 0), (0.125, 0.5, 0.125), (0, 0.125, 0)))
    write_split(directory / "set", "train", (0, 1))
    write_split(directory / "set", "validation", (2,))
    write_split(directory / "one-part", "test", (3, 4, 5))
    (directory / "one-part/patient_ids_rand_test.csv").write_text("700\n693\n700\n")

    targets = [generate_disk(seed)[0] for seed in range(4)]
    write_shard(directory / "padded", "ground_truth", "train", targets[:3])
    write_shard(directory / "padded", "ground_truth", "validation", targets[3:], truncate=True)

    # The reconstruction of a zero sinogram is exact, and its cache file compresses well.
    write_split(directory / "cached", "train", (0,))
    write_split(directory / "cached", "validation", (1,))
    write_shard(directory / "cached", "ground_truth", "train", targets[3:], 1, truncate=True)
    write_shard(directory / "cached", "observation", "train", np.zeros((1, 1000, 513)), 1)

    # A long, ordered volume: a blob whose position changes linearly with z.
    z, y, x = np.ogrid[:120, :24, :24]
    clean = np.maximum(0, 1 - (np.abs(y - 12) + np.abs(x - 6 - z / 8)) / 16) / 2 + 0.25
    np.save(directory / "clean.npy", clean.astype("f4"))
    np.save(directory / "noisy.npy", (clean + generate_noise(clean.shape, 9) / 8).astype("f4"))
    patient_ids = np.repeat([40, 7, 1003, 12, 3, 95], 20)
    (directory / "patients.csv").write_text("".join(f"{patient}\n" for patient in patient_ids))

    # Cache keys and provenance include each file's size and modification time.
    for path in directory.glob("*/*.hdf5"):
        assert path.stat().st_size <= 32 << 20
        os.truncate(path, 32 << 20)  # the metadata's size depends on the version of HDF5
    for pattern in ("*/*.hdf5", "*.npy", "png/*"):
        for path in directory.glob(pattern):
            os.utime(path, (1_700_000_000, 1_700_000_000))
