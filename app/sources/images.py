"""Decoding of image files to upright, opaque, 8-bit images."""

import contextlib
import io
import math
import re
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from ..errors import LimitExceededError, MalformedInputError, RequestError, check_limit
from ..imaging.grayscale import convert_to_gray, may_need_chroma
from ..imaging.region import compute_squared_size, is_anisotropic
from . import tiff
from .transparency import flatten_alpha

_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "AVIF")
# Pillow's codecs and OpenCV report a failed allocation with their own exceptions.
_ALLOCATION_FAILURE = re.compile(
    "out of memory|decoder error -9|insufficient memory", re.IGNORECASE
)
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)
_MIN_PIXELS_FOR_CHROMA_PROBE = 1_000_000
_BASE_OUTLIER_COUNT = 8  # hot pixels; one more is allowed per 100,000 pixels
_TRANSPOSE_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.MAX_IMAGE_PIXELS = None  # `check_pixel_count` enforces `max_pixels` instead
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # editors write megabytes of XMP
tiff.register_pixel_formats()
warnings.filterwarnings("ignore", module=r"PIL\.")  # an operator cannot act on clients' metadata


@contextlib.contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Convert a decoder's exception to a `RequestError`."""
    try:
        yield
    except UnidentifiedImageError:
        raise MalformedInputError(
            "The image is not a PNG, JPEG, WebP, AVIF, HEIC, TIFF, BMP, GIF or PDF file.",
            "invalid_image",
        ) from None
    except RequestError:
        raise
    except Exception as error:  # Pillow raises nearly every built-in exception on damaged files
        if isinstance(error, MemoryError) or _ALLOCATION_FAILURE.search(str(error)):
            raise LimitExceededError(
                "The decoder ran out of memory. Send the image at a lower resolution."
            ) from None
        raise MalformedInputError(
            "The image file is damaged or truncated.", "invalid_image"
        ) from None


def read_header(file: io.BytesIO) -> Image.Image:
    """Open an image without decoding its pixels. For HEIC, use `heif.read_header`."""
    return Image.open(file, formats=_FORMATS)


def check_pixel_count(image: Image.Image, max_pixels: int) -> None:
    check_limit(max_pixels, image.width * image.height, "pixels in the image", "max_pixels")


def count_pixels(image: Image.Image, max_pixels: int) -> int:
    """Return the pixel count of the current frame once it is resampled to square pixels."""
    return math.prod(compute_squared_size(image.size, get_densities(image), max_pixels))


def request_grayscale(image: Image.Image, file: io.BytesIO) -> None:
    """Make `decode_image` return a color JPEG file in mode L. `file` is a second handle to it.

    The luma alone takes half the time and a quarter of the memory, so the chroma of a large image
    is decoded only if a thumbnail shows that its text may need it.
    """
    if not isinstance(image, JpegImagePlugin.JpegImageFile) or image.mode != "RGB":
        return
    needs_chroma = True
    if image.width * image.height >= _MIN_PIXELS_FOR_CHROMA_PROBE:
        thumbnail = read_header(file)
        thumbnail.draft("YCbCr", (1, 1))
        needs_chroma = may_need_chroma(thumbnail)
    image.draft("YCbCr" if needs_chroma else "L", None)


def decode_image(image: Image.Image) -> Image.Image:
    """Decode the current frame to an opaque image in mode L or RGB, with EXIF rotation applied.

    `info["dpi"]` of the result has the upright axes' densities if its pixels are not square, and is
    absent otherwise.
    """
    tiff.check_sample_layout(image)
    densities = get_densities(image)
    image.load()
    transpose = _TRANSPOSE_BY_EXIF_ORIENTATION.get(get_exif_orientation(image))
    if densities and get_exif_orientation(image) in _AXIS_SWAPPING_ORIENTATIONS:
        densities = densities[::-1]
    image = _convert_to_8_bit(image)
    if image.has_transparency_data:
        image = flatten_alpha(image if image.mode == "RGBA" else image.convert("RGBA"))
    if image.mode == "YCbCr" and image.format != "TIFF":  # see `request_grayscale`
        image = convert_to_gray(image)
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    if transpose is not None:
        image = image.transpose(transpose)
    image.info.pop("dpi", None)
    if densities:
        image.info["dpi"] = densities
    return image


def decode_and_close(image: Image.Image) -> Image.Image:
    """Call `decode_image` on a single-page file, and free its pixels if the result is a copy."""
    decoded_image = decode_image(image)
    if decoded_image is not image:
        image.close()
    return decoded_image


def get_exif_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # the pixels are usable even if the metadata is corrupt
        return 1


def get_densities(image: Image.Image) -> tuple[float, float] | None:
    """Return the densities along `image.size`, in any unit, unless the pixels are square.

    Call this before `load`: Pillow applies a TIFF file's orientation itself, and then deletes it.
    """
    for key in ("jfif_density", "aspect", "resolution", "dpi"):
        with contextlib.suppress(KeyError, TypeError, ValueError):  # absent or corrupt
            horizontal, vertical = map(float, image.info[key])
            if not is_anisotropic((horizontal, vertical)):
                return None
            if (
                image.format == "TIFF"
                and get_exif_orientation(image) in _AXIS_SWAPPING_ORIENTATIONS
            ):
                return vertical, horizontal
            return horizontal, vertical
    return None


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Convert the pixel formats that Pillow does not convert correctly to mode L or LA."""
    if tiff.is_gray_with_extra_sample(image):
        values, alpha = tiff.split_samples(image)
    elif image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
        key = image.info.get("transparency")
        alpha = None if key is None else (values != key) * np.uint8(255)
    else:
        return image
    if image.mode != "LA":
        _normalize_range(values)
    pixels = values.clip(0, 255, out=values).round(out=values).astype(np.uint8)
    result = Image.fromarray(~pixels if tiff.is_white_zero(image) else pixels)
    if alpha is not None:
        result.putalpha(Image.fromarray(alpha))
    return result


def _normalize_range(values: NDArray[np.float32]) -> None:
    """Scale `values` in place so that their maximum, excluding outliers, becomes 255.

    The mode does not determine the range: such files use anything from 10 to 32 bits.
    """
    outlier_count = min(_BASE_OUTLIER_COUNT + values.size // 100_000, values.size // 100)
    ranks = [outlier_count, -1 - outlier_count]
    min_value, max_value = np.partition(values, ranks, axis=None)[ranks]
    black_level = min(min_value, 0)
    values -= black_level
    values *= 255 / (max_value - black_level or 1)
