"""Training on `data.inputs` and `data.targets`, and on imported weights."""

import subprocess
import sys

import h5py
import numpy as np
import pydicom
import pytest
import runs
import tifffile
import torch
from conftest import ROOT
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.uid import generate_uid
from safetensors.torch import load_file
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio


def generate_pairs(slice_count=6, shape=(40, 40), seed=0):
    """Return noisy and clean slices in [0, 1], quantized to 16 bits."""
    rng = np.random.default_rng(seed)
    clean = 0.5 + gaussian_filter(rng.normal(0, 0.5, (slice_count, *shape)), (0, 2, 2))
    noisy = clean + rng.normal(0, 0.05, clean.shape)
    return [np.round(stack * 65535) / 65535 for stack in (noisy, clean)]


NOISY, CLEAN = generate_pairs()


def save_images(directory, slices, name_template="{}.png"):
    for index, pixels in enumerate(slices):
        path = directory / name_template.format(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.round(pixels * 65535).astype("u2")).save(path)


@pytest.fixture
def run_training(program, tmp_path):
    """A function that trains on paths, or on arrays that it saves as .npy, and returns the log."""
    (tmp_path / "tiny.yaml").write_text(runs.CONFIG)

    def run_program(inputs, targets, settings=None, status=0):
        paths = {}
        for key, source in {"inputs": inputs, "targets": targets}.items():
            paths[f"data.{key}"] = source if isinstance(source, str) else f"{key}.npy"
            if not isinstance(source, str):
                np.save(tmp_path / f"{key}.npy", source)
        settings = paths | {"train.epochs": 1, "output": "run"} | (settings or {})
        return program("--config", "tiny.yaml", settings=settings, status=status).stderr

    return run_program


def test_lossless_formats_produce_identical_runs(run_training, tmp_path):
    for name, stack in {"low": NOISY, "full": CLEAN}.items():
        with h5py.File(tmp_path / "pairs.h5", "a") as file:
            file.create_dataset(name, data=stack[:, None], compression="gzip")
        torch.save(torch.tensor(stack).float(), tmp_path / f"{name}.pt")
        tifffile.imwrite(tmp_path / f"{name}.tif", stack.astype("f4"))
    save_images(tmp_path / "low", NOISY, "low_{:03}.png")
    save_images(tmp_path / "full", CLEAN, "full{}.TIF")

    log = run_training(np.asfortranarray(NOISY), CLEAN)
    assert "split by slice" in log
    sources = [("pairs.h5:low", "pairs.h5:full"), ("low.pt", "full.pt"), ("low.tif", "full.tif")]
    for index, pair in enumerate([*sources, ("low", "full")]):
        log = run_training(*pair, {"output": index, "data.stage": "stage" if index % 2 else "null"})
        runs.assert_same_run(tmp_path / str(index), tmp_path / "run")
    assert "stored 0 to 65535 become 0 to 1" in log
    assert runs.read_manifest(runs.get_checkpoint_path(tmp_path / "3"))["data_values"] == "0..65535"


def test_model_trained_on_images_ignores_training_fbp_settings(program, run_training, tiny_dataset):
    run_training(NOISY, CLEAN, {"fbp.window": "none"})
    sinogram_path = tiny_dataset / "observation_validation_000.hdf5"
    arguments = ("apply", "--checkpoint", "run", sinogram_path, "out.hdf5", "--allow-domain-shift")
    assert "odl ramp, Hann window" in program(*arguments, settings={"fbp.ramp": "odl"}).stderr


def test_mixed_sizes_validate_on_full_images_and_require_patches(run_training, tmp_path):
    shapes = [(20, 50), (33, 18), (40, 40)]
    for seed, prefix in enumerate(("", "val_")):
        pairs = [[stack[0] for stack in generate_pairs(1, shape, seed)] for shape in shapes]
        for index, name in enumerate(("low", "full")):
            save_images(tmp_path / (prefix + name), [pair[index] for pair in pairs], "p{}/a.png")
    settings = {"data.validation_inputs": "val_low", "data.validation_targets": "val_full"}
    run_training("low", "full", settings)
    expected_psnr = np.mean(
        [peak_signal_noise_ratio(clean, noisy, data_range=np.ptp(clean)) for noisy, clean in pairs]
    )
    actual_psnr = runs.read_metrics(tmp_path / "run")[0]["input_psnr"]
    assert actual_psnr == pytest.approx(expected_psnr, 1e-5)
    log = run_training("low", "full", settings | {"data.patch": 0, "output": "other"}, status=2)
    assert "p1/a.png is 33 x 18" in log


def test_trains_on_hounsfield_units_with_patient_list(run_training, tmp_path):
    hu_volumes = [np.round(stack * 3000 - 1000).astype("i2") for stack in (NOISY, CLEAN)]
    (tmp_path / "ids.csv").write_bytes(b"\xef\xbb\xbfPATIENT\r\n4\r\n4\r\n9\r\n9\r\n2\r\n2\r\n")
    settings = {"data.patients": "ids.csv"}
    log = run_training(*hu_volumes, settings | {"data.values": "HU"})
    assert "validating on 2 slices, split by patient" in log
    manifest = runs.read_manifest(runs.get_checkpoint_path(tmp_path / "run"))
    assert manifest["settings"]["data.values"] == "hu"
    expected_mean = (20 + 0.01998 * hu_volumes[0].mean()) / 81.35858
    assert manifest["statistics"]["mean"] == pytest.approx(expected_mean, abs=0.01)
    log = run_training(*hu_volumes, settings | {"data.values": "-1000..2000"}, status=2)
    assert "`data.values` was hu and is now -1000..2000" in log


NOISY_WITH_NAN = NOISY.copy()
NOISY_WITH_NAN[4, 0, 0] = np.nan
INVALID_PAIRS = {
    "slice_counts": (NOISY, CLEAN[:5], "inputs.npy has 6 slices but"),
    "sizes": (NOISY, CLEAN[:, :30], "targets.npy has 30 x 40"),
    "nan": (NOISY_WITH_NAN, CLEAN, "slice 4 of"),
    "sinograms": (np.zeros((2, 1000, 513), "f2"), CLEAN[:2], "inputs.npy contains sinograms"),
    "hounsfield": (NOISY * 3000 - 1000, CLEAN, "set `data.values` to hu"),
    "integers": (NOISY, (CLEAN * 999).astype("i2"), "targets.npy has an integer type"),
    "transposed": (NOISY, CLEAN.mT, "transposed, matches"),
    "off_by_one": (NOISY, np.roll(CLEAN, 1, 0), "in the same order"),
    "same_file": (NOISY, "inputs.npy", "both input and target"),
    "missing_targets": (NOISY, "null", "set both"),
}


@pytest.mark.parametrize("case_name", INVALID_PAIRS)
def test_invalid_pair_is_rejected_before_training(run_training, tmp_path, case_name):
    inputs, targets, expected_message = INVALID_PAIRS[case_name]
    assert expected_message in run_training(inputs, targets, status=2)
    assert not list(tmp_path.glob("run/checkpoints/*"))


def test_error_names_file_without_counterpart(run_training, tmp_path):
    save_images(tmp_path / "low", NOISY)
    save_images(tmp_path / "full", CLEAN)
    (tmp_path / "full" / "2.png").unlink()
    assert "low/2.png has no counterpart" in run_training("low", "full", status=2)


def test_dicom_series_pair_by_position_and_split_by_patient(run_training, tmp_path):
    image = pydicom.dcmread(get_testdata_file("CT_small.dcm"))
    image.Rows = image.Columns = NOISY.shape[-1]

    def save_series(name, stack, file_suffixes, z_offset=0):
        for index, pixels in enumerate(stack):
            image.PatientID = f"patient {index // 3}"
            image.SeriesInstanceUID = generate_uid(entropy_srcs=[name, image.PatientID])
            image.SOPInstanceUID = generate_uid()
            image.ImagePositionPatient = [0, 0, index + z_offset]
            image.PixelData = (pixels * 3000).astype("<i2").tobytes()
            (tmp_path / name / image.PatientID).mkdir(parents=True, exist_ok=True)
            image.save_as(tmp_path / name / image.PatientID / f"IM{file_suffixes[index]}")

    save_series("low", NOISY, "012345")
    save_series("full", CLEAN, "543210")
    save_series("shifted", CLEAN, "012345", z_offset=2)
    log = run_training("low", "full")
    assert "validating on 3 slices, split by patient" in log
    assert "3071 HU become 0 to 1" in log
    assert "is 2.0 mm from" in run_training("low", "shifted", {"output": "other"}, status=2)


def convert_weights(source_path, destination_path):
    script_path = ROOT / "scripts" / "convert_weights.py"
    subprocess.run([sys.executable, script_path, source_path, destination_path], check=True)
    return load_file(destination_path)


def test_state_dict_is_converted_and_validated(run_training, tmp_path):
    torch.manual_seed(0)
    convolutions = {"first": (1, 4, 3), "middle": (4, 4, 3), "last": (4, 1, 3)}
    layers = {name: torch.nn.Conv2d(*shape) for name, shape in convolutions.items()}
    weights = torch.nn.ModuleDict(layers | {"norm": torch.nn.BatchNorm2d(4)}).state_dict()
    prefixed_weights = {f"module.{name}": tensor for name, tensor in weights.items()}
    torch.save({"epoch": 3, "model": prefixed_weights}, tmp_path / "net.pt")
    log = run_training(NOISY, CLEAN, {"model.weights": "net.pt"}, status=2)
    assert "scripts/convert_weights.py" in log

    converted_weights = convert_weights(tmp_path / "net.pt", tmp_path / "net.safetensors")
    torch.testing.assert_close(converted_weights, weights)
    log = run_training(NOISY, CLEAN, {"model.weights": "net.safetensors"})
    assert "`model.weights` is below that of the input" in log


def test_published_legacy_weights_are_converted_exactly(test_data, tmp_path):
    source_path = test_data / "unet" / "lodopab_fbpunet.pt"
    actual = convert_weights(source_path, tmp_path / "unet.safetensors")
    expected = load_file(source_path.with_suffix(".safetensors"))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
