"""Writes shards with the storage layout of LoDoPaB-CT's generator, create_dataset.py."""

import h5py
import numpy as np

SHARD_ROW_COUNT = 128
SLICE_SHAPES = {"ground_truth": (362, 362), "observation": (1000, 513)}
SLICE_COUNTS = {"train": 35820, "validation": 3522, "test": 3553, "challenge": 3678}
PATIENT_IDS = {"train": range(632), "validation": range(632, 692), "test": range(692, 752)}


def create_shard_dataset(file, kind, **options):
    """Create the `data` dataset in `file`, with 128 rows and h5py's automatic chunk shape."""
    shape = (SHARD_ROW_COUNT, *SLICE_SHAPES[kind])
    return file.create_dataset("data", shape, "f4", maxshape=shape, chunks=True, **options)


def write_shard(directory, kind, split, slices, shard_index=0, truncate=None, **options):
    """By default only observations are truncated; ground truth keeps its unwritten rows."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{kind}_{split}_{shard_index:03}.hdf5"
    with h5py.File(path, "w") as file:
        dataset = create_shard_dataset(file, kind, **options)
        dataset[: len(slices)] = np.asarray(slices, "f4")
        if kind == "observation" if truncate is None else truncate:
            dataset.resize(len(slices), axis=0)
    return path


def write_sparse_split(directory, split):
    """Write a split of the published size, storing one chunk of each shard's last slice."""
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(SLICE_COUNTS[split])
    kinds = ["observation"] if split == "challenge" else SLICE_SHAPES
    for shard_index, first_index in enumerate(range(0, SLICE_COUNTS[split], SHARD_ROW_COUNT)):
        slice_count = min(SHARD_ROW_COUNT, SLICE_COUNTS[split] - first_index)
        for kind in kinds:
            with h5py.File(directory / f"{kind}_{split}_{shard_index:03}.hdf5", "w") as file:
                dataset = create_shard_dataset(file, kind)
                y, x = (length // 2 - 8 for length in SLICE_SHAPES[kind])
                dataset[slice_count - 1, y : y + 4, x : x + 4] = rng.random((4, 4), "f4")
                if kind == "observation":
                    dataset.resize(slice_count, axis=0)
    if split in PATIENT_IDS:
        patient_ids = rng.permutation(np.resize(PATIENT_IDS[split], SLICE_COUNTS[split]))
        np.savetxt(directory / f"patient_ids_rand_{split}.csv", patient_ids, fmt="%d")


def link_files(source_directory, destination_directory, *patterns):
    destination_directory.mkdir(parents=True, exist_ok=True)
    for pattern in patterns:
        for path in source_directory.glob(pattern):
            (destination_directory / path.name).symlink_to(path)
    return destination_directory


def count_slices(path):
    with h5py.File(path) as file:
        return len(file["data"])
