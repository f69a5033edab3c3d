"""Small models and CT DICOM files for the tests of `apply`, `eval` and `simulate`."""

import h5py
import numpy as np
from pydicom import dcmread
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from safetensors.numpy import save_file

MU_MAX = 81.35858  # the attenuation, in 1/m, that LoDoPaB normalizes to 1


def normalize_hu(hu):
    """Converts Hounsfield units to LoDoPaB's range of 0 to 1."""
    return np.clip((20 + 0.01998 * hu) / MU_MAX, 0, 1)


def apply_window(image, level, width):
    """Converts a LoDoPaB slice to gray levels of 0 to 255 in the radiological orientation."""
    hu = (image.T * MU_MAX - 20) / 0.01998
    return 255 * np.clip((hu - level) / width + 0.5, 0, 1)


def decode_hu(dicom):
    """Returns the pixels of a pydicom data set in Hounsfield units."""
    return dicom.pixel_array * float(dicom.RescaleSlope) + float(dicom.RescaleIntercept)


def read_hdf5_slices(path):
    """Returns the slices of an HDF5 file, without the padding of a published ground-truth shard."""
    with h5py.File(path) as file:
        slices = file["data"][:]
        is_padded = "ground_truth" in str(path).rpartition("/")[2] and not file.attrs
    return slices[slices.any(axis=(1, 2))] if is_padded else slices


def write_filter_model(directory, kernel=((0, 0, 0), (0, 1, 0), (0, 0, 0)), bias=0.0):
    """Writes a model of one 3 x 3 convolution, by default the identity.

    Returns the command-line arguments that select it.
    """
    directory.mkdir(exist_ok=True)
    weights = {"f.weight": np.array([[kernel]], "f4"), "f.bias": np.array([bias], "f4")}
    save_file(weights, directory / "filter.safetensors")
    (directory / "filter.yaml").write_text(
        "model:\n  weights: filter.safetensors\n  layers:\n"
        "    - {name: f, type: conv, channels: 1, kernel: 3, padding: 1}\n"
        "precision: fp32\n"
    )
    return "--config", directory / "filter.yaml"


def generate_random_hu(height=40, width=56, seed=0):
    """Returns uniformly distributed integer Hounsfield units within the network's range."""
    return np.random.default_rng(seed).integers(-1000, 1000, (height, width))


def generate_body_phantom(slice_count=4, noise_stddev=40, seed=0, image_size=48):
    """Returns clean and noisy slices in integer HU: soft tissue with a lung and a bone, in air."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[-1 : 1 : image_size * 1j, -1 : 1 : image_size * 1j]
    clean = np.tile(np.where(np.hypot(x, 1.2 * y) < 0.95, 40, -1000), (slice_count, 1, 1))
    centers = rng.uniform(-0.4, 0.4, (slice_count, 2))
    for image, (lung_x, bone_x) in zip(clean, centers, strict=True):
        image[np.hypot(x - lung_x, y + 0.2) < 0.35] = -900
        image[np.hypot(x - bone_x, y - 0.4) < 0.15] = 700
    noisy = np.rint(clean + rng.normal(0, noise_stddev, clean.shape)).clip(-1024)
    return clean.astype("f4"), noisy.astype("f4")


def write_series(directory, volume, **attributes):
    for index, hu in enumerate(volume):
        write_ct_dicom(directory / f"{index:03}.dcm", hu, z=index, **attributes)


def read_series(directory):
    return np.stack([decode_hu(dcmread(path)) for path in sorted(directory.glob("*.dcm"))])


def write_ct_dicom(path, hu, dtype="i2", slope=1, intercept=0, z=0.0, **attributes):
    """Writes a CT image and returns its data set. Attributes with the value None are omitted."""
    stored_values = np.round((hu - (intercept or 0)) / (slope or 1)).astype(dtype)
    dicom = Dataset()
    dicom.file_meta = FileMetaDataset()
    dicom.file_meta.TransferSyntaxUID = attributes.pop("syntax", ExplicitVRLittleEndian)
    defaults = {
        "SOPClassUID": CTImageStorage,
        "SOPInstanceUID": generate_uid(),
        "StudyInstanceUID": "2.25.1",
        "SeriesInstanceUID": generate_uid(entropy_srcs=[ascii(path.parent)]),
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientID": "anna",
        "ImagePositionPatient": [-10, -20, z],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [0.5, 0.75],
        "Rows": hu.shape[-2],
        "Columns": hu.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": int(dtype == "i2"),
        "RescaleSlope": slope,
        "RescaleIntercept": intercept,
        "PixelData": stored_values.tobytes(),
    }
    dicom.update(
        {key: value for key, value in (defaults | attributes).items() if value is not None}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    dicom.save_as(path, enforce_file_format=True)
    return dicom
