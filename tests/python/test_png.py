"""PNG input and output compared with Pillow."""

import struct
import zlib

import numpy as np
from format_checks import assert_reads, assert_rejected, get_copy_path, rotate_slices
from PIL import Image, PngImagePlugin
from slice_tool import requires_copy_slices

pytestmark = requires_copy_slices

IMAGE, ALPHA = np.random.default_rng(0).integers(0, 256, (2, 19, 23), "u1")


def encode_chunk(chunk_type, data):
    crc = zlib.crc32(chunk_type + data)
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", crc)


def encode_png(rows, size, bit_depth, color_type, interlace=0):
    header = struct.pack(">IIBB2xB", *size, bit_depth, color_type, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = {b"IHDR": header, b"IDAT": data, b"tEXt": b"after\0the pixels", b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(encode_chunk(*chunk) for chunk in chunks.items())


def test_writer_preserves_mode_alpha_and_chunks(tmp_path):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("patient", "L067")
    metadata.add_itxt("note", "données", zip=True)
    gray_images, expected = {}, {}
    for mode in ("1", "L", "I;16", "LA", "RGB", "RGBA", "P"):
        path = tmp_path / f"{mode}.png"
        image = Image.fromarray(IMAGE.astype("u2") * 250 if mode == "I;16" else IMAGE)
        image = image.quantize(13) if mode == "P" else image.convert(mode)
        gray_images[path] = np.array(image if mode == "I;16" else image.convert("L"))
        expected[path] = image.transpose(Image.Transpose.ROTATE_180)
        for variant in (image, expected[path]) if mode.endswith("A") else ():
            variant.putalpha(Image.fromarray(ALPHA))
        image.save(path, pnginfo=metadata, dpi=(50, 70))
    assert_reads(gray_images)
    assert_reads(
        {path: rotate_slices(gray_image) for path, gray_image in gray_images.items()}, gain=1
    )
    for path, image in expected.items():
        with Image.open(path) as source, Image.open(get_copy_path(path)) as copy:
            assert (copy.mode, copy.info, copy.text) == (image.mode, source.info, source.text)
            np.testing.assert_array_equal(np.array(copy), np.array(image), path.name, strict=True)


def test_4_bit_rgba16_and_interlaced_images_round_trip(tmp_path):
    """`encode_png` writes the files, because Pillow cannot write these PNG variants."""
    nibbles = IMAGE[:, :22] % 16
    uint16_image = IMAGE.astype("u2") * 251
    adam7_offsets = zip((0, 0, 4, 0, 2, 0, 1), (0, 4, 0, 2, 0, 1, 0), strict=True)
    adam7_strides = zip((8, 8, 8, 4, 4, 2, 2), (8, 8, 4, 4, 2, 2, 1), strict=True)
    interlaced_rows = [
        row
        for (y, x), (y_stride, x_stride) in zip(adam7_offsets, adam7_strides, strict=True)
        for row in IMAGE[y::y_stride, x::x_stride]
    ]
    cases = {
        "4-bit": (17 * nibbles, (nibbles[:, ::2] * 16 + nibbles[:, 1::2], (22, 19), 4, 0)),
        "rgba16": (
            uint16_image,
            (np.dstack([uint16_image] * 3 + [ALPHA]).astype(">u2"), (23, 19), 16, 6),
        ),
        "interlaced": (IMAGE, (interlaced_rows, (23, 19), 8, 0, 1)),
    }
    rotated_images = {}
    for name, (gray_image, arguments) in cases.items():
        (tmp_path / f"{name}.png").write_bytes(encode_png(*arguments))
        rotated_images[tmp_path / f"{name}.png"] = rotate_slices(gray_image)
    assert_reads(rotated_images, gain=1)
    assert_reads({get_copy_path(path): gray_image for path, gray_image in rotated_images.items()})
    for path in rotated_images:
        copy_path = get_copy_path(path)
        # Bytes 16 to 25 are the width, height, bit depth and color type in IHDR.
        assert copy_path.read_bytes()[16:26] == path.read_bytes()[16:26]
        assert Image.open(copy_path).text == {"after": "the pixels"}


def test_output_is_rounded_and_saturated(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(IMAGE).save(path)
    expected = np.rint(rotate_slices(IMAGE) * 1.25).clip(0, 255)
    assert_reads({path: expected}, gain=1.25)
    np.testing.assert_array_equal(Image.open(get_copy_path(path)), expected)


def test_animated_png_is_rejected(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(IMAGE).save(path, save_all=True, append_images=[Image.fromarray(ALPHA)])
    assert_rejected(path, "2 frames")
