"""`data.adjacent_slice_count` in training, `eval` and `apply`."""

import json

import h5py
import nibabel
import numpy as np
import pytest
from array_runs import ZERO_LEARNING_RATE, generate_pairs
from channel_files import generate_volume, mix_channels, stack_neighbors, write_mixing_model
from ct_files import decode_hu, write_ct_dicom
from pydicom import dcmread
from runs import assert_same_training, get_checkpoint_path, read_metrics
from skimage.metrics import peak_signal_noise_ratio

MATRIX = [[0.5, 0.3, 0.2]]  # asymmetric, so it reveals the order of the neighbors
PAIR_SETTINGS = {"data.inputs": "low.npy", "data.targets": "full.npy", "output": "run"}


def compute_expected(*volumes):
    return np.concatenate([mix_channels(MATRIX, stack_neighbors(v))[:, 0] for v in volumes])


def compute_mean_psnr(outputs, targets):
    pairs = zip(targets.astype("f8"), outputs, strict=True)
    return np.mean([peak_signal_noise_ratio(t, o, data_range=np.ptp(t)) for t, o in pairs])


def save_pairs(directory, inputs, targets):
    np.save(directory / "low.npy", inputs)
    np.save(directory / "full.npy", targets)


@pytest.fixture
def model(tmp_path):
    return write_mixing_model(tmp_path, MATRIX, adjacent_slice_count=1)


def test_neighbors_stay_within_each_split(program, model, tmp_path, run_directory):
    inputs, targets = generate_volume(10)
    save_pairs(tmp_path, inputs, targets)
    settings = PAIR_SETTINGS | ZERO_LEARNING_RATE | {"train.epochs": 1, "train.batch_size": 3}
    program(*model, settings=settings)
    (record,) = read_metrics(run_directory)
    expected_loss = np.mean((compute_expected(inputs[:8]) - targets[:8]) ** 2)
    assert record["train_loss"] == pytest.approx(expected_loss, rel=1e-5)
    expected_psnr = compute_mean_psnr(compute_expected(inputs[8:]), targets[8:])
    assert record["val_psnr"] == pytest.approx(expected_psnr, abs=1e-3)
    assert record["input_psnr"] == pytest.approx(compute_mean_psnr(inputs[8:], targets[8:]))
    summary = json.loads(program("eval", "--checkpoint=run", "--json").stdout)
    assert summary["psnr"] == pytest.approx(expected_psnr, abs=1e-3)


def test_patient_list_separates_volumes_of_one_array(program, model, tmp_path, run_directory):
    volumes, targets = zip(*(generate_volume(4, seed) for seed in range(3)), strict=True)
    save_pairs(tmp_path, np.concatenate(volumes), np.concatenate(targets))
    for name, array in zip(("val-low", "val-full"), generate_volume(3, seed=9), strict=True):
        np.save(tmp_path / name, array)
    (tmp_path / "patients.txt").write_text("".join(f"{name}\n" * 4 for name in "abc"))
    settings = PAIR_SETTINGS | ZERO_LEARNING_RATE | {"train.epochs": 1}
    settings["data"] = (
        "{patients: patients.txt, validation_inputs: val-low.npy, validation_targets: val-full.npy}"
    )
    program(*model, settings=settings)
    expected = compute_expected(*volumes)
    expected_loss = np.mean((expected - np.concatenate(targets)) ** 2)
    assert read_metrics(run_directory)[0]["train_loss"] == pytest.approx(expected_loss, rel=1e-5)
    program("apply", "--checkpoint", get_checkpoint_path(run_directory), "low.npy", "out.npy")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-6)


def test_apply_separates_files_and_datasets(program, model, tmp_path):
    volumes = [generate_volume(3 + seed, seed)[0] for seed in range(2)]
    (tmp_path / "in").mkdir()
    with h5py.File(tmp_path / "in/all.h5", "w") as file:
        for index, volume in enumerate(volumes):
            file[f"scan_{index}"] = volume
            np.save(tmp_path / f"in/scan_{index}.npy", volume)
    program("apply", *model, "in", "out", settings={"inference.flips": "true"})
    with h5py.File(tmp_path / "out/all.h5") as file:
        for index, volume in enumerate(volumes):
            for actual in (file[f"scan_{index}"], np.load(tmp_path / f"out/scan_{index}.npy")):
                np.testing.assert_allclose(actual, compute_expected(volume), atol=1e-6)


def test_apply_separates_volumes_of_nifti_file(program, model, tmp_path):
    volumes = np.split(generate_volume(6)[0], 3)  # two slices each, so no position gap is unusual
    nibabel.save(nibabel.Nifti1Image(np.stack(volumes).T, np.eye(4)), tmp_path / "in.nii")
    program("apply", *model, "in.nii", "out.nii")
    actual = np.concatenate(nibabel.load(tmp_path / "out.nii").get_fdata().T)
    np.testing.assert_allclose(actual, compute_expected(*volumes), atol=1e-6)


def test_numbered_images_form_series_and_neighbors_are_in_provenance(program, model, tmp_path):
    volume = generate_volume(7)[0]
    names = ["L1_8", "L1_9", "L1_10", "L1_12", "L1_13", "L2_14", "L2_15"]
    (tmp_path / "in").mkdir()
    for name, image in zip(names, volume, strict=True):
        np.save(tmp_path / f"in/{name}.npy", image)
    program("apply", *model, "in", "out")
    (tmp_path / "out/L1_9.npy").unlink()
    program("apply", *model, "in", "out")  # reads the neighbors of complete outputs too
    actual = [np.load(tmp_path / f"out/{name}.npy") for name in names]
    np.testing.assert_allclose(actual, compute_expected(*np.split(volume, [3, 5])), atol=1e-6)

    np.save(tmp_path / "in/L1_9.npy", volume[0])
    (tmp_path / "out/L1_9.npy").unlink()
    program("apply", *model, "in", "out", status=2)  # L1_8 and L1_10 are stale


def test_dicom_neighbors_follow_positions(program, model, tmp_path):
    volume = np.rint(1000 * generate_volume(6)[0] - 500)
    names, positions = "cafbed", [0, 2, 4, 6, 12, 14]
    for name, z, image in zip(names, positions, volume, strict=True):
        write_ct_dicom(tmp_path / f"in/{name}.dcm", image, z=z)
    program("apply", *model, "in", "out")
    actual = [decode_hu(dcmread(tmp_path / f"out/{name}.dcm")) for name in names]
    np.testing.assert_allclose(actual, compute_expected(volume[:4], volume[4:]), atol=0.51)

    write_ct_dicom(tmp_path / "in/g.dcm", volume[0], z=0, AcquisitionNumber=2)
    assert "the same position" in program("apply", *model, "in", "out2", status=2).stderr


def test_unknown_adjacency_is_rejected(program, model, tmp_path, tiny_dataset):
    expected_text = "`data.adjacent_slice_count` is 1, expected 0"
    assert expected_text in program(*model, settings={"data.path": tiny_dataset}, status=2).stderr
    assert expected_text in program("apply", *model, tiny_dataset, "out", status=2).stderr

    save_pairs(tmp_path, *generate_pairs())
    assert "are unrelated" in program(*model, settings=PAIR_SETTINGS, status=2).stderr
    assert "are unrelated" in program("apply", *model, "low.npy", "out.npy", status=2).stderr

    for directory_name, volume in zip(("low", "full"), generate_volume(3), strict=True):
        (tmp_path / directory_name).mkdir()
        for name, image in zip("abc", volume, strict=True):
            np.save(tmp_path / directory_name / name, image)
    settings = {"data.inputs": "low", "data.targets": "full"}
    assert "has a known neighbor" in program(*model, settings=settings, status=2).stderr


def test_preset_trains_and_resumes_with_only_this_key(program, tmp_path, run_directory):
    save_pairs(tmp_path, *generate_volume(10))
    settings = PAIR_SETTINGS | {
        "data": "{adjacent_slice_count: 2, patch: 16, patches_per_slice: 6, stage: staged}",
        "model.name": "dilated-small",
        "train": "{epochs: 3, batch_size: 4}",
        "checkpoint.keep": "all",
        "device": "cpu",
    }
    program("--config=quick.yaml", settings=settings)
    record = read_metrics(run_directory)[-1]
    assert record["val_psnr"] > record["input_psnr"] + 3

    branch_settings = settings | {"output": "branch"}
    parent_path = run_directory / "checkpoints/epoch-0001"
    program("--config=quick.yaml", "--resume", parent_path, settings=branch_settings)
    assert_same_training(tmp_path / "branch", run_directory)
    assert "name: dilated-small" in (tmp_path / "branch/config.yaml").read_text()

    settings["data.adjacent_slice_count"] = 1
    assert (
        "was 2 and is now 1" in program("--config=quick.yaml", settings=settings, status=2).stderr
    )
