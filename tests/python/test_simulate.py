"""Tests of `simulate`: noise statistics, split and patient assignment, units and resumption."""

import os
import shutil

import numpy as np
import pytest
from ct_files import MU_MAX, generate_random_hu, normalize_hu, read_hdf5_slices, write_ct_dicom
from lodopab_files import count_slices
from pydicom.uid import SecondaryCaptureImageStorage
from skimage.io import imsave


def read_photon_counts(path, incident_photon_count):
    return incident_photon_count * np.exp(-MU_MAX * read_hdf5_slices(path).astype("f8"))


def write_volumes(directory, relative_paths):
    for seed, relative_path in enumerate(relative_paths):
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, normalize_hu(generate_random_hu(362, 362, seed)).astype("f4"))


def write_single_slice_series(directory, seed=0, **attributes):
    write_ct_dicom(directory / "1.dcm", generate_random_hu(362, 362, seed), **attributes)


def count_split_slices(directory):
    paths = directory.glob("ground_truth_*")
    return {path.stem.split("_")[2]: count_slices(path) for path in paths}


def read_patient_list(directory, split):
    return (directory / f"patient_ids_rand_{split}.csv").read_text()


def test_published_and_simulated_noise_have_unit_chi_square(program, test_data, tmp_path):
    published_directory = test_data / "lodopab-slice"
    ground_truth_path = published_directory / "ground_truth_test_000.hdf5"
    program("simulate", published_directory, "noiseless", "--photons", "1e12")
    program("simulate", ground_truth_path, "noisy", "--photons", "4096")
    expected = read_photon_counts(tmp_path / "noiseless/observation_test_000.hdf5", 4096)
    for directory in (published_directory, tmp_path / "noisy"):
        actual = read_photon_counts(directory / "observation_test_000.hdf5", 4096)
        assert np.mean((actual - expected) ** 2 / expected) == pytest.approx(1, abs=0.01)


def test_converts_dicom_series_to_splits_with_patient_lists(program, tmp_path):
    hu_slices = [generate_random_hu(370, 380, seed) for seed in range(4)]
    write_ct_dicom(tmp_path / "input/train/anna/1.dcm", hu_slices[1], z=5)
    write_ct_dicom(tmp_path / "input/train/anna/2.dcm", hu_slices[0], "u2", intercept=-1024, z=-5)
    write_ct_dicom(tmp_path / "input/train/ben/1.dcm", hu_slices[2], PatientID="ben")
    write_ct_dicom(tmp_path / "input/validation/1.dcm", hu_slices[3], PatientID="cleo")
    program("simulate", "input", "output")
    output_directory = tmp_path / "output"
    expected = [normalize_hu(hu[4:-4, 9:-9].T) for hu in hu_slices]
    for split, expected_slices in (("train", expected[:3]), ("validation", expected[3:])):
        actual_slices = read_hdf5_slices(output_directory / f"ground_truth_{split}_000.hdf5")
        assert np.allclose(actual_slices, expected_slices, atol=1e-7)
    observations = read_hdf5_slices(output_directory / "observation_train_000.hdf5")
    assert observations.shape == (3, 1000, 513)
    assert read_patient_list(output_directory, "train") == "0\n0\n1\n"
    assert read_patient_list(output_directory, "validation") == "2\n"

    program("simulate", "output", "resimulated", "--photons", "1000")
    assert read_patient_list(tmp_path / "resimulated", "train") == "0\n0\n1\n"


def test_resumes_with_identical_noise(program, tiny_dataset, tmp_path):
    program("simulate", tiny_dataset, "output")
    paths = sorted((tmp_path / "output").iterdir())
    interrupted_path, complete_path = paths[-2:]
    complete_inode = complete_path.stat().st_ino
    expected = read_hdf5_slices(interrupted_path)
    interrupted_path.rename(interrupted_path.with_name(f".{interrupted_path.name}.0123.partial"))
    program("simulate", tiny_dataset, "output", settings={"threads": 1})
    assert sorted((tmp_path / "output").iterdir()) == paths
    assert complete_path.stat().st_ino == complete_inode
    assert np.array_equal(read_hdf5_slices(interrupted_path), expected)
    result = program("simulate", tiny_dataset, "output", "--photons", "100", status=2)
    assert "another directory" in result.stderr


def test_rejects_invalid_arguments(program, tiny_dataset, tmp_path):
    write_ct_dicom(tmp_path / "small.dcm", generate_random_hu())
    assert "small.dcm" in program("simulate", "small.dcm", "output", status=2).stderr
    sinogram_path = tiny_dataset / "observation_train_000.hdf5"
    assert "sinograms" in program("simulate", sinogram_path, "output", status=2).stderr
    result = program("simulate", tiny_dataset, "output", "--photons", "0", status=2)
    assert "--photons" in result.stderr
    assert not (tmp_path / "output").exists()
    shutil.copy(tiny_dataset / "ground_truth_train_000.hdf5", tmp_path)
    program("simulate", "ground_truth_train_000.hdf5", ".", status=2)


@pytest.mark.parametrize(
    ("split", "names"),
    [
        ("test", ["Test/a", "TESTING/a", "test_set/a", "imagesTs/a", "LIDC-TestData/a", "test"]),
        ("test", ["held-out/a", "testset/a", "testA/a", "train_test/test/a"]),
        ("validation", ["val/a", "Valid/a", "val2017/a", "Validation Data/a", "dev/a", "val_1"]),
        ("train", ["Training/a", "train/anna/Test bolus/a", "Mayo_test_2020/train/a"]),
        ("train", ["valve/a", "latest/a", "breath_hold/a", "anna/test_bolus"]),
    ],
)
def test_infers_split_from_path(program, tmp_path, split, names):
    write_volumes(tmp_path / "input", [f"{name}.npy" for name in names])
    program("simulate", "input", "output")
    assert count_split_slices(tmp_path / "output") == {split: len(names)}


def test_subdirectory_name_has_precedence_over_part_option(program, tmp_path):
    write_volumes(tmp_path / "Test", ["a.npy", "val/b.npy"])
    program("simulate", "Test/", "inferred")
    assert count_split_slices(tmp_path / "inferred") == {"test": 1, "validation": 1}
    write_volumes(tmp_path / "input", ["val_test/a.npy", "val/b.npy"])
    result = program("simulate", "input", "output", status=2)
    assert "`val_test` refers to 2 splits" in result.stderr
    program("simulate", "input", "output", "--part=test")
    assert count_split_slices(tmp_path / "output") == {"test": 1, "validation": 1}


@pytest.mark.parametrize(
    "patient_ids",
    [
        {"train/a": "anna", "train/b": "ben", "Test/c": "anna"},
        {"train/anna": "anna", "val/anna": "anna"},
        {"train/L067": "Anonymous", "train/L096": "Anonymous", "val/L067": "Anonymous"},
    ],
)
def test_rejects_patient_in_two_splits(program, tmp_path, patient_ids):
    for seed, (name, patient_id) in enumerate(patient_ids.items()):
        write_single_slice_series(tmp_path / "input" / name, seed, PatientID=patient_id)
    assert "its patient also has slices" in program("simulate", "input", "output", status=2).stderr
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize("patient_id", ["Anonymous", ""])
def test_identifies_anonymized_patients_by_directory(program, tmp_path, patient_id):
    for seed, name in enumerate(["train/001/a", "train/001/b", "train/002/a", "val/003/a"]):
        write_single_slice_series(tmp_path / "input" / name, seed, PatientID=patient_id)
    program("simulate", "input", "output")
    assert read_patient_list(tmp_path / "output", "train") == "0\n0\n1\n"
    assert read_patient_list(tmp_path / "output", "validation") == "2\n"


def test_accepts_placeholder_patient_id_in_two_splits(program, tmp_path):
    for seed, name in enumerate(["train", "val"]):
        write_single_slice_series(tmp_path / "input" / name, seed, PatientID="Anonymous")
    program("simulate", "input", "output")
    assert count_split_slices(tmp_path / "output") == {"train": 1, "validation": 1}


def test_skips_dose_screen(program, tmp_path):
    write_single_slice_series(tmp_path / "input/scan")
    dose_screen_attributes = {
        "SOPClassUID": SecondaryCaptureImageStorage,
        "ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"],
        "SeriesDescription": "Dose Report",
        "ImagePositionPatient": None,
        "ImageOrientationPatient": None,
    }
    write_single_slice_series(tmp_path / "input/dose", 1, **dose_screen_attributes)
    program("simulate", "input", "output")
    assert count_split_slices(tmp_path / "output") == {"train": 1}


@pytest.mark.parametrize(
    ("file_name", "convert_hu", "value_range", "message"),
    [
        ("per-mm.npy", lambda hu: (hu + 1000) * 2e-5, "0..0.0814", "no pixel exceeds -850 HU"),
        ("offset.png", lambda hu: (hu + 1024).astype("u2"), "23..4095", "no pixel exceeds -850 HU"),
        ("density.npy", lambda hu: (hu + 1000) / 1000, "0..4.071", "outside [-0.25, 1.25]"),
    ],
)
def test_other_units_require_explicit_value_range(
    program, tmp_path, file_name, convert_hu, value_range, message
):
    hu = generate_random_hu(362, 362).clip(max=700)
    save_image = imsave if file_name.endswith(".png") else np.save
    save_image(tmp_path / file_name, convert_hu(hu))
    assert message in program("simulate", file_name, "output", status=2).stderr
    program("simulate", file_name, "output", settings={"data.values": value_range})
    (ground_truth,) = read_hdf5_slices(tmp_path / "output/ground_truth_train_000.hdf5")
    assert np.allclose(ground_truth, normalize_hu(hu), atol=5e-4)


@pytest.mark.parametrize(
    ("offset_hu", "window_width", "value_range"), [(1024, 1, "hu"), (160, 400, "auto")]
)
def test_rejects_offset_or_windowed_tissue(program, tmp_path, offset_hu, window_width, value_range):
    hu = np.pad(40 + generate_random_hu(262, 262) / 50, 50, constant_values=-1000)
    np.save(tmp_path / "input.npy", ((hu + offset_hu) / window_width).clip(0))
    settings = {"data.values": value_range}
    result = program("simulate", "input.npy", "output", settings=settings, status=2)
    assert "density of bone" in result.stderr


def test_accepts_air_slice_in_volume_with_tissue(program, tmp_path):
    write_volumes(tmp_path / "input", ["2.npy"])
    np.save(tmp_path / "input/1.npy", normalize_hu(generate_random_hu(362, 362) / 100 - 990))
    program("simulate", "input", "output")
    assert count_split_slices(tmp_path / "output") == {"train": 2}


def test_matches_complete_output_by_input_content(program, tmp_path):
    write_volumes(tmp_path, ["first/scan.npy", "second/scan.npy"])
    for name in ("first", "second"):
        os.utime(tmp_path / name / "scan.npy", (1e9, 1e9))
    program("simulate", "first", "output")
    program("simulate", "second", "output", status=2)
    shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copy)
    assert "1 of 1 slices" in program("simulate", "copy", "output").stderr
