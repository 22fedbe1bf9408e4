import dataclasses
import json
import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from app.exporters import registry
from app.exporters.writer import ResultWriter
from app.models import resolver
from tests.graphs import render_bars
from tests.oracles import TEXTBOOK_PROBS
from tests.samples import add_illegible_line, build_pdf, generate_sentences, render_page
from tests.servers import PPOCR_RECOGNIZER


@pytest.fixture
def read_matrix(ctcd):
    np.save("m.npy", TEXTBOOK_PROBS)
    return lambda *arguments: ctcd("read", "m.npy", "--alphabet", "_ab", *arguments)


def test_matrix_is_decoded_without_loading_a_model(read_matrix, monkeypatch):
    monkeypatch.setattr(resolver, "resolve_model", lambda source: pytest.fail(f"resolved {source}"))
    assert read_matrix() == (0, "ba\n", "")
    assert read_matrix("--decoder", "greedy").out == "aa\n"
    assert read_matrix("--beam-width", 2, "--prune", 0).out == "ab\n"


def test_text_output_includes_hypotheses_candidates_and_loss(read_matrix):
    assert read_matrix("--n-best", 2, "--label", "ab", "--candidates", "aa").out.splitlines() == [
        "ba",
        f"  score {math.log(0.2185):.4f}\tba",
        f"  score {math.log(0.205):.4f}\tab",
        "  confidence 0.08\taa",
        f"  loss {-math.log(0.205):.4f}\tab",
    ]


def test_token_ids_are_printed_without_an_alphabet(read_matrix, ctcd):
    assert ctcd("read", "m.npy").out == "2 1\n"


def test_json_output_equals_the_http_response(read_matrix, server):
    options = {"alphabet": "_ab", "pattern": "a.", "n_best": 2, "label": "b"}
    response = server.post("/v1/decode", json={"logits": TEXTBOOK_PROBS, **options}).json()
    result = read_matrix("--pattern", "a.", "--n-best", 2, "--label", "b", "--json")
    assert result.json() == {"file": "m.npy", **response}


def test_word_lists_are_read_from_files_or_flag_values(read_matrix):
    Path("words.txt").write_bytes(b"\xef\xbb\xbfbb\r\naa\r\n")
    assert read_matrix("--lexicon", "words.txt").out == "aa\n"
    assert read_matrix("--dictionary", "words.txt").out == "aa\n"
    assert read_matrix("--lexicon", '["bb"]').out == "bb\n"
    assert read_matrix("--lexicon", "bb", "--lexicon", "ab").out == "ab\n"


def test_language_model_is_loaded_from_a_file(read_matrix):
    unigrams = ["-99 <s>", "-0.1 </s>", "-9 <unk>", "-0.1 bb"]
    Path("lm.arpa").write_text(
        "\n".join(["\\data\\", "ngram 1=4", "\\1-grams:", *unigrams, "\\end\\"])
    )
    assert read_matrix("--lm", "lm.arpa").out == "bb\n"


def test_no_match_is_printed_and_exits_with_status_1(read_matrix):
    status, out, err = read_matrix("--pattern", "a{9}")
    assert (status, out) == (1, "\tno match\n")
    assert err.startswith("ctcd: m.npy: No match. No text that the guides allow")
    assert read_matrix("--pattern", "a{9}", "--json").status == 1


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--decoder", "greedy", "--pattern", "a"], "'pattern'; use prefix_beam"),
        (["--beam-width", "wide"], "beam_width"),
        (["--pattern", "(a"], "pattern"),
        (["--lexicon", "absent.txt"], "absent.txt"),
        (["--model", "absent.onnx"], "absent.onnx"),
    ],
    ids=[
        "unsupported guide",
        "non-numeric width",
        "invalid pattern",
        "missing lexicon",
        "missing model",
    ],
)
def test_invalid_flag_exits_with_status_2(read_matrix, flags, expected_message):
    status, out, err = read_matrix("m.npy", *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert expected_message in err


def test_output_is_ordered_and_file_errors_are_isolated(ctcd, bar_model_path):
    texts = ["abc" * 6, *(a + b + c for a in "abc" for b in "abc" for c in "abc")]
    Path("in").mkdir()
    for index, text in enumerate(texts):
        render_bars(text).save(f"in/{index:02}.PNG")
    Path("in/05a.png").write_text("no image")
    status, out, err = ctcd("read", "absent.png", "--model", bar_model_path, "in")
    assert out.splitlines() == [f"in/{index:02}.PNG\t{text}" for index, text in enumerate(texts)]
    assert status == 1
    assert [line.split(": ")[1] for line in err.splitlines()] == ["absent.png", "in/05a.png"]


def test_linked_directories_are_read_once_despite_cycles(ctcd):
    for directory in ("in/real", "outside"):
        Path(directory).mkdir(parents=True)
        np.save(f"{directory}/m.npy", TEXTBOOK_PROBS)
    links = {"in/alias": "real", "in/linked": "../outside", "outside/back": "../in", "in/me": "."}
    for link, target in links.items():
        Path(link).symlink_to(target)
    expected_output = "in/linked/m.npy\tba\nin/real/m.npy\tba\n"
    assert ctcd("read", "in", "--alphabet", "_ab") == (0, expected_output, "")


@pytest.mark.parametrize(
    ("name", "target"), [("a.npy", "missing.npy"), ("scans", "missing"), ("loop", "loop")]
)
def test_dangling_link_is_reported_and_other_files_are_read(ctcd, name, target):
    np.save("m.npy", TEXTBOOK_PROBS)
    Path(name).symlink_to(target)
    status, out, err = ctcd("read", ".", "--alphabet", "_ab")
    assert (status, out) == (1, "m.npy\tba\n")
    assert err.startswith(f"ctcd: {name}: Cannot read the file")


def test_one_run_accepts_images_and_matrices(read_matrix, bar_model_path):
    render_bars("cab").save("line.png")
    Path("truncated.npy").write_bytes(Path("m.npy").read_bytes()[:-1])
    status, out, _ = read_matrix("line.png", "truncated.npy", "--model", bar_model_path, "--json")
    results = [json.loads(line) for line in out.splitlines()]
    assert [result.get("text") or result["code"] for result in results] == [
        "ba",
        "cab",
        "invalid_npy",
    ]
    assert status == 1


def test_control_characters_are_escaped(ctcd):
    tokens, name = ["", "\x1b[2J\n", "\x9b\u202eé"], "\x07.npy"
    np.save(name, TEXTBOOK_PROBS)
    arguments = "read", name, "\x1b.npy", "--alphabet", json.dumps(tokens)
    plain, as_json = ctcd(*arguments), ctcd(*arguments, "--json")
    assert plain.out == "\\u0007.npy\t\\u009b\\u202eé\\u001b[2J\\u000a\n"
    assert all(line.isprintable() for line in (plain.err + as_json.out).split("\n"))
    assert json.loads(as_json.out.split("\n")[0])["text"] == tokens[2] + tokens[1]


PAGE_LINES = [generate_sentences(2, 5, seed) for seed in range(2)]


@pytest.fixture
def read_pages(ctcd):
    Path("scans").mkdir()
    Path("scans/a.pdf").write_bytes(build_pdf(*PAGE_LINES))
    render_page((600, 120), (20, 20, PAGE_LINES[0])).save("scans/b.png")
    return lambda *arguments: ctcd("read", *arguments)


def test_documents_are_printed_line_by_line(read_pages):
    assert read_pages("scans/a.pdf").out.splitlines() == [*PAGE_LINES[0], "", *PAGE_LINES[1]]
    assert read_pages("scans/a.pdf", "--pages", "2").out.splitlines() == PAGE_LINES[1]
    for flags in ([], ["--beam-width", 4]):
        assert read_pages("scans", *flags).out.splitlines()[-2:] == [
            f"scans/b.png\t{line}" for line in PAGE_LINES[0]
        ]
    assert read_pages("scans/b.png", "--region", "0,50,600,90").out == f"{PAGE_LINES[0][1]}\n"


def test_directory_is_exported_as_json_lines_or_one_hocr_document(read_pages):
    document, reading = map(json.loads, read_pages("scans", "--format", "json").out.splitlines())
    assert (len(document["pages"]), [line["text"] for line in reading["lines"]]) == (
        2,
        PAGE_LINES[0],
    )
    root = ElementTree.fromstring(read_pages("scans", "--format", "hocr").out)
    lines = ["".join(line.itertext()) for line in root.iterfind(".//*[@class='ocr_line']")]
    assert lines == [*PAGE_LINES[0], *PAGE_LINES[1], *PAGE_LINES[0]]


def test_invalid_detector_exits_with_status_2(read_pages):
    result = read_pages("scans", "--detector", PPOCR_RECOGNIZER)
    assert (result.status, "no PP-OCR detector" in result.err) == (2, True)


@pytest.mark.parametrize("flags", [[], ["--beam-width", 4]], ids=["document", "image"])
def test_unread_text_prints_a_warning(ctcd, flags):
    page = render_page((640, 240), (30, 30, ["garden parcel"]))
    add_illegible_line(page, 30, 400, 170).save("a.png")
    status, out, err = ctcd("read", "a.png", *flags)
    assert (status, out) == (0, "garden parcel\n")
    assert "a.png: Regions with unread text: 1" in err


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        pytest.param(["--format", "hocr"], "m.npy is a matrix", id="matrix as hOCR"),
        pytest.param(["--format", "text", "--json"], "conflicts with --format", id="two formats"),
    ],
)
def test_inapplicable_format_exits_with_status_2(read_matrix, flags, expected_message):
    status, out, err = read_matrix(*flags)
    assert (status, out) == (2, "")
    assert expected_message in err


def test_registry_entry_is_sufficient_for_a_binary_format(read_matrix, monkeypatch):
    class TokenIdWriter(ResultWriter):
        def write_reading(self, file_name, result):
            self.stream.write_bytes(bytes(result.token_ids))

    entry = dataclasses.replace(registry.JSON, name="ids", writer_class=TokenIdWriter)
    monkeypatch.setitem(registry.FORMATS_BY_NAME, entry.name, entry)
    assert read_matrix("--format", "ids") == (0, "\x02\x01", "")
