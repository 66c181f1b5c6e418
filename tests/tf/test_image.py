"""Image ops, against TensorFlow's."""

import struct
import zlib
from itertools import product

import numpy as np
import pytest
import tensorflow as tf
from harness import FLOATS, SIGNED, case, random_tensor
from string_arrays import string

GRIDS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
SIZES = [([1, 1], [3, 2]), ([5, 7], [5, 7]), ([4, 6], [9, 13]), ([17, 23], [3, 10]), ([6, 5], [1, 1])]


def picture(rng, channels, dtype=np.uint8):
    y, x, c = np.ogrid[:45, :70, :channels]
    brightness = (np.sin(y / 7 + c) + np.cos(x / 9 - c) + rng.uniform(2, 2.2, (45, 70, channels))) / 4.2
    return (brightness * np.iinfo(dtype).max).astype(dtype)


def palette_png(is_transparent):
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", 4, 2, 2, 3, 0, 0, 0)), (b"PLTE", bytes(range(10, 250, 20)))]
    chunks += [(b"tRNS", b"\x00\x80")] * is_transparent + [(b"IDAT", zlib.compress(b"\0\x1b\0\xe4")), (b"IEND", b"")]
    framed = (struct.pack(">I", len(b)) + name + b + struct.pack(">I", zlib.crc32(name + b)) for name, b in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def gif(frames):
    """Each frame is its left edge and its rows. Color 3 is transparent. No pixel is compressed."""
    file = b"GIF89a" + struct.pack("<HHBBB", 3, 2, 0x81, 0, 0) + bytes(range(10, 250, 20))
    for left, rows in frames:
        codes = bytes([0x80, *np.ravel(rows), 0x81])
        file += b"!\xf9\x04\x01\0\0\x03\0," + struct.pack("<HHHHB", left, 0, len(rows[0]), len(rows), 0)
        file += bytes([7, len(codes)]) + codes + b"\0"
    return file + b";"


def bmp(rng, channels, height):
    pixels = rng.bytes(abs(height) * ((5 * channels + 3) // 4 * 4))
    return b"BM" + struct.pack("<IIIIiiHH24x", 54 + len(pixels), 0, 54, 40, 5, height, 1, 8 * channels) + pixels


def test_png(check, rng):
    images = [picture(rng, channels, dtype) for channels in (1, 2, 3, 4) for dtype in (np.uint8, np.uint16)]
    files = [*(tf.io.encode_png(image).numpy() for image in images), palette_png(True)]
    options = list(product(files, [0, 1, 3, 4], [tf.uint8, tf.uint16]))
    check(case("DecodePng", contents=string(f), channels=c, dtype=t) for f, c, t in options)
    check(case("DecodeImage", contents=string(f), dtype=tf.float32) for f in [*files, palette_png(False)])

    def decoded(results):
        return [tf.io.decode_png(file, dtype=tf.uint16).numpy() for file in np.array(results[0], object).flat]

    check(case("EncodePng", image=x, compression=3).up_to(decoded) for x in [*images, np.stack(images[:1] * 2)])
    check.errors(case("DecodePng", contents=string(file)) for file in (files[0][:99], b"", b"text"))
    check.errors(case("EncodePng", image=np.zeros(shape, np.uint8)) for shape in ([2, 2], [2, 2, 5]))


def test_jpeg(check, rng):
    styles = [{}, {"progressive": True, "quality": 50}, {"chroma_downsampling": False, "optimize_size": True}]
    styles.append({"density_unit": "cm", "x_density": 7, "xmp_metadata": "<x/>"})
    images = [picture(rng, 1), picture(rng, 3)]
    check(case("EncodeJpeg", image=image, **style) for image in images for style in styles)
    check(case("EncodeJpegVariableQuality", images=image, quality=np.int32(30)) for image in images)
    files = [string(tf.raw_ops.EncodeJpeg(image=image, **style).numpy()) for image in images for style in styles[:3]]
    options = [{}, {"channels": 1}, {"channels": 3}, {"ratio": 4}, {"dct_method": "INTEGER_ACCURATE"}]
    check(case("DecodeJpeg", contents=f, **o) for f in files for o in [*options, {"fancy_upscaling": False}])
    check(case("DecodeImage", contents=files[3], dtype=dtype) for dtype in (tf.uint16, tf.float32))
    check(case(op, contents=files[3]) for op in ("ExtractJpegShape", "DecodePng", "DecodeGif"))
    windows = [[0, 0, 45, 70], [17, 49, 20, 5], [44, 69, 1, 1]]
    check(case("DecodeAndCropJpeg", contents=f, crop_window=np.int32(w)) for f in files for w in windows)

    cut = string(files[3].item()[:-200])
    check([case("DecodeJpeg", contents=cut, try_recover_truncated=True).up_to(lambda results: [results[0][:16]])])
    check.errors(case("DecodeJpeg", contents=x, **o) for x, o in [(cut, {}), (files[0], {"ratio": 3})])
    windows = [[0, 0, 46, 1], [-1, 0, 1, 1], [0, 0, 0, 1], [0, 0, 1]]
    check.errors(case("DecodeAndCropJpeg", contents=files[0], crop_window=np.int32(w)) for w in windows)
    check.errors([case("EncodeJpeg", image=picture(rng, 4)), case("EncodeJpeg", image=images[0], format="rgb")])


def test_gif_and_bmp(check, rng):
    first = (0, [[0, 1, 2], [3, 1, 0]])
    files = [string(gif(frames)) for frames in ([first], [first, (1, [[3, 0]]), (0, [[2], [2]])])]
    check.agree(case(op, contents=file) for op in ("DecodeGif", "DecodeImage", "DecodePng") for file in files)
    small, large = (1, [[1, 2]]), (0, [[0, 1, 2, 1]] * 3)
    unlike_screen = [string(gif(frames)) for frames in ([small], [large], [small, large], [large, (5, [[1]])])]
    check(case("DecodeImage", contents=file, expand_animations=e) for file in unlike_screen for e in (False, True))
    check([case("DecodeImage", contents=files[1], expand_animations=False, dtype=tf.uint16)])
    bitmaps = [string(bmp(rng, channels, height)) for channels in (1, 3, 4) for height in (3, -2)]
    check(case("DecodeBmp", contents=file, channels=channels) for file in bitmaps for channels in (0, 3, 4))
    check.errors(case("DecodeBmp", contents=file) for file in (files[0], string(bitmaps[0].item()[:-9])))


@pytest.mark.parametrize("method", ["NearestNeighbor", "Bilinear", "Bicubic", "Area"])
def test_resize(check, rng, method):
    def resize(shape, size, dtype=tf.float32, **grid):
        images = random_tensor(rng, dtype, shape)
        return case(f"Resize{method}", images=images, size=np.int32(size), **grid).within(2e-4)

    grids = GRIDS[:2] if method == "Area" else GRIDS
    check(resize([2, *old, c], new, **grid) for (old, new), c, grid in product(SIZES, [1, 3, 5], grids))
    check(resize([1, 4, 6, 3], [7, 5], dtype) for dtype in [*FLOATS, *SIGNED, tf.uint8, tf.uint16])
    check([resize([3, 120, 90, 3], [200, 170]), resize([0, 2, 2, 1], [3, 3])])
    wrong = [([2, 2, 1], [3, 3]), ([1, 2, 2, 1], [0, 3]), ([1, 2, 2, 1], [3]), ([1, 0, 2, 1], [3, 3])]
    check.errors(resize(shape, size) for shape, size in wrong)


def test_flat_areas_stay_exact(check):
    white = np.full([1, 7, 9, 3], 255, np.uint8)
    check(case("ResizeBilinear", images=white, size=[17, 5], **grid).within(0) for grid in GRIDS)


def test_resize_gradients(check, rng):
    cases = []
    for (old, new), grid, dtype in product(SIZES, GRIDS, [tf.float32, tf.float64]):
        grads, image = random_tensor(rng, tf.float32, [2, *new, 3]), random_tensor(rng, dtype, [2, *old, 3])
        ops = ("ResizeBilinearGrad", "ResizeBicubicGrad")
        cases += [case(op, grads=grads, original_image=image, **grid).within(1e-4) for op in ops]
        cases.append(case("ResizeNearestNeighborGrad", grads=image, size=np.int32(new), **grid))
    check(cases)
    check.errors([case("ResizeBilinearGrad", grads=grads[0], original_image=image)])
