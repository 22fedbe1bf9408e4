import json

import pytest

from app.api.parsing.json_body import JsonValue
from app.errors import RequestError


def parse_option(text):
    return JsonValue(memoryview(text.encode()), 1).parse_option()


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("entry_count", [20_000, 20_001, 35_000])
def test_large_map_equals_that_of_the_standard_parser(entry_count, indent):
    entries = {f'é",:{{{index}': [index, "}", None][index % 3] for index in range(entry_count)}
    assert list(parse_option(json.dumps(entries, indent=indent)).items()) == list(entries.items())


@pytest.mark.parametrize("separator", [":", " ", ",,"])
@pytest.mark.parametrize("index", [9_999, 10_000, 29_999])
def test_large_map_with_a_wrong_separator_is_rejected(index, separator):
    entries = [f'"token{number}":{number}' for number in range(30_000)]
    with pytest.raises(RequestError):
        parse_option("{" + ",".join(entries[:index]) + separator + ",".join(entries[index:]) + "}")
