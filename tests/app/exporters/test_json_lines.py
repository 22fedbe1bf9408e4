import json

from app.errors import MalformedInputError
from app.exporters.json_lines import JsonLinesWriter
from app.exporters.registry import JSON
from tests.app.exporters.results import (
    MemoryStream,
    build_document,
    build_line,
    build_page,
    export_results,
)


def test_each_line_is_the_response_body_with_the_file_name():
    document = build_document(build_page(build_line("one"), build_line("two")))
    file_names = ["a.pdf", "undecodable \udcff.pdf"]
    output = export_results(JSON, dict.fromkeys(file_names, document))
    body = json.loads(JSON.serialize_document(document))
    assert list(map(json.loads, output.splitlines())) == [
        {"file": file_name, **body} for file_name in file_names
    ]


def test_error_is_written_with_its_code():
    stream = MemoryStream()
    JsonLinesWriter(stream).write_error("a.png", MalformedInputError("Truncated."))
    assert stream.text == '{"file": "a.png", "detail": "Truncated.", "code": "unreadable"}\n'
