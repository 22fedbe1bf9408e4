from pathlib import Path

import numpy as np
import pytest

from tests.oracles import one_hot

# Each has five columns, and the path 2, 3, 1, 4 decodes to the expected text.
ALPHABET_FILES = {
    "vocab.json": ('{\n "A": 2,\n "<pad>": 0,\n "|": 1,\n "C": 4,\n "B": 3\n}\n', [], "AB C"),
    "list.json": ('["", " ", "a", "b", "c"]', [], "ab c"),
    "unigram.vocab": ("<unk>\t0\n▁\t-2.5\n▁a\t-3.25\n7\t-4\nc\t-1e-05\n", [], "a7 c"),
    "nemo.vocab": ("<unk>\t0\n▁\t-0\n▁a\t-1\nb\t-2\n", ["--blank", "-1"], "ab"),
    "tokens.txt": ("<blk> 0\n▁a 2\n▁ 1\n#x 3\n1 4\n#0 5\n#1 6\n", [], "a#x 1"),
    "a space as a token.txt": ("<blk> 0\n  1\na 2\nb 3\nc 4\n", [], "ab c"),
    "ids from one.txt": ("<space> 1\na 2\nb 3\nc 4\n", [], "ab c"),
    "lines.txt": (' \n[\n"\n\u2028\n', ["--blank", "0"], '[" \u2028'),
    "paddle.txt": ("1\n2\n3\n", ["--blank", "0", "--space", " "], "231 "),
}


@pytest.fixture
def read_with_alphabet_file(ctcd):
    def run_read(content, *flags):
        np.save("m.npy", one_hot([2, 3, 1, 4], 5))
        Path("tokens").write_bytes(content if isinstance(content, bytes) else content.encode())
        return ctcd("read", "m.npy", "--alphabet-file", "tokens", "--json", *flags)

    return run_read


@pytest.mark.parametrize("name", ALPHABET_FILES)
def test_each_format_is_parsed_also_with_bom_and_crlf(read_with_alphabet_file, name):
    content, flags, expected_text = ALPHABET_FILES[name]
    for file_content in content, "\ufeff" + content.replace("\n", "\r\n\r\n"):
        assert read_with_alphabet_file(file_content, *flags).json()["text"] == expected_text


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        pytest.param("a\nb\nc\nd\n", "blank 0 for the first, -1 for the last", id="no blank"),
        pytest.param("a\nb\nc\n", "blank 0 and space ' '", id="no blank or space"),
        pytest.param(
            '{"<s>": 0, "<pad>": 1, "a": 2, "b": 3, "|": 4}', "'blank'.", id="ambiguous blank"
        ),
        pytest.param("<blk>\n|\na\nb\nc\n", "'space' as '|'", id="ambiguous space"),
        pytest.param('{"eng": {"a": 0}}', "map from token to id", id="nested JSON"),
        pytest.param('{"a": 0, "b": 2}', "no token has id 1", id="gap in ids"),
        pytest.param('{"a": 0, "b"', "line 1", id="truncated JSON"),
        pytest.param("| 94802\nE 51860\n", "counts", id="counts as ids"),
        pytest.param("token id\na 0\nb 1\n", "'token id' has no number", id="header row"),
        pytest.param("a,0\nb,1\n", "a space or a tab", id="CSV"),
        pytest.param("\n", "no tokens", id="empty"),
        pytest.param(b"\n\x0e\n\x05<pad>\x15\x00\xff", ".vocab", id="binary model"),
    ],
)
def test_ambiguous_or_malformed_file_is_rejected_with_a_hint(
    read_with_alphabet_file, content, expected_message
):
    result = read_with_alphabet_file(content)
    assert result.status
    assert expected_message in result.err
