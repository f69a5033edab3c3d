"""Pairing, pair checks and splits, mostly through `init`, which opens the data as training does."""

import shutil

import h5py
import numpy as np
import pytest
import runs
import skimage.data
from conftest import write_dataset
from ct_files import write_ct_dicom
from PIL import Image
from scipy.ndimage import gaussian_filter, shift


def generate_volumes(slice_count=8, seed=0):
    """Noisy and clean slices of a body with three random disks, in HU."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:48, :48]
    clean = np.tile(np.where(np.hypot(y - 24, x - 24) < 21, 40.0, -1000), (slice_count, 1, 1))
    for image in clean:
        for hu in (-850, 250, 800):
            image[np.hypot(y - rng.uniform(14, 34), x - rng.uniform(14, 34)) < 6] = hu
    return np.rint(clean + rng.normal(0, 40, clean.shape)).clip(-1024), clean


def replace_elements(array, index, value):
    result = array.copy()
    result[index] = value
    return result


NOISY_HU, CLEAN_HU = generate_volumes(20)
NOISY, CLEAN = (NOISY_HU + 1024) / 4096, (CLEAN_HU + 1024) / 4096
VALIDATION_SETTINGS = {
    "data.validation_inputs": "val_low.npy",
    "data.validation_targets": "val_full.npy",
}


@pytest.fixture
def save_arrays(tmp_path):
    def save_files(**arrays):
        for name, array in arrays.items():
            np.save(tmp_path / f"{name}.npy", array)

    return save_files


@pytest.fixture
def run_init(program, tmp_path):
    """A function that runs `init` and returns its log."""

    def run_program(inputs="low.npy", targets="full.npy", settings=None, status=0):
        (tmp_path / "denoise.yaml").unlink(missing_ok=True)
        return program("init", inputs, targets, settings=settings, status=status).stderr

    return run_program


INVALID_PAIRS = {
    "shifted": (NOISY, np.roll(CLEAN, 2, 2), "by 2 pixels (shift x=2, y=0)"),
    "swapped": (CLEAN, NOISY, "targets are noisier than the inputs"),
    "copied": (NOISY, NOISY.astype("f2"), "targets are identical to the inputs"),
    "offset": (NOISY_HU + 1024, CLEAN_HU, "different intensity scales"),
    "scaled": (NOISY, 2 * CLEAN, "different intensity scales"),
    "constant_targets": (NOISY, replace_elements(CLEAN, slice(5, 10), 0), "full.npy is constant"),
    "hot_pixel": (replace_elements(NOISY, (2, 5, 7), 65535), CLEAN, "slice 2 of"),
    "saturated_pixel": (
        replace_elements(NOISY_HU + 1024, (2, 5, 7), 65535).astype("u2"),
        (CLEAN_HU + 1024).astype("u2"),
        "low.npy has an outlier (hot pixel) at x=7, y=5",
    ),
}


@pytest.mark.parametrize("case_name", INVALID_PAIRS)
def test_invalid_pairs_are_rejected_unless_checks_are_off(run_init, save_arrays, case_name):
    inputs, targets, expected_message = INVALID_PAIRS[case_name]
    save_arrays(low=inputs, full=targets)
    settings = {"data.values": "hu" if case_name == "offset" else "auto"}
    assert expected_message in run_init(settings=settings, status=2)
    run_init(settings=settings | {"data.check_pairs": "false"})


def test_training_rejects_invalid_pairs_before_the_first_step(program, save_arrays, tmp_path):
    save_arrays(low=CLEAN, full=NOISY)
    (tmp_path / "tiny.yaml").write_text(runs.CONFIG)
    settings = {"data.inputs": "low.npy", "data.targets": "full.npy", "output": "run"}
    assert "noisier" in program("--config", "tiny.yaml", settings=settings, status=2).stderr
    assert not list(tmp_path.glob("run/checkpoints/*"))


BLANK_CENTER = np.s_[:, 6:42, 6:42]
VALID_PAIRS = {
    "noise2noise": (NOISY, CLEAN + np.random.default_rng(1).normal(0, 0.01, CLEAN.shape)),
    "subpixel_shift": (NOISY, shift(CLEAN, (0, 0.5, -0.7), order=1, mode="nearest")),
    "negative_noise": (NOISY + np.random.default_rng(1).normal(0, 0.01, CLEAN.shape), CLEAN),
    "one_identical_pair": (replace_elements(NOISY, -1, CLEAN[-1]), CLEAN),
    "blank_center": [replace_elements(volume, BLANK_CENTER, 0) for volume in (NOISY, CLEAN)],
}


@pytest.mark.parametrize("case_name", VALID_PAIRS)
def test_valid_pairs_are_accepted(run_init, save_arrays, case_name):
    inputs, targets = VALID_PAIRS[case_name]
    save_arrays(low=inputs, full=targets)
    assert "Training on 16 slices" in run_init()


@pytest.mark.parametrize("noise_stddev", [5, 25, 75])
def test_photographs_with_clipped_noise_are_accepted_unless_swapped(
    run_init, save_arrays, noise_stddev
):
    names = ("camera", "coins", "moon", "grass", "brick", "text")
    clean = np.array([getattr(skimage.data, name)()[40:168, 150:278] for name in names])
    noisy = clean + np.random.default_rng(noise_stddev).normal(0, noise_stddev, clean.shape)
    save_arrays(low=np.rint(noisy).clip(0, 255).astype("u1"), full=clean)
    run_init()
    assert "swap the inputs and the targets" in run_init("full.npy", "low.npy", status=2)


def test_offset_as_large_as_the_noise_is_rejected(run_init, save_arrays):
    noise = np.random.default_rng(0).normal(0, CLEAN.std() / 2, CLEAN.shape)
    save_arrays(low=(CLEAN + noise + noise.std()).astype("f4"), full=CLEAN)
    assert "different intensity scales" in run_init(status=2)


def test_simulated_scanner_noise_is_accepted(run_init, save_arrays, test_data):
    scans = np.load(test_data / "phantom" / "low_contrast.npz")
    inputs = scans["dose_010_absent"]
    for targets in (scans["dose_100_absent"], np.broadcast_to(scans["truth"], inputs.shape)):
        save_arrays(low=inputs, full=targets)
        assert "Training on 8 slices" in run_init(settings={"data.values": "hu"})


def test_validation_slices_in_the_training_set_are_rejected(run_init, save_arrays):
    perturbed_inputs = NOISY[3:7] + 1e-3
    for inputs, targets, name in (
        (perturbed_inputs, CLEAN[3:7], "full"),
        (NOISY[3:7], CLEAN[3:7] + 1e-3, "low"),
    ):
        save_arrays(low=NOISY, full=CLEAN, val_low=inputs, val_full=targets)
        log = run_init(settings=VALIDATION_SETTINGS, status=2)
        assert "4 of the 4 validation slices are also in the training set" in log
        assert f"val_{name}.npy is a duplicate of slice 3 of" in log
    run_init(settings=VALIDATION_SETTINGS | {"data.check_pairs": "false"})


def test_blank_slices_may_be_in_both_splits(run_init, save_arrays):
    inputs, targets = (replace_elements(volume, [0, -1], 0) for volume in (NOISY, CLEAN))
    save_arrays(low=inputs[:16], full=targets[:16], val_low=inputs[16:], val_full=targets[16:])
    assert "validating on 4 slices of" in run_init(settings=VALIDATION_SETTINGS)


def test_overlapping_lodopab_splits_are_rejected(program, tmp_path):
    directory = write_dataset(tmp_path / "dataset", train=1)
    for path in list(directory.glob("*.hdf5")):
        shutil.copy(path, directory / path.name.replace("train", "validation"))
    assert "is a duplicate of" in program("init", "dataset", status=2).stderr


@pytest.mark.parametrize(
    ("indices", "training_slice_count", "expected_split"),
    [
        ([0, 1, 2, 3, 0, 5, 6, 7], 3, "4 slices, split by patient"),
        ([0, 1, 2, 3, 0, 1, 2, 3], 6, "2 slices, split by slice"),
        ([0] * 8, 4, "4 slices, split by patient"),
    ],
)
def test_split_depends_on_targets_common_to_patients(
    run_init, save_arrays, tmp_path, indices, training_slice_count, expected_split
):
    targets = CLEAN[indices]
    save_arrays(low=targets + np.random.default_rng(0).normal(0, 0.01, targets.shape), full=targets)
    (tmp_path / "ids.csv").write_text("1\n" * 4 + "2\n" * 4)
    log = run_init(settings={"data.patients": "ids.csv"})
    assert f"Training on {training_slice_count} slices" in log
    assert f"validating on {expected_split}" in log


def test_ordered_volume_is_split_with_a_gap(run_init, save_arrays):
    rng = np.random.default_rng(0)
    clean = 0.5 + gaussian_filter(rng.normal(0, 2, (100, 32, 32)), 3)
    noisy = clean + rng.normal(0, 0.02, clean.shape)
    for order, training_slice_count in (np.arange(100), 75), (rng.permutation(100), 80):
        save_arrays(low=noisy[order], full=clean[order])
        log = run_init()
        assert f"Training on {training_slice_count} slices" in log
        assert "validating on 20 slices, split by slice" in log


@pytest.mark.parametrize(
    ("header", "row_format"),
    [("", "{1}"), (",patient", "{0},{1}"), ("file;patient", "s{0}.png;{1}")],
)
def test_patient_list_accepts_text_identifiers(run_init, save_arrays, tmp_path, header, row_format):
    save_arrays(low=NOISY[:8], full=CLEAN[:8])
    rows = [
        row_format.format(index, "L067" if index < 4 else "LIDC-IDRI-0001") for index in range(8)
    ]
    (tmp_path / "ids.csv").write_text("\r\n".join([header, *rows]), encoding="utf-16")
    assert "validating on 4 slices, split by patient" in run_init(
        settings={"data.patients": "ids.csv"}
    )


@pytest.mark.parametrize(
    ("input_name", "target_name", "sources"),
    [
        ("low/{0:04}_sigma25", "full/{0:04}", ("low", "full")),
        ("low/{1}_noisy", "full/{1}", ("low", "full")),
        ("low/x4_{0}_3mm", "full/{0}_1mm", ("low", "full")),
        ("all/L001_{0}_input", "all/L001_{0}_target", ("all/*_input.png", "all/*_target.png")),
    ],
)
def test_common_name_tokens_are_ignored(run_init, tmp_path, input_name, target_name, sources):
    for name, volume in (input_name, NOISY), (target_name, CLEAN):
        for index, image in enumerate(volume[:10]):
            path = tmp_path / f"{name.format(index, 'abcdefghij'[index])}.png"
            path.parent.mkdir(exist_ok=True)
            Image.fromarray((image * 4096).astype("u2")).save(path)
    assert "Training on 8 slices" in run_init(*sources)


@pytest.mark.parametrize("patient_id", ["Anonymous", "C00{}"])
def test_series_pair_and_split_by_patient_id_or_directory(run_init, tmp_path, patient_id):
    for patient_index in range(3):
        for dose, volume in zip(("low", "full"), generate_volumes(4, patient_index), strict=True):
            series_name = f"1.000-{dose} dose-{12347 * (patient_index + len(dose))}"
            for z, image in enumerate(volume):
                path = tmp_path / dose / f"C00{patient_index}" / series_name / f"{z}.IMA"
                write_ct_dicom(path, image, z=z, PatientID=patient_id.format(patient_index))
    log = run_init("low", "full")
    assert "Training on 8 slices" in log
    assert "validating on 4 slices, split by patient" in log


def test_kernel_directories_are_not_patients(run_init, tmp_path):
    for patient_index in range(3):
        for kernel_index, kernel in enumerate(("1mm B30", "1mm D45")):
            volumes = generate_volumes(4, 2 * patient_index + kernel_index)
            for dose, volume in zip(("low", "full"), volumes, strict=True):
                directory = tmp_path / dose / kernel / f"L10{patient_index}"
                directory.mkdir(parents=True)
                np.save(directory / "scan.npy", volume)
    assert "validating on 8 slices, split by patient" in run_init(
        "low", "full", {"data.values": "hu"}
    )


def test_repeated_positions_pair_by_acquisition_number(run_init, tmp_path):
    def write_series(name, volume, suffixes, has_acquisition_number):
        for index, image in enumerate(volume[:8]):
            z, phase = divmod(index, 2)
            acquisition_number = phase + 1 if has_acquisition_number else None
            path = tmp_path / name / f"{z}{suffixes[phase]}.dcm"
            write_ct_dicom(path, image, z=z, AcquisitionNumber=acquisition_number)

    write_series("low", NOISY_HU, "ab", True)
    write_series("full", CLEAN_HU, "ba", True)
    write_series("unordered", CLEAN_HU, "ab", False)
    assert "Training on 6 slices" in run_init("low", "full")
    assert "have the same position" in run_init("low", "unordered", status=2)


def test_datasets_of_samples_pair_by_name(run_init, tmp_path):
    files = {"low": (NOISY, "013"), "full": (CLEAN, "013"), "other": (CLEAN, "023")}
    for name, (volume, dataset_names) in files.items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            for dataset_name, image in zip(dataset_names, volume[:3], strict=True):
                file[dataset_name] = image
    assert "Training on 2 slices" in run_init("low.h5", "full.h5")
    assert "would pair with `2`" in run_init("low.h5", "other.h5", status=2)
