"""TIFF input and output compared with tifffile and Pillow."""

import struct

import numpy as np
import pytest
import tifffile
from format_checks import assert_reads, assert_rejected, get_copy_path, rotate_slices
from PIL import Image, ImageSequence
from slice_tool import read_values, requires_copy_slices

pytestmark = requires_copy_slices

VOLUME = np.random.default_rng(0).integers(0, 256, (8, 20, 27), "u1")
IMAGE = VOLUME[0]
CHUNK_LOCATION_TAGS = {"StripOffsets", "StripByteCounts", "TileOffsets", "TileByteCounts"}
RAMP = np.arange(256, dtype="u2") * 257


def read_tags(path):
    with tifffile.TiffFile(path) as file:
        return [
            {tag.name: str(tag.value) for tag in page.tags if tag.name not in CHUNK_LOCATION_TAGS}
            for page in file.pages
        ]


def assert_round_trip(volumes):
    """`volumes` maps paths to their slices. Each copy must have new pixels and equal tags."""
    rotated_volumes = {path: rotate_slices(volume) for path, volume in volumes.items()}
    assert_reads(rotated_volumes, gain=1)
    assert_reads(
        volumes | {get_copy_path(path): volume for path, volume in rotated_volumes.items()}
    )
    for path in volumes:
        assert read_tags(get_copy_path(path)) == read_tags(path), path


def write_packed_tiff(path, image, bit_depth, sample_format=1, byte_order="<", fill_order=1):
    """Writes `image` with any `bit_depth`, for which tifffile would require imagecodecs."""
    bit_values = (image[..., None] >> np.arange(bit_depth)[::-1] & 1).astype("u1")
    if bit_depth % 8 == 0 and byte_order == "<":
        bit_values = bit_values.reshape(*image.shape, -1, 8)[:, :, ::-1]
    data = np.packbits(bit_values.reshape(len(image), -1), 1, ("big", "little")[fill_order - 1])
    tags = {256: image.shape[1], 257: len(image), 258: bit_depth, 262: 1, 266: fill_order, 273: 8}
    tags |= {279: data.size, 339: sample_format}
    header = (b"II" if byte_order == "<" else b"MM") + struct.pack(
        f"{byte_order}HI", 42, 8 + data.size
    )
    entries = [struct.pack(f"{byte_order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items()]
    entry_count = struct.pack(f"{byte_order}H", len(tags))
    path.write_bytes(b"".join([header, data.tobytes(), entry_count, *entries, bytes(4)]))


def test_random_layouts_round_trip_and_match_tifffile(tmp_path):
    rng = np.random.default_rng(0)
    volumes, sample_axes = {}, {}
    for index in range(120):
        dtype = np.dtype(
            rng.choice(["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
        )
        page_count, sample_count = rng.integers(1, 4), rng.choice([1, 1, 2, 5])
        shape = (page_count, sample_count, *rng.integers(7, 50, 2))
        array = rng.uniform(0 if dtype.kind == "u" else -120, 120, shape) * dtype.itemsize**4
        array = array.astype("f4").astype(dtype)
        # After the rotation, the first chunks compress less and must be relocated.
        array[..., : shape[2] // 2, :] = 1
        options = {
            "photometric": rng.choice(["minisblack", "miniswhite"]),
            "byteorder": rng.choice(["<", ">"]),
            "bigtiff": rng.random() < 0.3,
            "compression": rng.choice([None, None, "zlib", "zlib", "lzma"]),
            "resolution": (3, 7),
            "description": "scan 7",
            "metadata": None,
            "extratags": [(274, "H", 1, rng.integers(1, 9), False), (65000, "s", 0, "abc", False)],
        }
        options["predictor"] = bool(options["compression"]) and dtype.kind != "f" and index % 2 > 0
        options["predictor"] &= dtype.itemsize < 8
        options |= rng.choice([{}, {"rowsperstrip": 5}, {"tile": (16, 32)}])
        path = tmp_path / f"{index}.tif"
        sample_axes[path] = 1 if sample_count == 1 else rng.choice([1, 3])
        stored_values = np.moveaxis(array, 1, sample_axes[path])
        if sample_count > 1:
            options["planarconfig"] = "separate" if sample_axes[path] == 1 else "contig"
        tifffile.imwrite(path, stored_values, **options)
        volumes[path] = array
    assert_round_trip(volumes)
    for path, array in volumes.items():
        expected = np.moveaxis(rotate_slices(array), 1, sample_axes[path]).squeeze()
        np.testing.assert_array_equal(tifffile.imread(get_copy_path(path)), expected, strict=True)


def read_pillow_pages(path):
    """Returns an array of shape (pages, height, width, channels)."""
    with Image.open(path) as file:
        pages = [
            np.atleast_3d(np.array(page.convert("RGB") if page.mode == "YCbCr" else page))
            for page in ImageSequence.Iterator(file)
        ]
    return np.stack(pages)


def test_pillow_codecs_and_modes_round_trip(tmp_path):
    modes_by_compression = {
        "raw": ["RGBA"],
        "tiff_lzw": ["L", "LA"],
        "packbits": ["I;16"],
        "tiff_adobe_deflate": ["F"],
        "group4": ["1"],
        "jpeg": ["L", "RGB", "YCbCr"],
    }
    sources, expected = {}, {}
    for compression, modes in modes_by_compression.items():
        for mode in modes:
            path = tmp_path / f"{compression} {mode}.tif"
            pages = [Image.fromarray(image).convert(mode) for image in VOLUME[:3]]
            for page in pages if mode.endswith("A") else ():
                page.putalpha(Image.fromarray(VOLUME[3]))
            pages[0].save(
                path, save_all=True, append_images=pages[1:], compression=compression, dpi=(9, 9)
            )
            sources[path] = read_pillow_pages(path)
            gray_channels = slice(-1 if mode.endswith("A") else None)
            expected[path] = sources[path].copy()
            expected[path][..., gray_channels] = sources[path][:, ::-1, ::-1, gray_channels]
    assert_reads({path: pages[..., 0] for path, pages in sources.items()})
    assert_reads({path: pages[..., 0] for path, pages in expected.items()}, gain=1)
    for path, pages in expected.items():
        copy_path = get_copy_path(path)
        np.testing.assert_array_equal(read_pillow_pages(copy_path), pages, path.name, strict=True)
        assert Image.open(copy_path).info["dpi"] == (9, 9)


def test_every_bit_depth_preserves_stored_values(tmp_path):
    rng = np.random.default_rng(0)
    images, expected_bytes = {}, {}
    for bit_depth in range(1, 65):
        is_signed = bit_depth % 3 == 1 and bit_depth > 1
        options = (1 + is_signed, "<>"[bit_depth // 8 % 2], 1 + (bit_depth in (5, 10, 16, 24, 40)))
        significant_bits = min(bit_depth, 24)  # float32 has a 24-bit significand
        image = rng.integers(0, 2**significant_bits, (8, 11)) - is_signed * 2 ** (
            significant_bits - 1
        )
        image <<= min(bit_depth, 63) - significant_bits
        path = tmp_path / f"{bit_depth}.tif"
        write_packed_tiff(path, rotate_slices(image), bit_depth, *options)
        expected_bytes[path] = path.read_bytes()
        write_packed_tiff(path, image, bit_depth, *options)
        images[path] = image
    assert_round_trip(images)
    for path, expected in expected_bytes.items():
        assert get_copy_path(path).read_bytes() == expected, path


def test_output_is_rounded_and_saturated(tmp_path):
    expected = {}
    for dtype in ("u1", "i1", "u2", "i2"):
        limits = np.iinfo(dtype)
        image = np.linspace(limits.min, limits.max, 99).reshape(9, 11).astype(dtype)
        tifffile.imwrite(tmp_path / f"{dtype}.tif", image)
        scaled_image = np.rint(rotate_slices(image) * 1.25)
        expected[tmp_path / f"{dtype}.tif"] = scaled_image.clip(limits.min, limits.max)
    assert_reads(expected, gain=1.25)
    assert_reads({get_copy_path(path): image for path, image in expected.items()})


def test_unchanged_samples_retain_float64_precision(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, IMAGE / 7)
    assert_reads({path: IMAGE / 7}, copy=True)
    assert get_copy_path(path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("options", [{"imagej": True}, {"byteorder": ">"}])
def test_single_directory_stack_yields_all_slices(tmp_path, options):
    path = tmp_path / "a.tif"
    volume = VOLUME.astype("u2") * 9
    tifffile.imwrite(path, volume, truncate=True, **options)
    assert len(read_tags(path)) == 1
    assert_round_trip({path: volume})
    np.testing.assert_array_equal(tifffile.imread(get_copy_path(path)), rotate_slices(volume))


def test_extracted_page_with_stale_stack_description_is_one_slice(tmp_path):
    path = tmp_path / "a.tif"
    Image.fromarray(IMAGE).save(path, description="ImageJ=1.54\nimages=8\n", compression="tiff_lzw")
    assert_reads({path: IMAGE})


def test_imagej_calibration_is_applied_and_inverted(tmp_path):
    path = tmp_path / "a.tif"
    stored_values = VOLUME.astype("u2") + 65000
    metadata = {"axes": "ZYX", "cf": 0, "c0": -32768.0, "c1": 0.5}
    tifffile.imwrite(path, stored_values, imagej=True, metadata=metadata)
    assert_round_trip({path: stored_values / 2 - 32768})


def test_palette_is_ignored_applied_or_rejected_by_content(tmp_path):
    permutation = np.random.default_rng(0).permutation(256)
    lookup_tables = {"green": [0 * RAMP, RAMP, 0 * RAMP], "inverted": [RAMP[::-1]] * 3}
    images = {}
    for name, colormap in {**lookup_tables, "quantized": [RAMP[permutation]] * 3}.items():
        path = tmp_path / f"{name}.tif"
        tifffile.imwrite(path, IMAGE, photometric="palette", colormap=np.array(colormap))
        images[path] = IMAGE if name in lookup_tables else permutation[IMAGE]
    assert_round_trip(images)
    Image.fromarray(np.moveaxis(VOLUME[:3], 0, 2)).quantize().save(tmp_path / "color.tif")
    assert_rejected(tmp_path / "color.tif", "color image with a palette")


def test_thumbnails_and_pyramid_levels_are_skipped_and_counted(tmp_path):
    path = tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(IMAGE[::4, ::4], subfiletype=1)
        writer.write(IMAGE, subifds=1, compression="zlib")
        writer.write(IMAGE[::2, ::2], subfiletype=1)
    assert_round_trip({path: IMAGE})
    assert "pyramid levels or masks: 2" in read_values(path)[1]
    tifffile.imwrite(path, IMAGE, subfiletype=1)
    assert_reads({path: IMAGE})


def test_page_access_takes_constant_time(tmp_path):
    """A linear search for each page would read 50 million directories."""
    path = tmp_path / "a.tif"
    volume = np.random.default_rng(0).integers(0, 256, (10_000, 2, 7), "u1")
    tifffile.imwrite(path, volume, compression="zlib")
    assert read_values(path, get_copy_path(path), timeout=60)[0].size == volume.size


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (VOLUME[:3], {"photometric": "rgb", "planarconfig": "separate"}, "unequal channels"),
        (np.moveaxis(VOLUME[:4], 0, 2), {"photometric": "separated"}, "color image"),
        (VOLUME, {"volumetric": True}, "8 slices in one page"),
        (VOLUME, {"subifds": 1}, "SubIFDs"),
        (IMAGE.astype("c8"), {}, "SampleFormat 6"),
        (np.zeros((48, 48, 12), "u1"), {}, "axis 2"),
    ],
)
def test_unsupported_layout_is_rejected(tmp_path, array, options, cause):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(array, **options)
        if "subifds" in options:
            writer.write(array)
    assert_rejected(tmp_path / "a.tif", cause)


def test_corrupt_or_inconsistent_file_is_rejected(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, VOLUME, compression="zlib")
    content = path.read_bytes()
    with tifffile.TiffFile(path) as file:
        data_offset, directory_offset = file.pages[5].dataoffsets[0], file.pages[6].offset
    path.write_bytes(content[:data_offset] + bytes(9) + content[data_offset + 9 :])
    assert_rejected(path, "slice 5 of")
    path.write_bytes(content[:directory_offset])
    assert_rejected(path, "truncated")
    path.write_bytes(content)
    tifffile.imwrite(path, IMAGE[:9], append=True)
    assert_rejected(path, "page 8 is 9 x 27")
