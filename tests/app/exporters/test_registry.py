import pytest

from app.exporters.registry import FORMATS_BY_MEDIA_TYPE, FORMATS_BY_NAME, OUTPUT_FORMATS
from tests.app.exporters.results import build_document, build_line, build_page, export_results


def test_names_and_media_types_are_unique():
    assert len(FORMATS_BY_NAME) == len(OUTPUT_FORMATS)
    assert len(FORMATS_BY_MEDIA_TYPE) == sum(len(entry.media_types) for entry in OUTPUT_FORMATS)


def test_json_is_the_first_media_type():
    assert next(iter(FORMATS_BY_MEDIA_TYPE)) == "application/json"


@pytest.mark.parametrize(
    ("media_type", "name", "content_type"),
    [
        ("application/json", "json", "application/json"),
        ("text/plain", "text", "text/plain; charset=utf-8"),
        ("text/vnd.hocr+html", "hocr", "text/vnd.hocr+html; charset=utf-8"),
        ("text/markdown", "markdown", "text/markdown; charset=utf-8"),
        ("application/pdf", "pdf", "application/pdf"),
        ("text/html", "hocr", "text/html; charset=utf-8"),
        ("application/xhtml+xml", "hocr", "application/xhtml+xml; charset=utf-8"),
    ],
)
def test_media_type_selects_format_and_content_type(media_type, name, content_type):
    output_format = FORMATS_BY_MEDIA_TYPE[media_type]
    assert output_format is FORMATS_BY_NAME[name]
    assert output_format.format_content_type(media_type) == content_type


@pytest.mark.parametrize("name", ["json", "ndjson", "text", "hocr", "markdown"])
def test_writer_output_contains_every_page(name):
    document = build_document(build_page(build_line("Größe")), build_page(build_line("发票")))
    output = export_results(FORMATS_BY_NAME[name], {"a.pdf": document})
    assert output.index("Größe") < output.index("发票")
