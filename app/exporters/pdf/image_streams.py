"""Image XObjects for a frame of an image file: its own compressed data, or else a lossless copy."""

import io
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
import pikepdf
from numpy.typing import NDArray
from pikepdf import Dictionary, Name
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from ...sources import images, tiff
from .objects import create_stream

_Tag = ExifTags.Base
_DEVICE_SPACES = {1: Name.DeviceGray, 3: Name.DeviceRGB, 4: Name.DeviceCMYK}
_ICC_SIGNATURES = {1: b"GRAY", 3: b"RGB ", 4: b"CMYK"}
_JPEG_HUFFMAN_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_JPEG_OTHER_FRAME_MARKERS = (0xC3, 0xC5, 0xC6, 0xC7, 0xC9, 0xCA, 0xCB, 0xCD, 0xCE, 0xCF)
_DEFLATE_LEVEL = 3
_PNG_SIGNATURE_BYTES, _PNG_BIT_DEPTH_OFFSET, _PNG_PREDICTOR = 8, 24, 15
_PNG_COMPONENT_COUNTS, _PNG_PALETTE_TYPE = {0: 1, 2: 3, 3: 1}, 3  # by color type, without alpha
_LOSSLESS_MODES = ("1", "L", "P", "RGB", "I;16", "I;16B", "CMYK")
_TIFF_RGB, _TIFF_LOW_BIT_FIRST, _TIFF_2D_CODING = 2, 2, 1
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class EmbeddedFrame(NamedTuple):
    strips: list[pikepdf.Stream]
    """Images of one width, from top to bottom."""
    orientation: int
    """The EXIF orientation that the placement must apply."""


def embed_frame(pdf: pikepdf.Pdf, image: Image.Image, data: bytes) -> EmbeddedFrame:
    """Embed the current frame of `image`, which is not loaded yet. `data` is its file."""
    if strips := _copy_streams(pdf, image, data):
        frame = EmbeddedFrame(strips, images.get_exif_orientation(image))
    elif _has_16_bit_color(image, data):
        frame = _encode_16_bit_color(pdf, image, data)
    else:
        frame = _encode_pixels(pdf, image)
    if profile := image.info.get("icc_profile"):
        _attach_profile(pdf, frame.strips, profile)
    return frame


def _copy_streams(pdf: pikepdf.Pdf, image: Image.Image, data: bytes) -> list[pikepdf.Stream]:
    """Return the compressed data as it is, or an empty list if PDF has no filter for it."""
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        return _copy_jpeg(pdf, data, is_inverted=image.mode == "CMYK")
    if isinstance(image, PngImagePlugin.PngImageFile) and not image.has_transparency_data:
        return _copy_png(pdf, data)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _copy_fax(pdf, image, data) or _copy_tiff_jpeg(pdf, image, data)
    return []


def _create_image(
    pdf: pikepdf.Pdf, data: bytes, size: tuple[int, int], bit_count: int, **entries: Any
) -> pikepdf.Stream:
    width, height = size
    return pdf.make_stream(
        data, Subtype=Name.Image, Width=width, Height=height, BitsPerComponent=bit_count, **entries
    )


def _copy_jpeg(
    pdf: pikepdf.Pdf, data: bytes, *, is_inverted: bool = False, **entries: Any
) -> list[pikepdf.Stream]:
    offset = 2
    while data[offset] == 0xFF and (marker := data[offset + 1]) not in _JPEG_OTHER_FRAME_MARKERS:
        if marker in _JPEG_HUFFMAN_FRAME_MARKERS:
            bit_count, height, width, components = struct.unpack_from(">BHHB", data, offset + 4)
            entries |= {"Filter": Name.DCTDecode, "ColorSpace": _DEVICE_SPACES[components]}
            entries |= {"Decode": [1, 0] * components} if is_inverted else {}
            return [_create_image(pdf, data, (width, height), bit_count, **entries)]
        offset += 1 if marker == 0xFF else 2 + int.from_bytes(data[offset + 2 : offset + 4])
    return []


def _copy_png(pdf: pikepdf.Pdf, data: bytes) -> list[pikepdf.Stream]:
    chunks, offset = dict[bytes, bytearray](), _PNG_SIGNATURE_BYTES
    while offset + 8 <= len(data) and b"IEND" not in chunks:
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        chunks.setdefault(chunk_type, bytearray()).extend(data[offset + 8 : offset + 8 + length])
        offset += length + 12
    width, height, bit_count, color_type, interlace = struct.unpack(">IIBB2xB", chunks[b"IHDR"])
    if interlace or not (components := _PNG_COMPONENT_COUNTS.get(color_type)):
        return []
    color_space: Any = _DEVICE_SPACES[components]
    if color_type == _PNG_PALETTE_TYPE:
        palette = bytes(chunks[b"PLTE"])
        color_space = [Name.Indexed, Name.DeviceRGB, len(palette) // 3 - 1, palette]
    parameters = Dictionary(
        Predictor=_PNG_PREDICTOR, Colors=components, BitsPerComponent=bit_count, Columns=width
    )
    entries = {"Filter": Name.FlateDecode, "DecodeParms": parameters, "ColorSpace": color_space}
    return [_create_image(pdf, bytes(chunks[b"IDAT"]), (width, height), bit_count, **entries)]


def _list_strips(image: TiffImagePlugin.TiffImageFile, data: bytes) -> list[bytes]:
    """Return the compressed strips, or an empty list for a tiled image."""
    offsets = image.tag_v2.get(_Tag.StripOffsets, ())
    lengths = image.tag_v2.get(_Tag.StripByteCounts, ())
    if len(offsets) != len(lengths) or sum(lengths) > len(data):
        return []
    return [data[start : start + length] for start, length in zip(offsets, lengths, strict=True)]


def _copy_fax(
    pdf: pikepdf.Pdf, image: TiffImagePlugin.TiffImageFile, data: bytes
) -> list[pikepdf.Stream]:
    """Copy CCITT data in one strip. Several strips would show seams, and cannot be concatenated."""
    tags, compression = image.tag_v2, image.info["compression"]
    if compression not in ("group3", "group4") or len(strips := _list_strips(image, data)) != 1:
        return []
    size = tags[_Tag.ImageWidth], tags[_Tag.ImageLength]
    parameters = Dictionary(
        K=-1, Columns=size[0], Rows=size[1], BlackIs1=not tiff.is_white_zero(image)
    )
    if compression == "group3":
        parameters.K, parameters.EndOfLine = tags.get(_Tag.T4Options, 0) & _TIFF_2D_CODING, True
    is_reversed = tags.get(_Tag.FillOrder) == _TIFF_LOW_BIT_FIRST
    stream = strips[0].translate(_REVERSED_BITS) if is_reversed else strips[0]
    entries = {"Filter": Name.CCITTFaxDecode, "DecodeParms": parameters}
    return [_create_image(pdf, stream, size, 1, ColorSpace=Name.DeviceGray, **entries)]


def _copy_tiff_jpeg(
    pdf: pikepdf.Pdf, image: TiffImagePlugin.TiffImageFile, data: bytes
) -> list[pikepdf.Stream]:
    """Make a JPEG file of each strip, by inserting the tables that the strips share."""
    tags = image.tag_v2
    if image.info["compression"] != "jpeg" or image.mode not in ("L", "RGB"):
        return []
    tables, entries = tags.get(_Tag.JPEGTables, b"")[2:-2], dict[str, Any]()
    if tags.get(_Tag.PhotometricInterpretation) == _TIFF_RGB:
        entries["DecodeParms"] = Dictionary(ColorTransform=0)
    strips = [
        stream
        for strip in _list_strips(image, data)
        for stream in _copy_jpeg(
            pdf, strip[:2] + tables + strip[2:], is_inverted=tiff.is_white_zero(image), **entries
        )
    ]
    has_all_rows = sum(int(strip.Height) for strip in strips) == tags[_Tag.ImageLength]
    return strips if has_all_rows else []


def _has_16_bit_color(image: Image.Image, data: bytes) -> bool:
    """Detect the frames of which Pillow would load only 8 bits."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.mode == "RGB" and image.tag_v2[_Tag.BitsPerSample] == (16, 16, 16)
    is_png_color = image.format == "PNG" and image.mode in ("RGB", "RGBA", "LA")
    return is_png_color and data[_PNG_BIT_DEPTH_OFFSET] == 16


def _encode_16_bit_color(pdf: pikepdf.Pdf, image: Image.Image, data: bytes) -> EmbeddedFrame:
    import cv2  # slow to import

    frame_range = image.tell(), image.tell() + 1
    buffer = np.frombuffer(data, np.uint8)
    _, [samples] = cv2.imdecodemulti(buffer, cv2.IMREAD_UNCHANGED, range=frame_range)
    stream = _compress_samples(pdf, samples[..., 2::-1])
    if samples.shape[2] > 3:
        stream.SMask = _compress_samples(pdf, samples[..., 3:])
    # OpenCV applies the orientation of a TIFF file only.
    orientation = 1 if image.format == "TIFF" else images.get_exif_orientation(image)
    return EmbeddedFrame([stream], orientation)


def _compress_samples(pdf: pikepdf.Pdf, samples: NDArray[Any]) -> pikepdf.Stream:
    """Compress unsigned `samples` of shape [height, width, components]."""
    height, width, components = samples.shape
    data = zlib.compress(samples.astype(samples.dtype.newbyteorder(">")).tobytes(), _DEFLATE_LEVEL)
    entries = {"Filter": Name.FlateDecode, "ColorSpace": _DEVICE_SPACES[components]}
    return _create_image(pdf, data, (width, height), 8 * samples.itemsize, **entries)


def _encode_pixels(pdf: pikepdf.Pdf, image: Image.Image) -> EmbeddedFrame:
    is_plain = image.mode in _LOSSLESS_MODES or image.mode in ("LA", "PA", "RGBA")
    is_inverted_16_bit = image.mode.startswith("I") and tiff.is_white_zero(image)
    if not is_plain or is_inverted_16_bit or tiff.is_gray_with_extra_sample(image):
        return EmbeddedFrame([_compress_pixels(pdf, images.decode_image(image))], 1)
    image.load()  # which applies and deletes the orientation of a TIFF file
    orientation = images.get_exif_orientation(image)
    if not image.has_transparency_data:
        return EmbeddedFrame([_compress_pixels(pdf, image)], orientation)
    color_mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    converted = image.convert(f"{color_mode}A")
    stream, alpha = _compress_pixels(pdf, converted.convert(color_mode)), converted.getchannel("A")
    if alpha.getextrema() != (255, 255):
        stream.SMask = _compress_pixels(pdf, alpha)
    return EmbeddedFrame([stream], orientation)


def _compress_pixels(pdf: pikepdf.Pdf, image: Image.Image) -> pikepdf.Stream:
    """Compress an opaque image losslessly: a bilevel one with CCITT, and others with Deflate."""
    if image.mode == "CMYK":
        return _compress_samples(pdf, np.asarray(image))
    pixels, file = image.copy(), io.BytesIO()  # a copy has no tags for `save` to write
    pixels.info.clear()
    if image.mode == "1":
        pixels.save(file, "TIFF", compression="group4", strip_size=image.width * image.height)
    else:
        pixels.save(file, "PNG", compress_level=_DEFLATE_LEVEL)
    [stream] = _copy_streams(pdf, images.read_header(file), file.getvalue())
    return stream


def _attach_profile(pdf: pikepdf.Pdf, strips: list[pikepdf.Stream], profile: bytes) -> None:
    """Replace a device color space with the ICC `profile`, if that describes the same space."""
    for count, device_space in _DEVICE_SPACES.items():
        if strips[0].ColorSpace == device_space and profile[16:20] == _ICC_SIGNATURES[count]:
            stream = create_stream(pdf, profile, N=count, Alternate=device_space)
            for strip in strips:
                strip.ColorSpace = [Name.ICCBased, stream]
