"""The /v1/document and /v1/page routes."""

from xml.etree import ElementTree

import numpy as np
import pytest

from app.errors import LimitExceededError
from app.service.service import Service
from app.settings import Settings
from tests.app.sources.file_builders import build_slow_pdf
from tests.samples import build_pdf, encode_base64, encode_image, generate_sentences, render_page
from tests.servers import get_decoder_processes, get_metric, start_server, wait_until

PAGES = [generate_sentences(3, 5, seed) for seed in range(3)]
TEXTS = ["\n".join(lines) for lines in PAGES]
FIRST_IMAGE, *OTHER_IMAGES = (render_page((600, 150), (20, 20, lines)) for lines in PAGES)
PDF = build_pdf(*PAGES)
FILES = {
    "PDF": PDF,
    "scanned PDF": encode_image(
        FIRST_IMAGE.copy(),
        "PDF",
        save_all=True,
        append_images=[image.copy() for image in OTHER_IMAGES],
        resolution=200,
    ),
    "TIFF": encode_image(FIRST_IMAGE, "TIFF", save_all=True, append_images=OTHER_IMAGES),
}
ENCRYPTION_TRAILER = b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<%b>/U<%b>>>" % (
    (b"a" * 64,) * 2
)


def post_document(server, file, accept="*/*", **options):
    headers = {"content-type": "application/octet-stream", "accept": accept}
    params = {"model": "builtin"} | options
    return server.post("/v1/document", content=file, params=params, headers=headers)


@pytest.mark.parametrize("file_format", FILES)
def test_every_page_is_recognized(server, file_format):
    document = post_document(server, FILES[file_format]).json()
    assert [(page["number"], page["text"]) for page in document["pages"]] == [*enumerate(TEXTS, 1)]
    assert document["text"] == "\n\n".join(TEXTS)
    assert {line["model"] for page in document["pages"] for line in page["lines"]} == {"builtin"}


def test_pdf_coordinates_scale_with_dpi(server):
    (page_result,) = post_document(server, PDF, pages="1").json()["pages"]
    points_per_pixel = 72 / page_result["dpi"]
    assert (
        page_result["width"] * points_per_pixel,
        page_result["height"] * points_per_pixel,
    ) == pytest.approx((420, 300), abs=1)
    left, top, _, bottom = (
        edge * points_per_pixel for edge in page_result["lines"][0]["words"][0]["box"]
    )
    assert (left, top < 30 < 36 < bottom) == (pytest.approx(30, abs=3), True)


@pytest.mark.parametrize(
    ("pages", "numbers"), [("2", [2]), ("3, 1-2,1", [3, 1, 2]), ("2-", [2, 3])]
)
def test_pages_option_selects_pages(server, pages, numbers):
    page_results = post_document(server, PDF, pages=pages).json()["pages"]
    assert [page["text"] for page in page_results] == [TEXTS[number - 1] for number in numbers]


def test_all_body_formats_return_equal_responses(server):
    responses = [
        server.post("/v1/document", content=PDF, headers={"content-type": "application/pdf"}),
        server.post("/v1/document", files={"image": ("a.pdf", PDF, "application/pdf")}),
        server.post("/v1/document", json={"image": encode_base64(PDF)}),
    ]
    assert responses[0].json()["text"] == "\n\n".join(TEXTS)
    assert responses[0].content == responses[1].content == responses[2].content


def test_accept_selects_plain_text_or_hocr(server):
    file = build_pdf(["Fish & chips <b> 12"], PAGES[1])
    document = post_document(server, file).json()
    assert (
        post_document(server, file, "text/html;q=0.5, text/plain").text == document["text"] + "\n"
    )
    assert post_document(server, file, "text/plain;q=0").json() == document
    response = post_document(server, file, "text/vnd.hocr+html")
    assert response.headers["content-type"] == "text/vnd.hocr+html; charset=utf-8"
    pages = ElementTree.fromstring(response.content).findall(".//*[@class='ocr_page']")
    for element, page_result in zip(pages, document["pages"], strict=True):
        words = [word for line in page_result["lines"] for word in line["words"]]
        word_elements = element.findall(".//*[@class='ocr_line']/*[@class='ocrx_word']")
        assert [word.text for word in word_elements] == [word["text"] for word in words]
        assert (
            word_elements[0].get("title").startswith("bbox {} {} {} {};".format(*words[0]["box"]))
        )
    assert "&" in document["text"]


def test_guide_applies_to_each_line_separately(server):
    (page_result,) = post_document(
        server, build_pdf(["AB 1234", "no such code", "CD 5678"]), pattern=r"[A-Z]{2} \d{4}"
    ).json()["pages"]
    assert [line["matched"] for line in page_result["lines"]] == [True, False, True]
    assert page_result["text"] == "AB 1234\nCD 5678"


@pytest.mark.parametrize(
    ("file", "options", "status", "expected_detail"),
    [
        (build_pdf(PAGES[0], trailer=ENCRYPTION_TRAILER), {}, 422, "encrypted"),
        (PDF[:200], {}, 400, "damaged"),
        (PDF, {"pages": "2-4"}, 422, "pages 1 to 3"),
        (PDF, {"pages": "0"}, 422, "pages 1 to 3"),
        (PDF, {"pages": "first"}, 422, "'pages'"),
        (PDF, {"label": "a"}, 422, "does not apply"),
        (build_pdf(PAGES[0], size=(14_000, 14_000)), {}, 413, "max_pixels"),
        (build_pdf(*[[]] * 501), {}, 413, "max_pages"),
    ],
    ids=[
        "encrypted PDF",
        "truncated PDF",
        "page past the end",
        "page zero",
        "malformed page range",
        "inapplicable option",
        "oversized page",
        "too many pages",
    ],
)
def test_error_detail_names_cause(server, file, options, status, expected_detail):
    response = post_document(server, file, **options)
    assert (response.status_code, expected_detail in response.json()["detail"]) == (status, True), (
        response.text
    )


def test_recognize_rejects_pdf_and_names_document_route(server):
    response = server.post(
        "/v1/recognize", content=PDF, headers={"content-type": "application/pdf"}
    )
    assert (response.status_code, "/v1/document" in response.text) == (422, True)


def test_metrics_count_pages_and_lines(server):
    def get_sums():
        lines = (line.split() for line in server.get("/metrics").text.splitlines())
        sums = {line[0]: float(line[1]) for line in lines if line[0].endswith("_sum")}
        return [
            sums[f"ctcd_{name}_sum"] for name in ("document_pages", "page_lines", "document_pixels")
        ]

    before = get_sums()
    post_document(server, FILES["TIFF"])
    assert [new - old for new, old in zip(get_sums(), before, strict=True)] == [3, 9, 3 * 600 * 150]


def test_page_duration_is_request_duration_divided_by_page_count(server):
    def get_sums():
        return np.array(
            [
                get_metric(server, "ctcd_request_duration_seconds_sum", route="/v1/document"),
                get_metric(server, "ctcd_page_duration_seconds_sum"),
            ]
        )

    before = get_sums()
    post_document(server, PDF)
    request_seconds, page_seconds = get_sums() - before
    assert 0 < page_seconds == pytest.approx(request_seconds / len(PAGES))


def test_limits_and_deadline_are_enforced():
    limits = "--max-lines 4 --max-picture-cells 95000 --deadline 1"
    with start_server("--model", "builtin", *limits.split()) as server:
        assert "max_lines" in post_document(server, build_pdf(generate_sentences(5, 5))).text
        assert (
            "/v1/document"
            in server.post("/v1/recognize", files={"image": encode_image(FIRST_IMAGE)}).text
        )
        assert post_document(server, build_slow_pdf()).status_code == 504
        wait_until(lambda: not get_decoder_processes(server), 5)
        assert post_document(server, PDF).status_code == 200


def test_max_document_pixels_limits_sum_over_pages():
    service = Service.load(Settings(model=["builtin"], max_document_pixels=2 * 600 * 150))
    assert len(service.document(FILES["TIFF"], pages="2-3").pages) == 2
    with pytest.raises(LimitExceededError, match="max_document_pixels"):
        service.document(FILES["TIFF"])


def test_page_image_uses_document_coordinates(server):
    files = {"image": build_pdf(["first page"], ["second page"])}
    response = server.post("/v1/page", files=files, data={"page": 2})
    assert (response.headers["content-type"], response.headers["x-page-count"]) == (
        "image/png",
        "2",
    )
    options = {"pages": "2", "text_layer": "ignore"}
    pdf_page = server.post("/v1/document", files=files, data=options).json()["pages"][0]
    image_page = server.post("/v1/document", files={"image": response.content}).json()["pages"][0]
    assert image_page["text"] == "second page"
    assert all(image_page[name] == pdf_page[name] for name in ("width", "height", "lines"))
    assert "pages 1 to 2" in server.post("/v1/page?page=3", files=files).json()["detail"]
