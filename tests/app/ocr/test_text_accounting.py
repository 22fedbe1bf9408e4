"""With the default models, text ends in a line or in `unread`, at a bounded number of passes."""

from collections import Counter

import pytest
from PIL import ImageOps

from app.ocr.recognition.model_info import UNKNOWN_GLYPH
from app.runtime.context import RequestContext
from app.service.options import DOCUMENT
from tests.samples import SANS, encode_image, generate_sentences, render_line, render_page

LINES = generate_sentences(8, 6)
PAGE = render_page((640, 320), (30, 30, LINES))
VIETNAMESE = "The order was placed by Phạm Quốc Việt"
UNSUPPORTED = {
    "russian": ["Пожалуйста оплатите счёт до пятницы", "Посылка будет доставлена завтра утром"],
    "hebrew": ["החבילה תגיע ביום שלישי בבוקר", "נא לשלם את החשבון בהקדם"],
    "arabic": ["سيصل الطرد صباح يوم الثلاثاء", "يرجى دفع الفاتورة قريبا"],
}


def recognize_page(service, image, **options):
    """Return the page, and the counts of its crops and of each stage's passes."""
    context, counts = RequestContext(), Counter()
    document = service.run(DOCUMENT, encode_image(image), DOCUMENT.parse_options(options), context)
    for name, value in context.observations:
        counts[name] += value
    return document.pages[0], counts


def count_primary_passes(counts):
    return counts["fast_passes"] + counts["full_passes"]


def test_upright_page_has_no_probes(default_service):
    page, counts = recognize_page(default_service, PAGE, layout="page")
    assert page.text.splitlines() == LINES
    assert counts["crops"] == counts["first_passes"] == len(LINES)
    assert count_primary_passes(counts) <= 1


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_page_has_a_bounded_number_of_probes(default_service, degrees):
    page, counts = recognize_page(default_service, PAGE.rotate(degrees, expand=True), layout="page")
    assert page.text.splitlines() == LINES
    assert counts["first_passes"] <= len(LINES) + 9
    assert count_primary_passes(counts) <= 4


@pytest.mark.parametrize("script", UNSUPPORTED)
def test_page_in_an_unsupported_script_is_unread_without_escalation(default_service, script):
    image = render_page((640, 520), (30, 30, UNSUPPORTED[script] * 7))
    page, counts = recognize_page(default_service, image)
    assert (page.text, len(page.unread)) == ("", 14)
    assert counts["first_passes"] <= counts["crops"] + 12
    assert count_primary_passes(counts) <= 6


@pytest.mark.parametrize("layout", ["line", "page", "auto"])
@pytest.mark.parametrize("script", UNSUPPORTED)
@pytest.mark.parametrize("service_name", ["default_service", "builtin_service"])
def test_line_in_an_unsupported_script_is_unread(request, service_name, script, layout):
    image = encode_image(render_line(UNSUPPORTED[script][0], font=SANS))
    reading = request.getfixturevalue(service_name).recognize(image, layout=layout)
    assert reading.unread
    assert reading.confidence <= 0.1


def test_page_recognized_as_a_line_is_unread(default_service):
    assert default_service.recognize(encode_image(PAGE), layout="line").unread
    blank = encode_image(render_page((200, 40)))
    assert default_service.recognize(blank, layout="line").unread == []


def test_mirrored_page_gives_no_lines(default_service):
    page, counts = recognize_page(default_service, ImageOps.mirror(PAGE), layout="page")
    assert (page.text, len(page.unread)) == ("", len(LINES))
    assert count_primary_passes(counts) <= 4


@pytest.mark.parametrize("service_name", ["default_service", "builtin_service"])
def test_mirrored_line_is_unread_and_rotated_line_is_read(request, service_name):
    image = PAGE.copy()
    for top, transform in ((92, ImageOps.mirror), (188, lambda row: row.rotate(180))):
        box = (26, top, 520, top + 31)
        image.paste(transform(image.crop(box)), box)
    page, _ = recognize_page(request.getfixturevalue(service_name), image)
    assert (page.text.splitlines(), len(page.unread)) == (LINES[:2] + LINES[3:], 1)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_block_is_read_in_its_own_order(default_service, degrees):
    block_lines = generate_sentences(3, 3, seed=1)
    block = render_page((330, 110), (5, 5, block_lines)).rotate(degrees, expand=True)
    image = render_page((640, 760), (30, 30, LINES))
    image.paste(block, (30, 400))
    assert recognize_page(default_service, image)[0].text.splitlines() == LINES + block_lines


def test_image_with_lines_that_only_one_model_can_write_keeps_both(default_service):
    lines = [VIETNAMESE, "Parcel λ due on Tuesday"]
    image = render_page((700, 150), (20, 20, lines), font_size=30, line_spacing=2)
    reading = default_service.recognize(encode_image(image))
    assert reading.text.splitlines() == lines
    assert reading.lines[0].model == "builtin" != reading.lines[1].model


def test_word_in_an_unsupported_script_stays_marked_in_a_latin_line(default_service):
    image = render_line("The contract with Сбербанк has ended", font=SANS)
    words = default_service.recognize(encode_image(image)).text.split()
    assert words[:3] + words[-2:] == ["The", "contract", "with", "has", "ended"]
    assert UNKNOWN_GLYPH in "".join(words[3:-2])


def test_lone_signs_in_a_table_are_kept(default_service):
    names = generate_sentences(4, 4)
    columns = (30, 30, names), (480, 30, ["+", "12.50", "+", "7"]), (620, 30, ["8.25", "+"] * 2)
    page, _ = recognize_page(default_service, render_page((740, 240), *columns, line_spacing=2))
    assert page.text.count("+") == 4
