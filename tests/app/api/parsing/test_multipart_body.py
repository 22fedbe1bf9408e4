"""The multipart body parser, compared with the standard library."""

from email.parser import BytesParser

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.api.parsing.multipart_body import parse_parts
from app.errors import LimitExceededError, MalformedInputError
from ctc_core import Interrupt

CONTENT_TYPE = b"multipart/form-data; boundary=x"
CONTENTS = st.lists(st.sampled_from([b"\r\n", b"--", b"ax", b"a", b"\0"])).map(b"".join)


def build_part(parameters, boundary=b"x"):
    return b"--%b\r\nContent-Disposition: form-data%b\r\n\r\nabc\r\n" % (boundary, parameters)


@given(st.lists(st.tuples(st.sampled_from(["logits", "a b"]), CONTENTS), min_size=1, max_size=4))
def test_parts_equal_email_parser(fields):
    content_type = b'multipart/form-data; charset=utf-8; boundary="x"'
    files = [(name, ('a"; name="b', content)) for name, content in fields]
    body = httpx.Request("POST", "/", files=files, headers={b"content-type": CONTENT_TYPE}).read()
    for preamble in (b"", b"Ignore this.\r\n"):
        message = BytesParser().parsebytes(
            b"content-type: %b\r\n\r\n%b%b" % (content_type, preamble, body)
        )
        expected = [
            (part.get_param("name", header="content-disposition"), part.get_payload(decode=True))
            for part in message.get_payload()
        ]
        parts = parse_parts(preamble + body, content_type, Interrupt())
        assert [(part.name, part.content) for part in parts] == expected == fields


@pytest.mark.parametrize(
    ("parameters", "filename"),
    [
        (b"; name=image; filename=a.png", "a.png"),
        ('; name="image"; filename="é%22.png"'.encode(), 'é".png'),
        (b'; name="image"; filename="a\\"b.png"', 'a"b.png'),
        (b'; name="image"; filename="\xe9.png"', "\ufffd.png"),
    ],
    ids=["unquoted", "percent-encoded quote", "backslash-escaped quote", "not UTF-8"],
)
def test_file_name_is_decoded(parameters, filename):
    parts = parse_parts(build_part(parameters) + b"--x--", CONTENT_TYPE, Interrupt())
    assert parts == [("image", filename, b"abc")]


def test_unquoted_boundary_may_contain_equals_sign():
    body = build_part(b"; name=a", boundary=b"=_x") + b"--=_x--"
    assert parse_parts(body, b"multipart/form-data; boundary==_x", Interrupt()) == [
        ("a", None, b"abc")
    ]


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (build_part(b"; name=a") + b"--x--", b"multipart/form-data"),
        (b"", CONTENT_TYPE),
        (build_part(b"; name=a"), CONTENT_TYPE),
        (build_part(b"") + b"--x--", CONTENT_TYPE),
        (build_part(b"; name=a\r\nContent-Transfer-Encoding: base64") + b"--x--", CONTENT_TYPE),
        (build_part(b"; name=" + b"a" * 9000) + b"--x--", CONTENT_TYPE),
    ],
    ids=["no boundary", "empty", "truncated", "no name", "transfer encoding", "oversized header"],
)
def test_malformed_body_is_rejected(body, content_type):
    with pytest.raises(MalformedInputError) as error:
        parse_parts(body, content_type, Interrupt())
    assert error.value.code == "invalid_multipart"


def test_part_count_is_limited():
    with pytest.raises(LimitExceededError, match="20,000"):
        parse_parts(build_part(b"; name=a") * 20_001 + b"--x--", CONTENT_TYPE, Interrupt())
