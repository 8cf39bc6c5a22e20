"""ImageDecoder, and through it the finding and loading of an operator library.

Pillow writes the files, except for the variants that it cannot.
"""

import io
import shutil
import struct
import zlib

import numpy as np
import onnx
import pytest
from harness import Constant, check_op, check_op_fails, make_session, op_model
from PIL import Image
from test_plugin_loading import install, tool  # noqa: F401

import tenon

LIBRARY = "libtenon_ops_image_decoder.so"
CODECS = ["jpeg", "openjp2", "png", "tiff", "webp"]
FORMATS = ["BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP"]


@pytest.fixture
def decode(capfd):
    """A function from bytes to pixels. Whatever the bytes are, it must print nothing."""
    model, _ = op_model("ImageDecoder", [np.uint8([0])], static=False)
    session = make_session(model, threads=1)
    yield lambda file: session.run(None, {"x0": np.frombuffer(file, np.uint8)})[0]
    assert capfd.readouterr() == ("", "")


def picture(rng, mode="RGB"):
    """Noise, with an odd size."""
    if mode == "P":
        return picture(rng).quantize(40)
    if mode == "1":
        return picture(rng, "L").convert("1")
    return Image.frombytes(mode, (21, 13), rng.bytes(21 * 13 * 4))


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def gray(levels):
    return np.uint8(levels)[..., None].repeat(3, 2)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")],
        *[("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")],
        ("JPEG", "RGB", {"progressive": True, "subsampling": "4:2:2"}),
        *[("JPEG2000", mode, {}) for mode in ("L", "LA", "RGB", "RGBA", "CMYK")],
        ("JPEG2000", "RGB", {"no_jp2": True, "tile_size": (16, 16), "signed": True}),
        *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        ("PNG", "P", {"transparency": 3}),
        *[("PPM", mode, {}) for mode in ("1", "L", "RGB")],
        *[("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        *[("TIFF", "RGB", {"compression": name}) for name in ("tiff_lzw", "jpeg")],
        ("TIFF", "1", {"compression": "group4"}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {"lossless": True, "exact": True}),
    ],
)
def test_pixels_are_as_pillow_reads_them(rng, decode, kind, mode, options):
    file = encode(picture(rng, mode), kind, **options)
    expected = Image.open(io.BytesIO(file)).convert("RGBA")
    np.testing.assert_array_equal(decode(file), np.asarray(expected)[..., :3], strict=True)


def test_tiff_with_inks(decode):
    inks = np.uint8([[[0, 255, 51, 0], [0, 255, 51, 170]]])
    file = encode(Image.frombytes("CMYK", (2, 1), inks.tobytes()), "TIFF")
    assert decode(file).tolist() == [[[255, 0, 204], [85, 0, 68]]]


def test_jpeg_2000_in_luma_and_chroma(rng, decode):
    image = picture(rng).convert("YCbCr")
    # Pillow rounds its conversion down.
    np.testing.assert_allclose(decode(encode(image, "JPEG2000")), image.convert("RGB"), atol=1)


@pytest.mark.parametrize("kind", ["JPEG2000", "PNG", "PPM", "TIFF"])
def test_sixteen_bits_are_scaled_to_eight(decode, kind):
    levels = np.arange(256).reshape(8, 32)
    image = Image.fromarray(np.uint16(np.maximum(levels * 257, 100) - (levels > 0)))
    np.testing.assert_array_equal(decode(encode(image, kind)), gray(levels))


def png(width, height, rows, interlace=0):
    """Of eight-bit gray."""
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, interlace)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def bmp(width, height, bits, compression, table, pixels):
    """`table` is the palette or the masks."""
    header = struct.pack("<IiiHHI20x", 40, width, height, 1, bits, compression)
    return b"BM" + struct.pack("<8xI", 54 + len(table)) + header + table + bytes(pixels)


def grays(count, entry_size=4):
    return bytes(level for level in range(count) for _ in range(entry_size))


OS2_BMP = b"BM" + struct.pack("<8xIIHHHH", 32, 12, 2, 1, 1, 1) + grays(2, 3) + b"\x80\0\0\0"
MASKS_565 = struct.pack("<III", 0xF800, 0x07E0, 0x001F)
RUNS_8 = [2, 9, 0, 0, 0, 3, 1, 2, 3, 0, 0, 0, 0, 2, 2, 0, 200, 7, 0, 1]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (png(2, 2, bytes([0, 1, 0, 2, 0, 3, 4]), interlace=1), gray([[1, 2], [3, 4]])),
        (b"P1 # a comment\n3 2\n010\n1 1 0", gray([[255, 0, 255], [0, 0, 255]])),
        (b"P2\n2 1 10# another\n10 4", gray([[255, 102]])),
        (b"P3 1 1 1000 0 500 1000\n", [[[0, 128, 255]]]),
        (b"P5 2 1 255\n\n#", gray([[10, 35]])),
        (OS2_BMP, gray([[1, 0]])),
        (bmp(3, -2, 4, 0, grays(16), [0x12, 0x30, 0, 0, 0x45, 0x60]), gray([[1, 2, 3], [4, 5, 6]])),
        (bmp(2, 1, 16, 0, b"", [0x00, 0x7C, 0x1F, 0x02]), [[[255, 0, 0], [0, 132, 255]]]),
        (bmp(2, 1, 16, 3, MASKS_565, [0x00, 0xF8, 0x1F, 0x04]), [[[255, 0, 0], [0, 130, 255]]]),
        (bmp(3, 3, 8, 1, grays(256), RUNS_8), gray([[0, 0, 7], [1, 2, 3], [9, 9, 0]])),
        (bmp(6, 1, 4, 2, grays(16), [3, 0x12, 0, 3, 0x45, 0x60, 0, 1]), gray([[1, 2, 1, 4, 5, 6]])),
    ],
    ids=lambda value: str(value[:3]) if isinstance(value, bytes) else "",
)
def test_variants_that_are_spelled_out(decode, file, expected):
    np.testing.assert_array_equal(decode(file), expected)


def test_pixel_formats(rng):
    image = picture(rng)
    file = np.frombuffer(encode(image, "PNG"), np.uint8)
    check_op("ImageDecoder", [file], np.asarray(image)[..., ::-1], pixel_format="BGR")
    luma = np.asarray(image.convert("L"))[..., None]
    check_op("ImageDecoder", [Constant(file)], luma, pixel_format="Grayscale")
    check_op_fails("ImageDecoder", [file], 'one of RGB, .*found "CMYK"', pixel_format="CMYK")
    check_op_fails("ImageDecoder", [file[None]], "expected rank 1, found 2")


@pytest.mark.parametrize("kind", FORMATS)
def test_a_cut_file_is_an_error(rng, decode, kind):
    file = encode(picture(rng), kind)
    for size in [*range(40), *range(40, len(file) - 30, 23)]:
        with pytest.raises(tenon.Error, match=r'ImageDecoder .*input "encoded_stream": '):
            decode(file[:size])


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_file_is_an_error_or_an_image(rng, decode, kind):
    original = np.frombuffer(encode(picture(rng), kind), np.uint8)
    errors = 0
    for _ in range(60):
        file = original.copy()
        # Clearing bits cannot make the image huge, and the test slow.
        file[np.minimum(rng.geometric(0.02, 3), len(file) - 1)] &= np.uint8(
            rng.integers(256, size=3)
        )
        try:
            assert decode(file).shape[2] == 3
        except tenon.Error as error:
            assert 'input "encoded_stream": ' in str(error)
            errors += 1
    assert errors > 0


def replaced(file, marker, offset, content):
    start = file.index(marker) + offset
    return file[:start] + content + file[start + len(content) :]


def test_absurd_sizes_are_refused(rng, decode):
    image, huge = picture(rng), 60000
    tiff = encode(image, "TIFF", compression="tiff_lzw")
    for tag in (256, 257, 278):  # The width, the height and the rows in a strip.
        tiff = replaced(tiff, struct.pack("<HHI", tag, 3, 1), 8, struct.pack("<H", huge))
    codestream = encode(image, "JPEG2000", no_jp2=True)
    for offset in (6, 22):  # The sizes of the image, and of a tile.
        codestream = replaced(codestream, b"\xff\x51", offset, struct.pack(">II", huge, huge))
    for file in [
        bmp(2**31 - 1, -(2**31), 24, 0, b"", [0]),
        bmp(-1, 1, 24, 0, b"", [0]),
        png(2**31 - 1, 1, b"\0"),
        b"P6 999999999999 999999999999 255 ",
        b"P6 0 1 255 ",
        replaced(encode(image, "JPEG"), b"\xff\xc0", 5, struct.pack(">HH", huge, huge)),
        tiff,
        codestream,
    ]:
        with pytest.raises(tenon.Error, match="expected 1 to 268435456 pixels, found"):
            decode(file)


def test_errors_name_their_cause(rng, decode):
    image = picture(rng)
    progressive = encode(image, "JPEG", progressive=True)
    first_scan = progressive.index(b"\xff\xda")
    scan = progressive[first_scan : progressive.index(b"\xff\xc4", first_scan)]
    scan = scan[:13] + b"\0" + scan[14:]  # With no bits left for later, a scan may be repeated.
    for file, cause in [
        (b"GIF89a", "found 6 bytes that are none of them"),
        (encode(image, "JPEG")[:-50], "as JPEG: the file is cut short"),
        (progressive[:first_scan] + scan * 300 + b"\xff\xd9", "expected at most 256 scans"),
        (replaced(encode(image, "PNG"), b"IHDR", 7, b"\1"), "as PNG: IHDR: CRC error"),
        (encode(image, "WEBP", save_all=True, append_images=[picture(rng)]), "an animation"),
        (b"P2 1 1 7 8", "as PNM: expected samples up to 7, found 8"),
        (bmp(1, 1, 24, 4, b"", [0]), "as BMP: cannot read compression 4"),
        (encode(picture(rng, "F"), "TIFF"), "as TIFF: .*32-bit samples"),
    ]:
        with pytest.raises(tenon.Error, match=cause):
            decode(file)


def test_only_the_library_links_codecs(build_dir):
    def codecs_of(path):
        return [codec for codec in CODECS if f"lib{codec}" in tool("readelf", "-d", path)]

    plugins = build_dir / "lib/tenon/plugins"
    assert codecs_of(plugins / LIBRARY) == CODECS
    assert codecs_of(plugins / "libtenon_cpu.so") == codecs_of(build_dir / "lib/libtenon.so") == []


def test_the_library_is_opened_when_needed_and_missed_by_name(install):  # noqa: F811
    shutil.copy(install.cpu, install.plugins)
    file = np.frombuffer(b"P5 1 1 255 x", np.uint8)
    onnx.save(op_model("ImageDecoder", [Constant(file)])[0], install.root / "decode.onnx")

    absent = install.tenon("run", "decode.onnx")
    assert absent.returncode == 1
    assert "ImageDecoder" in absent.stderr
    assert f"no operator library (libtenon_ops_*.so) in {install.plugins}" in absent.stderr

    library = (install.cpu.parent / LIBRARY).read_bytes()
    (install.plugins / LIBRARY).write_bytes(library.replace(b"libwebp.so", b"libgone.so"))
    broken = install.tenon("run", "decode.onnx")
    assert broken.returncode == 1
    error = broken.stderr[broken.stderr.index("ImageDecoder") :]
    assert LIBRARY in error and "libgone.so" in error

    (install.plugins / LIBRARY).write_bytes(library)
    assert "120" in install.tenon("run", "decode.onnx").stdout
    assert install.reports()["image_decoder"]["available"]
    unneeded = install.run(LD_DEBUG="files")
    assert unneeded.returncode == 0 and LIBRARY not in unneeded.stderr
