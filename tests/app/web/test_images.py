import json
import re
from itertools import groupby

from PIL import ExifTags, Image, ImageOps
from playwright.sync_api import expect

from tests import samples
from tests.app.web.playground import (
    download_file,
    expect_text,
    get_field,
    get_path_labels,
    open_example,
    open_file,
    run_curl,
    wait_until_idle,
)
from tests.samples import build_pdf, encode_image, generate_sentences, render_line


def render_two_lines():
    image = Image.new("L", (400, 208), 255)
    image.paste(render_line("first line"), (20, 0))
    image.paste(render_line("second row"), (180, 140))
    return image


def get_screen_position(page, x, y):
    """Return the viewport coordinates of pixel (x, y) of the `render_two_lines` image."""
    page.locator("#viewer").scroll_into_view_if_needed()
    bounds = page.locator("#viewer").bounding_box()
    return {
        "x": bounds["x"] + bounds["width"] * x / 400,
        "y": bounds["y"] + bounds["height"] * y / 208,
    }


def drag_over_second_line(page):
    page.mouse.move(**get_screen_position(page, 390, 195))
    page.mouse.down()
    page.mouse.move(**get_screen_position(page, 175, 140), steps=3)
    page.mouse.up()


def get_line_buttons(page):
    return page.locator("#lines button")


def test_examples_are_recognized_and_model_is_selectable(page):
    expect(page.locator("#find-results .text")).to_have_text(["22/12/2026", "TOTAL 12.90"])
    expect(page.locator("#viewer .match")).to_have_count(2)
    open_example(page, "A line")
    expect_text(page, "Hello from the moon")
    collapsed = [name for name, _ in groupby(get_path_labels(page)) if name != "blank"]
    assert "".join(collapsed) == "Hello␣from␣the␣moon"
    get_field(page, "model").select_option("builtin")
    expect(page.locator("#result")).to_contain_text("Valueslogits")
    get_field(page, "model").select_option("ppocr")
    expect(page.locator("#result")).to_contain_text("Valuesprobs")
    for title, text in {
        "O or zero?": "KD50 ?BXR",
        "Faded print": "103",
        "2,000": "paths spell",
    }.items():
        open_example(page, title)
        expect_text(page, re.compile(text))
        assert get_path_labels(page)

    open_example(page, "A wrong digit")
    expect(page.locator("#result")).to_contain_text(re.compile("No match.*luhn"))
    expect(page.locator("#viewer .unmatched")).to_be_visible()
    get_field(page, "check").fill("")
    expect_text(page, "4539148803436468")


def test_tall_page_supports_zoom_and_line_selection(page, tmp_path):
    texts = generate_sentences(5, 3)
    blocks = [(20, 30 + 600 * index, [text]) for index, text in enumerate(texts)]
    (tmp_path / "tall.png").write_bytes(
        data := encode_image(samples.render_page((500, 2600), *blocks))
    )
    open_file(page, "tall.png", data)
    expect(get_line_buttons(page)).to_have_text(texts)
    width = page.locator("#viewer").bounding_box()["width"]
    assert width > 450
    page.click("#zoom-in")
    assert page.locator("#viewer").bounding_box()["width"] > 1.4 * width
    page.click("#zoom-fit")

    page.locator("#viewer .line").first.click()
    expect_text(page, texts[0])
    get_line_buttons(page).last.click()
    expect_text(page, texts[-1])
    expect(page.locator("#viewer .selected")).to_be_in_viewport()

    get_field(page, "label").fill(texts[-1])
    get_field(page, "pattern").fill("[a-z ]+")
    expect(page.locator("#pattern-result .text")).to_have_text([texts[-1]] * 2)
    wait_until_idle(page)
    probability_selector = (
        "#pattern-result .number, #label-result div:last-child > dd, .card li:first-child b"
    )
    confidence = run_curl(page, tmp_path)["confidence"]
    assert page.locator(probability_selector).all_text_contents() == [f"{confidence:.4f}"] * 7


def test_pdf_supports_pagination_find_and_export(page, tmp_path):
    first_page, second_page = (
        generate_sentences(2, 4),
        [*generate_sentences(2, 4, seed=1), "paid on 22/12/2026"],
    )
    (tmp_path / "two.pdf").write_bytes(data := build_pdf(first_page, second_page))
    open_file(page, "two.pdf", data)
    expect(get_line_buttons(page)).to_have_text(first_page)
    page.get_by_role("button", name="+ date").click()
    expect(page.locator("#find-results")).to_contain_text("no match")
    page.click("#next-page")
    expect(get_line_buttons(page)).to_have_text(second_page)
    expect(page.locator("#find-results .text")).to_have_text("22/12/2026")
    assert run_curl(page, tmp_path, "#page-curl")["text"].split("\n") == second_page
    get_line_buttons(page).first.click()
    expect_text(page, second_page[0])
    assert run_curl(page, tmp_path)["text"] == second_page[0]

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#copy-page")
    expect(page.locator("#copy-page")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").split("\n") == second_page
    assert download_file(page, "#save-txt", tmp_path).read_text().splitlines() == [
        *first_page,
        "",
        *second_page,
    ]
    assert len(json.loads(download_file(page, "#save-json", tmp_path).read_text())["pages"]) == 2
    assert download_file(page, "#save-hocr", tmp_path).read_text().count('class="ocr_line"') == 5


def test_paste_and_drop_open_files(page):
    page.evaluate("""() => {
        const clipboardData = new DataTransfer();
        const text = '{"logits": [[-Infinity, 0]], "alphabet": ["", "-Infinity"]}';
        clipboardData.setData("text/plain", text);
        document.body.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
    }""")
    expect_text(page, "-Infinity")
    dispatch_script = """([type, bytes]) => {
        const files = new DataTransfer();
        files.items.add(new File([new Uint8Array(bytes)], "image.png"));
        const Event = type === "drop" ? DragEvent : ClipboardEvent;
        document.dispatchEvent(new Event(type, {dataTransfer: files, clipboardData: files}));
    }"""
    for event_type in ("drop", "paste"):
        page.evaluate(dispatch_script, [event_type, list(encode_image(render_line(event_type)))])
        expect_text(page, event_type)


def test_box_selects_line_in_rotated_or_transparent_image(page):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated = render_two_lines().transpose(Image.Transpose.ROTATE_90)
    files = {
        f"rotated.{extension}": encode_image(rotated, extension, exif=exif)
        for extension in ("jpeg", "png", "webp")
    }
    files["scan.tiff"] = encode_image(render_two_lines(), "TIFF")
    for foreground in ("black", "white"):
        transparent = Image.new("RGBA", (400, 208), foreground)
        transparent.putalpha(ImageOps.invert(render_two_lines()))
        files[f"{foreground}.png"] = encode_image(transparent)
    for name, data in files.items():
        open_file(page, name, data)
        expect(page.locator("#page-name")).to_have_text(f"{name} · 400 × 208 px")
        drag_over_second_line(page)
        expect(page.locator("#curl")).to_contain_text("region=")
        expect_text(page, "second row")


def test_box_supports_keyboard_and_two_pixel_height(page, tmp_path):
    (tmp_path / "page.jpg").write_bytes(data := encode_image(render_two_lines(), "JPEG"))
    open_file(page, "page.jpg", data)
    expect_text(page, "first line second row")
    page.locator("#viewer").press("ArrowDown")
    expect_text(page, "first line")
    for key in ["ArrowDown"] * 28 + ["Shift+ArrowLeft"] * 12:
        page.keyboard.press(key)
    expect_text(page, "second")
    assert run_curl(page, tmp_path)["text"] == "second"
    page.locator("#viewer").press("Escape")
    expect(page.locator("#curl")).not_to_contain_text("region")
    page.mouse.move(**get_screen_position(page, 20, 20))
    page.mouse.down()
    page.mouse.move(**get_screen_position(page, 120, 22))
    page.mouse.up()
    expect(page.locator("#curl")).to_contain_text(re.compile(r"region=20,20,120,22"))


def test_touch_drag_selects_box_on_mobile_viewport(open_page, server):
    page = open_page(server, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    expect(page.locator("#page-name")).to_contain_text("receipt.png")
    open_file(page, "page.png", encode_image(render_two_lines()))
    expect(get_line_buttons(page)).to_have_count(2)
    cdp_session = page.context.new_cdp_session(page)
    points = [get_screen_position(page, *pixel) for pixel in ((175, 140), (280, 150), (390, 195))]
    for event_type, point in zip(("touchStart", "touchMove", "touchMove"), points, strict=True):
        cdp_session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [point]})
    cdp_session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect_text(page, "second row")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
