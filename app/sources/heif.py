"""HEIC files. Only a decoder child imports this module, so the server never loads libheif."""

import io

import pillow_heif
from PIL import Image

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def read_header(file: io.BytesIO) -> Image.Image:
    """Open a HEIC file, or an AVIF file with a generic brand, without decoding its pixels."""
    return Image.open(file, formats=("AVIF", "HEIF"))
