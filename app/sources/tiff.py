"""The parts of TIFF that Pillow lacks: telling pages from other images, and gray with alpha."""

import io
import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

from ..errors import MalformedInputError

_WHITE_IS_ZERO, _BLACK_IS_ZERO = 0, 1  # values of PhotometricInterpretation
_UNSPECIFIED, _ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = 0, 1, 2  # values of ExtraSamples
_REDUCED_OR_MASK_BITS = 0b101  # of NewSubfileType
_REDUCED_SUBFILE_TYPE = 2
_SEPARATE_PLANES = 2  # a value of PlanarConfiguration
_BIGTIFF_VERSION = 43
_Tag = ExifTags.Base


def register_pixel_formats() -> None:
    """Make Pillow load the raw bytes of gray pixels with an extra sample, for `split_samples`."""
    for byte_order, photometric, (bit_count, mode), extra_sample in itertools.product(
        (b"II", b"MM"),
        (_WHITE_IS_ZERO, _BLACK_IS_ZERO),
        ((8, "LA"), (16, "RGBA")),
        (_UNSPECIFIED, _ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA),
    ):
        key = byte_order, photometric, (1,), 1, (bit_count, bit_count), (extra_sample,)
        TiffImagePlugin.OPEN_INFO[key] = mode, mode


def is_white_zero(image: Image.Image) -> bool:
    return getattr(image, "tag_v2", {}).get(_Tag.PhotometricInterpretation) == _WHITE_IS_ZERO


def is_gray_with_extra_sample(image: Image.Image) -> bool:
    return (
        isinstance(image, TiffImagePlugin.TiffImageFile)
        and image.mode in ("LA", "RGBA")
        and image.tag_v2.get(_Tag.SamplesPerPixel) == 2
    )


def check_sample_layout(image: Image.Image) -> None:
    """Reject 16-bit gray with an extra sample in a separate plane, which Pillow cannot load."""
    tags = getattr(image, "tag_v2", {})
    is_planar = tags.get(_Tag.PlanarConfiguration) == _SEPARATE_PLANES
    if is_planar and image.mode == "RGBA" and is_gray_with_extra_sample(image):
        raise MalformedInputError(
            "A 16-bit gray TIFF file with alpha must have PlanarConfiguration=1, not 2.",
            "invalid_image",
        )


def split_samples(image: Image.Image) -> tuple[NDArray[np.float32], NDArray[np.uint8] | None]:
    """Return the stored gray values, not premultiplied, and the alpha values, if there are any.

    `image` must be loaded, and satisfy `is_gray_with_extra_sample`.
    """
    assert isinstance(image, TiffImagePlugin.TiffImageFile)
    samples = np.asarray(image)
    if image.mode == "RGBA":
        byte_order = "=" if image.use_load_libtiff else "<" if image.tag_v2.prefix == b"II" else ">"
        samples = samples.view(f"{byte_order}u2")
    values, alpha = samples[..., 0].astype(np.float32), samples[..., 1]
    max_alpha = np.iinfo(samples.dtype).max
    [extra_sample] = image.tag_v2[_Tag.ExtraSamples]
    if extra_sample == _ASSOCIATED_ALPHA:
        values *= np.float32(max_alpha) / np.maximum(alpha, 1)
    if extra_sample == _UNSPECIFIED:
        return values, None
    return values, (alpha // (max_alpha // 255)).astype(np.uint8)


def find_page_frames(file: io.BytesIO, max_frame_count: int | None = None) -> list[int]:
    """Return the indices of the frames that are pages, not thumbnails, pyramid levels or masks.

    Only the first `max_frame_count` frames are read. If none claims to be a page, the largest are.
    """
    frames = list(itertools.islice(_iter_frames(file), max_frame_count))
    page_frames = [index for index, (_, is_page) in enumerate(frames) if is_page]
    max_width = max(width for width, _ in frames)
    return page_frames or [index for index, (width, _) in enumerate(frames) if width == max_width]


def _iter_frames(file: io.BytesIO) -> Iterator[tuple[int, bool]]:
    """Yield each frame's width, and whether its tags declare a full-resolution image."""
    file.seek(0)
    header = file.read(8)
    if _BIGTIFF_VERSION in header[2:4]:
        header += file.read(8)
    tags = TiffImagePlugin.ImageFileDirectory_v2(header)
    visited_offsets = {0}
    while tags.next not in visited_offsets:
        visited_offsets.add(tags.next)
        file.seek(tags.next)
        tags.load(file)
        is_auxiliary = (
            tags.get(_Tag.NewSubfileType, 0) & _REDUCED_OR_MASK_BITS
            or tags.get(_Tag.SubfileType) == _REDUCED_SUBFILE_TYPE
        )
        yield tags.get(_Tag.ImageWidth, 0), not is_auxiliary
