"""`Accept: application/pdf` on /v1/document."""

import pikepdf
import pytest

from tests.app.api.test_documents import FILES, TEXTS, post_document
from tests.app.exporters.pdf import viewers
from tests.app.exporters.pdf.test_pdf_builder import edit_pdf
from tests.servers import get_decoder_processes, start_server, wait_until

ALL_WORDS = " ".join(" ".join(TEXTS).split())


def post_for_pdf(server, file, **options):
    response = post_document(server, file, "application/pdf", **options)
    assert (response.status_code, response.headers["content-type"]) == (200, "application/pdf")
    return response.content


@pytest.mark.parametrize("text_layer", ["auto", "ignore"])
@pytest.mark.parametrize("file_format", FILES)
def test_each_word_is_in_the_output_once_after_two_runs(server, file_format, text_layer):
    first = post_for_pdf(server, FILES[file_format], text_layer=text_layer)
    second = post_for_pdf(server, first, text_layer=text_layer)
    viewers.assert_text(first, ALL_WORDS)
    viewers.assert_text(second, ALL_WORDS)
    viewers.assert_same_pixels(first if file_format == "TIFF" else FILES[file_format], second)


@pytest.mark.parametrize("file_format", ["scanned PDF", "TIFF"])
def test_unselected_pages_stay_and_words_lie_on_the_boxes_of_the_result(server, file_format):
    output = post_for_pdf(server, FILES[file_format], pages="1")
    [page] = post_document(server, FILES[file_format], pages="1").json()["pages"]
    assert len(viewers.render_with_pdfium(output)) == len(TEXTS)
    viewers.assert_text(output, " ".join(TEXTS[0].split()))
    word = page["lines"][0]["words"][0]
    box = viewers.find_pdfium_box(output, word["text"], (page["width"], page["height"]))
    assert box == pytest.approx(word["box"], abs=5)


def test_encrypted_file_needs_its_password_and_stays_encrypted(server):
    file = edit_pdf(FILES["scanned PDF"], encryption=pikepdf.Encryption("owner", "secret"))
    assert post_document(server, file, "application/pdf").json()["code"] == "encrypted_pdf"
    output = post_for_pdf(server, file, password="secret")
    assert (viewers.extract_with_pdfium(output, "secret"), b"/Encrypt" in output) == (
        ALL_WORDS,
        True,
    )


def test_output_past_max_reply_bytes_is_rejected_and_its_process_ends():
    with start_server("--model", "builtin", "--max-reply-bytes", 2000) as server:
        for file in (FILES["scanned PDF"], FILES["TIFF"]):
            response = post_document(server, file, "application/pdf")
            assert (response.status_code, "max_reply_bytes=2,000" in response.text) == (413, True)
        wait_until(lambda: not get_decoder_processes(server))
