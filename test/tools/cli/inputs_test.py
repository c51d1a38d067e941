"""Input files as people save them give the same values as clean ones. Pillow is the oracle."""

import shutil
import struct
import zlib

import numpy as np
import pytest
from command_line import (
    DIGITS,
    SEVEN,
    error_of,
    node,
    outputs_of,
    partita,
    save_array,
    save_model,
)
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 13, 3), "u1")
PICTURE = Image.fromarray(PIXELS)


@pytest.fixture
def seen(tmp_path):
    """What a model with that input gets from a file."""

    def read(path, shape, *options, dtype="f4"):
        model = save_model(
            tmp_path / "m.onnx", [node("Identity", ["x"], "y")], {"x": (dtype, shape)}
        )
        return outputs_of(tmp_path, model, "--input", path, "--backends", "CpuRef", *options)[0]

    return read


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, lambda a: a.astype(">f4"), lambda a: np.asfortranarray(a.astype(">f8"))],
    ids=["fortran", "big-endian", "float64"],
)
def test_arrays_in_any_order(tmp_path, seen, convert):
    array = np.arange(24, dtype="f4").reshape(2, 3, 4)
    path = save_array(tmp_path / "a=b é.npy", convert(array))
    np.testing.assert_array_equal(seen(path, [2, 3, 4]), array, strict=True)


@pytest.mark.parametrize("array", [np.array(True), np.zeros((0, 2), "f2"), np.array([2**62 + 1])])
def test_scalars_empty_arrays_and_large_integers_come_back(tmp_path, seen, array):
    path = save_array(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(seen(path, array.shape, dtype=array.dtype), array, strict=True)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, "png") for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
    + [(mode, "bmp") for mode in ("RGB", "RGBA", "L", "P", "1")]
    + [(mode, "jpg") for mode in ("RGB", "L", "CMYK")]
    + [(mode, "webp") for mode in ("RGB", "RGBA")],
)
def test_images_of_every_kind(tmp_path, seen, mode, suffix):
    path = tmp_path / f"picture.{suffix}"
    PICTURE.convert(mode).save(path)
    expected = np.asarray(Image.open(path).convert("RGB"))
    np.testing.assert_allclose(seen(path, ["h", "w", 3]), expected, atol=suffix == "jpg")


ALPHA = np.random.default_rng(1).integers(0, 256, (10, 13, 1), "u1")
ALPHA[:3, :4] = 0
GLASS = Image.fromarray(np.dstack([PIXELS, ALPHA]))


def laid_on(colour, picture):
    canvas = Image.new("RGBA", picture.size, colour)
    return np.asarray(Image.alpha_composite(canvas, picture.convert("RGBA")).convert("RGB"))


@pytest.mark.parametrize(
    ("picture", "name", "options"),
    [
        (GLASS, "a.png", {}),
        (GLASS.convert("LA"), "a.png", {}),
        (GLASS.quantize(16), "a.png", {}),
        (PICTURE.quantize(4), "a.png", {"transparency": 1, "bits": 2}),
        (PICTURE, "a.png", {"transparency": tuple(PIXELS[2, 3].tolist())}),
        (Image.fromarray(PIXELS[..., 0]), "a.png", {"transparency": int(PIXELS[2, 3, 0])}),
        (GLASS, "a.webp", {"lossless": True}),
        (GLASS, "a.webp", {}),
    ],
    ids=["rgba", "grey", "palette", "palette key", "rgb key", "grey key", "lossless", "lossy"],
)
def test_transparent_pixels_lie_on_white(tmp_path, seen, picture, name, options):
    picture.save(tmp_path / name, **options)
    saved = Image.open(tmp_path / name)
    assert np.asarray(saved.convert("RGBA"))[..., 3].min() < 128
    np.testing.assert_allclose(seen(tmp_path / name, [10, 13, 3]), laid_on("white", saved), atol=1)


def deep_png(samples, colour_type, key=b""):
    """Pillow cannot write 16 bits with transparency."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    chunks = [b"IHDR" + struct.pack(">IIBB3x", 13, 10, 16, colour_type)]
    chunks += [b"tRNS" + key] * bool(key) + [b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def test_16_bit_transparency(tmp_path, seen):
    path = tmp_path / "deep.png"
    for picture, colour_type in (GLASS, 6), (GLASS.convert("LA"), 4):
        path.write_bytes(deep_png(np.asarray(picture).astype("u2") * 257, colour_type))
        np.testing.assert_allclose(seen(path, [10, 13, 3]), laid_on("white", picture), atol=1)
    # The key is compared in all 16 bits.
    path.write_bytes(deep_png(np.tile([256, 257] + [0] * 11, (10, 1)), 0, key=b"\1\0"))
    assert seen(path, [10, 13, 1])[0, :3, 0].tolist() == [255, 1, 0]


@pytest.mark.parametrize(("header", "compression"), [(40, 0), (40, 6), (56, 3), (124, 3)])
def test_a_bmp_has_alpha_unless_it_is_zero_throughout(tmp_path, seen, header, compression):
    fields = struct.pack("<IiiHHI20x", header, 13, -10, 1, 32, compression)
    fields = (fields + struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)).ljust(header, b"\0")
    for alpha, expected in (ALPHA, laid_on("white", GLASS)), (0 * ALPHA, PIXELS):
        pixels = np.dstack([PIXELS[..., ::-1], alpha]).tobytes()
        (tmp_path / "a.bmp").write_bytes(
            struct.pack("<2s8xI", b"BM", 14 + len(fields)) + fields + pixels
        )
        np.testing.assert_allclose(seen(tmp_path / "a.bmp", [10, 13, 3]), expected, atol=1)


@pytest.mark.parametrize(
    ("given", "colour"),
    [
        ("Black", "black"),
        ("#10fF80",) * 2,
        ("#f80",) * 2,
        ("1, 20,255", "#0114ff"),
        ("9", "#090909"),
    ],
)
def test_the_background_is_rgb_in_any_order_of_channels(tmp_path, seen, given, colour):
    GLASS.save(tmp_path / "a.png")
    actual = seen(tmp_path / "a.png", [10, 13, 3], "--background", given, "--channels", "bgr")
    np.testing.assert_allclose(actual[..., ::-1], laid_on(colour, GLASS), atol=1)


@pytest.mark.parametrize("given", ["mauve", "#12345", "1,2", "0,0,256", "-1"])
def test_a_wrong_background_is_wrong_usage(given):
    assert "--background" in error_of("run", DIGITS, "-i", SEVEN, f"--background={given}", status=2)


def test_a_drawing_that_the_background_hides_is_an_error(tmp_path):
    path, ink = tmp_path / "seven.png", Image.open(SEVEN).convert("L")
    canvas = Image.new("RGBA", ink.size, "white")
    canvas.putalpha(ink)
    canvas.save(path)
    options = [DIGITS, "--input", path, "--backends", "CpuRef"]
    assert f"{path}: the picture is blank" in error_of("run", *options)
    assert "--background black" in error_of("bench", *options)
    assert outputs_of(tmp_path, *options, "--background", "black")[0].argmax() == 7
    calibrate = [
        "compile",
        DIGITS,
        "-o",
        tmp_path / "m",
        "--cpu=native",
        "--calibrate",
        tmp_path / "in",
    ]
    (tmp_path / "in").mkdir()
    canvas.save(tmp_path / "in/seven.webp")
    assert "seven.webp: the picture is blank" in error_of(*calibrate)
    partita(*calibrate, "--background=black")
    Image.new("RGBA", (8, 8)).save(path)
    assert "every pixel is transparent" in error_of("run", *options)


def test_an_input_of_four_channels_keeps_the_alpha(tmp_path, seen):
    path = tmp_path / "a.png"
    GLASS.save(path)
    np.testing.assert_array_equal(seen(path, ["n", "h", "w", 4])[0], GLASS)
    bgra = seen(path, [1, 4, 10, 13], "--channels", "bgr", "--mean", "1,2,3,4")[0].transpose(
        1, 2, 0
    )
    np.testing.assert_array_equal(bgra + np.arange(1, 5), np.asarray(GLASS)[..., [2, 1, 0, 3]])
    # Pillow resizes premultiplied colours too, but keeps them in bytes.
    small = seen(path, [5, 6, 4])
    expected = np.asarray(GLASS.convert("RGBa").resize((6, 5), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(small[..., :3] * small[..., 3:] / 255, expected[..., :3], atol=2)
    np.testing.assert_allclose(small[..., 3], expected[..., 3], atol=1)
    PICTURE.save(path)
    np.testing.assert_array_equal(seen(path, [10, 13, 4]), PICTURE.convert("RGBA"))


def test_an_animated_webp_is_refused(tmp_path):
    PICTURE.save(tmp_path / "a.webp", save_all=True, append_images=[ImageOps.flip(PICTURE)])
    assert "is an animation" in error_of("run", DIGITS, "--input", tmp_path / "a.webp")


def test_a_16_bit_image_is_scaled_to_255_and_loses_no_level(tmp_path, seen):
    path, levels = tmp_path / "deep.png", np.arange(130, dtype="u2").reshape(10, 13) ** 2 * 3
    Image.fromarray(levels).save(path)
    np.testing.assert_allclose(seen(path, [1, 10, 13])[0], levels / 257, rtol=1e-6)
    np.testing.assert_array_equal(seen(path, [10, 13], "--scale=257", dtype="u2"), levels)
    np.testing.assert_array_equal(seen(path, [10, 13], dtype="u1"), np.round(levels / 257))


@pytest.mark.parametrize(
    ("orientation", "suffix"), [(i, "png") for i in range(2, 9)] + [(6, "jpg"), (6, "webp")]
)
def test_exif_turns_an_image(tmp_path, seen, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    exif[0x112] = orientation
    PICTURE.save(path, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    np.testing.assert_allclose(seen(path, ["h", "w", 3]), expected, atol=suffix == "jpg")


@pytest.mark.parametrize("size", [(5, 4), (20, 31)])
def test_an_image_is_resized_and_normalized(tmp_path, seen, size):
    PICTURE.save(tmp_path / "p.png")
    options = ["--mean", "104,117,123", "--scale", "1/2", "--channels", "bgr"]
    actual = seen(tmp_path / "p.png", ["n", 3, *size], *options)
    resized = np.asarray(PICTURE.resize(size[::-1], Image.Resampling.BILINEAR))
    expected = (resized[..., ::-1] - np.array([104, 117, 123])) / 2
    np.testing.assert_allclose(actual, expected.transpose(2, 0, 1)[None], atol=0.5)


def test_a_letterbox_keeps_the_proportions(tmp_path, seen):
    PICTURE.save(tmp_path / "p.png")
    actual = seen(tmp_path / "p.png", [1, 14, 13, 1], "--fit", "letterbox", dtype="u1")
    expected = np.pad(np.asarray(PICTURE.convert("L")), ((2, 2), (0, 0)))
    np.testing.assert_allclose(actual[0, ..., 0], expected.astype(int), atol=1)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "npy"])
def test_a_truncated_file_is_an_error(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    np.save(path, PIXELS) if suffix == "npy" else PICTURE.save(path)
    path.write_bytes(path.read_bytes()[:-40])
    assert str(path) in error_of("run", DIGITS, "--input", path, "--backends", "CpuRef")


@pytest.mark.parametrize("option", ["--input", "--labels", "--target"])
def test_a_git_lfs_pointer_is_named_in_place_of_any_file(tmp_path, option):
    path = tmp_path / "pointer"
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 9\n")
    assert f"{path}: this is a Git LFS pointer" in error_of("run", DIGITS, option, path)


def test_paths_may_have_spaces_and_accents(tmp_path):
    folder = tmp_path / "mes données, 2"
    folder.mkdir()
    model, image = (shutil.copy(file, folder) for file in (DIGITS, SEVEN))
    artifact, dump = folder / "modèle compilé", folder / "étapes"
    partita("compile", model, "-o", artifact, "--cpu", "native", "--dump-dir", dump)
    assert list(dump.glob("*.s"))
    assert outputs_of(folder, artifact, "--input", f"image={image}")[0].argmax() == 7


def test_labels_may_have_crlf_and_a_byte_order_mark(tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_bytes("\ufeff".encode() + "".join(f"n°{i}\r\n" for i in range(10)).encode())
    lines = partita("run", DIGITS, "--input", SEVEN, "--labels", labels).stdout.split("\n")
    assert lines[2].split()[:2] == ["class", "7"] and lines[2].endswith(" n°7")
