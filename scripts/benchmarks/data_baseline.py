#!/usr/bin/env python3
"""Measures the baselines of the data pipeline: ODL with ASTRA, h5py and scikit-image.

    data_baseline.py DIRECTORY

Writes one random LoDoPaB-CT shard into DIRECTORY unless it exists. Prints seconds per slice with
the JSON keys of `denoise-train bench-data DIRECTORY --json`.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import odl
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

SLICE_COUNT = 128
SLICE_SHAPES = {"observation": (1000, 513), "ground_truth": (362, 362)}


def open_shard(directory: Path, file_prefix: str) -> h5py.Dataset:
    shard_path = directory / f"{file_prefix}_train_000.hdf5"
    if not shard_path.exists():
        values = np.random.default_rng(0).random(
            (SLICE_COUNT, *SLICE_SHAPES[file_prefix]), dtype="f4"
        )
        with h5py.File(shard_path, "w") as file:
            file.create_dataset("data", data=values, chunks=True)  # as in the published shards
    return h5py.File(shard_path)["data"]


def measure_median_seconds(call_count: int, function: Callable[[int], object]) -> float:
    function(0)  # warm-up
    timings = []
    for call_index in range(call_count):
        start_time = time.perf_counter()
        function(call_index)
        timings.append(time.perf_counter() - start_time)
    return statistics.median(timings)


def main(directory: Path) -> None:
    sinograms, targets = (open_shard(directory, file_prefix) for file_prefix in SLICE_SHAPES)
    slice_indices = np.random.default_rng(0).permutation(SLICE_COUNT)
    image_space = odl.uniform_discr(
        [-0.13] * 2, [0.13] * 2, SLICE_SHAPES["ground_truth"], dtype="float32"
    )
    geometry = odl.tomo.parallel_beam_geometry(image_space, num_angles=1000, det_shape=(513,))
    ray_transform = odl.tomo.RayTransform(image_space, geometry, impl="astra_cpu")
    fbp_operator = odl.tomo.fbp_op(ray_transform, filter_type="Hann")
    sinogram, target, image = sinograms[0], targets[0], targets[1]

    def read_pair(call_index: int) -> object:
        return sinograms[slice_indices[call_index]], targets[slice_indices[call_index]]

    def compute_metrics(_: int) -> None:
        data_range = np.ptp(target)
        peak_signal_noise_ratio(target, image, data_range=data_range)
        structural_similarity(target, image, data_range=data_range)

    timings = {
        "fbp": measure_median_seconds(3, lambda _: fbp_operator(sinogram)),
        "read": measure_median_seconds(SLICE_COUNT, read_pair),
        "metrics": measure_median_seconds(32, compute_metrics),
    }
    print(json.dumps(timings))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
