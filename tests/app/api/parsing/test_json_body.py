"""The JSON body parser, compared with the standard library."""

import base64
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from app.api.parsing import json_body
from app.errors import RequestError
from ctc_core import Interrupt
from ctc_core.errors import Interrupted

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 999) | st.text('a"\\[]{},:|é', max_size=300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"\\'), inner, max_size=3),
    max_leaves=6,
)
NUMBER_TEXTS = (
    st.floats(allow_nan=False, allow_infinity=False).map(repr)
    | st.integers(-(10**40), 10**40).map(str)
    | st.from_regex(
        r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,40})?([eE][+-]?[12]?[0-7]?[0-9])?", fullmatch=True
    )
)


def parse_body(text):
    """Parse an object. Its field `m`, if present, is parsed as a matrix."""
    fields = json_body.parse_body_fields(text.encode(), ("m",), Interrupt())
    if fields.get("m") is not None:
        fields["m"] = fields["m"].parse_matrix(Interrupt()).tolist()
    return fields


def parse_reference_body(text):
    """Return what `parse_body` must return, or None if it must reject `text`."""
    try:
        fields = json.loads(text)
    except ValueError:
        return None
    if (rows := fields.get("m")) is None:
        return fields
    is_matrix = all(
        isinstance(row, list)
        and 0 < len(row) == len(rows[0])
        and all(type(value) in (int, float) and np.isfinite(value) for value in row)
        for row in rows
    )
    return fields if is_matrix else None


@pytest.fixture(params=[1, 7, 1 << 18], ids=lambda size: f"chunks of {size} bytes")
def matrix_chunk_bytes(request, monkeypatch):
    monkeypatch.setattr(json_body, "_MATRIX_CHUNK_BYTES", request.param)


@given(st.dictionaries(st.text('ab"\\'), VALUES, max_size=4), st.sampled_from([None, 1, "\t"]))
def test_fields_equal_json_loads(fields, indent):
    fields["m"] = [[1, -2.5], [3e-7, 0]]
    assert parse_body("\ufeff " + json.dumps(fields, indent=indent) + "\r\n") == fields


@pytest.mark.usefixtures("matrix_chunk_bytes")
def test_mutated_body_is_accepted_exactly_if_valid():
    valid = '{"a": [1, "x\\"]"], "m": [[10, -2.5e+1], [0.125, 4]] , "b": {"c": null}, "d": 1}'
    for offset in range(len(valid) + 1):
        for inserted in ["", "[]", "[1]", "true", *' ,:"\\[]{}0-+.eN\0']:
            for removed_count in (0, 1):
                text = valid[:offset] + inserted + valid[offset + removed_count :]
                try:
                    fields = parse_body(text)
                except RequestError:
                    fields = None
                assert fields == parse_reference_body(text), text


@given(st.lists(NUMBER_TEXTS, min_size=1, max_size=30))
@example(["9007199254740993", "9007199254740993.0000000000000000001", "18446744073709551615"])
@example(["-100000000000000000000", "1e-00000000000000000000001", "0.10000000000000000000001"])
@example(["2.2250738585072011e-308", "2.4703282292062328e-324", "1e-999", "-0.0"])
def test_numbers_equal_float_bit_for_bit(texts):
    (row,) = parse_body(f'{{"m": [[{",".join(texts)}]]}}')["m"]
    expected = [0.0 if text == "-0" else float(text) for text in texts]  # -0 is the integer 0
    assert list(map(float.hex, row)) == list(map(float.hex, expected))


@pytest.mark.parametrize("style", ["{!r}", "{:.18e}", "{:.6g}", "{:.3f}", "{:.30f}", "{:.0f}"])
def test_formatted_numbers_equal_float(style):
    rng = np.random.default_rng(0)
    wide_range = rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)
    numbers = [*wide_range.tolist(), *rng.normal(size=2000).tolist(), 0.0, 1e23, 1.7e308, 5e-324]
    texts = list(map(style.format, numbers))
    assert parse_body(f'{{"m": [[{",".join(texts)}]]}}')["m"] == [list(map(float, texts))]


@pytest.mark.usefixtures("matrix_chunk_bytes")
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (5, 4), (1, 5, 4)], ids=str)
def test_matrix_is_independent_of_chunk_size(shape, indent):
    matrix = np.random.default_rng(0).integers(-99, 99, shape)
    fields = parse_body(json.dumps({"m": matrix.tolist()}, indent=indent))
    assert fields["m"] == matrix.reshape(shape[-2:]).tolist()


@pytest.mark.usefixtures("matrix_chunk_bytes")
@pytest.mark.parametrize(
    ("matrix", "code"),
    [
        ("[[]]", "invalid_matrix"),
        ("[[1], []]", "invalid_matrix"),
        ("[[1, 2], [3], [4, 5, 6]]", "invalid_matrix"),
        ("[[1, 2], [3, [4]]]", "invalid_matrix"),
        ("[[1, 2], [3, 4], 5]", "invalid_matrix"),
        ('[[1, 2], "ab"]', "invalid_matrix"),
        ('[[1, "2"]]', "invalid_matrix"),
        ("[[1, true]]", "invalid_matrix"),
        ("[[1, null]]", "invalid_matrix"),
        ("[[1, {}]]", "invalid_matrix"),
        ("[[1, 2,]]", "invalid_matrix"),
        ("[[[1]], [[2]]]", "invalid_matrix"),
        ("[[1, NaN]]", "invalid_number"),
        ("[[1, Infinity]]", "invalid_number"),
        ("[[1, -Infinity]]", "invalid_number"),
        ("[[1, 1e999]]", "invalid_number"),
        ("[[1, 01]]", "invalid_number"),
        ("[[1, .5]]", "invalid_number"),
        ("[[1 2]]", "invalid_json"),
    ],
)
def test_invalid_matrix_reports_error_code(matrix, code):
    with pytest.raises(RequestError) as error:
        parse_body(f'{{"m": {matrix}}}')
    assert error.value.code == code


def test_repeated_field_is_rejected():
    with pytest.raises(RequestError, match="repeats the field 'a'"):
        parse_body('{"a": 1, "\\u0061": 2}')


@pytest.mark.parametrize("separator", [b",", b"],["], ids=["one row", "one column"])
def test_parsing_allocates_little_beyond_the_matrix(separator):
    body = b'{"m": [[%b1]]}' % ((b"1" + separator) * 2_000_000)
    value = json_body.parse_body_fields(body, ("m",), Interrupt())["m"]
    tracemalloc.start()
    try:
        matrix = value.parse_matrix(Interrupt())
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.5 * matrix.nbytes


def test_interrupt_stops_matrix_parsing():
    interrupt = Interrupt()
    value = json_body.parse_body_fields(b'{"m": [[1]]}', ("m",), interrupt)["m"]
    interrupt.set()
    with pytest.raises(Interrupted):
        value.parse_matrix(interrupt)


@pytest.mark.parametrize("chunk_bytes", [7, 13, 1 << 22])
def test_base64_accepts_common_encoder_variants(monkeypatch, chunk_bytes):
    monkeypatch.setattr(json_body, "_BASE64_CHUNK_BYTES", chunk_bytes)
    data = np.random.default_rng(0).bytes(1000)
    plain, wrapped = base64.b64encode(data).decode(), base64.encodebytes(data).decode()
    texts = [plain, plain.rstrip("="), wrapped.replace("\n", "\r\n"), f"data:a/b;base64,{plain}"]
    for text in map(json.dumps, texts):
        for escaped in (text, text.replace("/", "\\/"), text.replace("+", "\\u002B")):
            value = json_body.JsonValue(memoryview(escaped.encode()))
            assert value.decode_base64("image", Interrupt()) == data
