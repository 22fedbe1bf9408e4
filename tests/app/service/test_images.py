import io
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFont, ImageOps, PngImagePlugin
from pytest import approx

from tests.samples import encode_base64, encode_heic, encode_image, render_line

TEXT = "Parcel 4827 due"
CROP = render_line(TEXT)
PNG_HEADERS = {"content-type": "image/png"}


def build_transparent_image(level):
    image = Image.new("RGBA", CROP.size, (level,) * 3)
    image.putalpha(ImageOps.invert(CROP))
    return image


def build_panel_with_transparent_corners():
    image = ImageOps.invert(CROP).convert("RGBA")
    return ImageOps.expand(image, 4, (255, 255, 255, 0))


def encode_with_exif_rotation(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_image(CROP.transpose(Image.Transpose.ROTATE_90), format, exif=exif)


def encode_with_hot_pixel():
    levels = np.asarray(CROP, np.uint16) * 4
    levels[3, 5] = 65535
    return encode_image(Image.fromarray(levels))


def encode_with_large_xmp():
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", "<rdf:li>an edit</rdf:li>" * 200_000, zip=True)
    return encode_image(CROP, pnginfo=info)


def encode_with_malformed_exif_resolution():
    entries = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    return encode_image(CROP.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)


VARIANTS = {
    "AVIF": encode_image(CROP.convert("RGB"), "AVIF", speed=10),
    "HEIC": encode_heic(CROP),
    **{
        f"junk EXIF {name}": encode_image(CROP, name, exif=b"Exif\0\0junk")
        for name in ("PNG", "WEBP")
    },
    "large XMP": encode_with_large_xmp(),
    "hot pixel": encode_with_hot_pixel(),
    "text for resolution": encode_with_malformed_exif_resolution(),
    **{mode: encode_image(CROP.convert(mode)) for mode in ("RGB", "P", "LA")},
    **{
        name: encode_image(CROP.convert("RGB"), name)
        for name in ("JPEG", "WEBP", "TIFF", "BMP", "GIF")
    },
    **{
        f"rotated {name}": encode_with_exif_rotation(name)
        for name in ("JPEG", "PNG", "TIFF", "WEBP")
    },
    "1-bit": encode_image(CROP.convert("1", dither=Image.Dither.NONE)),
    "16-bit": encode_image(Image.fromarray(np.asarray(CROP, np.uint16) * 200 + 9000)),
    "12-bit": encode_image(Image.fromarray(np.asarray(CROP, np.uint16) * 16), "TIFF"),
    "float": encode_image(Image.fromarray(np.asarray(CROP, np.float32) / 255), "TIFF"),
    "CMYK": encode_image(CROP.convert("CMYK"), "JPEG"),
    "inverted": encode_image(ImageOps.invert(CROP)),
    "dark on transparent": encode_image(build_transparent_image(0)),
    "light on transparent": encode_image(build_transparent_image(255)),
    "keyed palette": encode_image(CROP.convert("P"), transparency=255),
    "panel on transparent": encode_image(build_panel_with_transparent_corners()),
    "loose": encode_image(ImageOps.expand(CROP, 150, 255)),
}


def recognize(server, image, **options):
    response = server.post("/v1/recognize", content=image, params=options, headers=PNG_HEADERS)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize("model", ["ppocr", "builtin"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_text_is_independent_of_file_encoding(server, model, variant):
    reading = recognize(server, VARIANTS[variant], model=model)
    assert (reading["text"], reading["model"]) == (TEXT, model)


@pytest.mark.parametrize("model", ["ppocr", "builtin"])
@pytest.mark.parametrize(("variant", "offset"), [("RGB", 0), ("rotated JPEG", 0), ("loose", 150)])
def test_word_boxes_use_upright_image_coordinates(server, model, variant, offset):
    font = ImageFont.load_default(32)
    for word in recognize(server, VARIANTS[variant], model=model)["words"]:
        left = offset + 10 + font.getlength(TEXT[: TEXT.index(word["text"])])
        assert word["box"][::2] == approx([left, left + font.getlength(word["text"])], abs=12)
        assert word["box"][1] <= offset + 16 < offset + 38 <= word["box"][3]


@pytest.mark.parametrize("model", ["ppocr", "builtin"])
@pytest.mark.parametrize("size", [(1, 1), (1, 400), (200, 40), (4000, 2)])
def test_blank_image_is_empty_or_too_wide(server, model, size):
    image = encode_image(Image.new("L", size, 255))
    response = server.post(
        "/v1/recognize", content=image, params={"model": model}, headers=PNG_HEADERS
    ).json()
    assert "max_image_width" in response["detail"] if size == (4000, 2) else response["text"] == ""


def test_noise_is_not_enlarged_into_a_letter(server):
    image = Image.new("L", (400, 120), 255)
    image.paste(0, (200, 60, 203, 63))
    assert recognize(server, encode_image(image), model="builtin")["text"] == ""


def test_result_is_independent_of_other_requests(server):
    crop, wide = encode_image(CROP), encode_image(render_line("a very wide line of text " * 4))
    alone = recognize(server, crop)
    items = [
        {"image": encode_base64(wide)},
        {"image": f"data:image/png;base64,{encode_base64(crop)}"},
    ]
    assert server.post("/v1/recognize/batch", json={"items": items}).json()["results"][1] == alone
    with ThreadPoolExecutor(6) as pool:
        readings = list(pool.map(lambda image: recognize(server, image), [wide, crop] * 4))
    assert readings[1::2] == [alone] * 4


@pytest.mark.parametrize("model", ["ppocr", "builtin"])
def test_logits_loss_and_recognize_are_consistent(server, model):
    image, params = encode_image(CROP), {"model": model}
    reading = recognize(server, image, model=model)
    logits = server.post("/v1/logits", files={"image": image}, data=params).content
    details = server.get(f"/v1/models/{model}").json()
    assert np.load(io.BytesIO(logits)).shape[1] == details["classes"] == len(details["alphabet"])
    decoded = server.post("/v1/decode", files={"logits": logits}, data=params).json()
    assert (decoded["text"], decoded["log_prob"]) == (TEXT, approx(reading["log_prob"]))
    scored = server.post("/v1/loss", files={"image": image}, data=params | {"label": TEXT}).json()
    assert scored["loss"] == approx(-reading["log_prob"])
    assert scored["tokens"] == reading["tokens"]


def test_guides_apply_to_images(server):
    image = encode_image(render_line("AB-1O24"))
    options = {"pattern": r"[A-Z]{2}\d{4}", "ignore": "- ", "fold": '{"O": "0"}'}
    assert recognize(server, image, **options)["text"] == "AB1024"


@pytest.mark.parametrize(
    ("image", "status", "cause"),
    [
        (b"", 400, "not a PNG"),
        (encode_image(CROP, "PPM"), 400, "not a PNG"),
        (encode_image(CROP)[:500], 400, "truncated"),
        (encode_image(Image.new("1", (9000, 9000))), 413, "max_pixels"),
        (encode_image(CROP, "TIFF", save_all=True, append_images=[CROP]), 422, "multi-page"),
    ],
    ids=["empty", "unsupported format", "truncated", "too many pixels", "several pages"],
)
def test_invalid_image_error_names_the_cause(server, image, status, cause):
    response = server.post("/v1/recognize", content=image, headers=PNG_HEADERS)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)
