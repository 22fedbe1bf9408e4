import io
import json
import re

import numpy as np
from playwright.sync_api import expect

from tests.app.web.playground import (
    download_file,
    expect_text,
    get_field,
    get_path_labels,
    open_example,
    open_file,
    run_curl,
    upload_files,
    wait_until_idle,
)
from tests.oracles import TEXTBOOK_PROBS
from tests.samples import encode_image, encode_npy, render_line

TEXTBOOK_MATRIX = np.array(TEXTBOOK_PROBS)
TEXTBOOK_CELLS = [f"{value:.2f}" for value in TEXTBOOK_MATRIX.T.flat]


def test_textbook_example_shows_decoders_pattern_and_loss(page):
    open_example(page, "Textbook matrix")
    expect_text(page, "ba")
    top_hypotheses = page.locator(".card li:first-child")
    expect(top_hypotheses).to_have_text(["aa0.0800path 0.0800"] * 2 + ["ba0.2185"] * 2)
    expect(page.locator("#prefix_beam .text")).to_have_text(["ba", "ab", "a"])
    expect(page.locator(".card .time")).to_have_text([re.compile(r"search [\d.]+ ms")] * 4)
    expect(page.locator("#label-result dd")).to_have_text(["1.5847", "0.2050"])
    expect(page.locator("#heat-map .value")).to_have_text(TEXTBOOK_CELLS)
    assert get_path_labels(page) == ["b", "blank", "a"]

    page.get_by_role("radio", name="Greedy").check()
    expect_text(page, "aa")
    assert get_path_labels(page) == ["a", "blank", "a"]
    get_field(page, "beam_width").fill("2")
    expect(page.locator("#prefix_beam li").first).to_have_text("ab0.2050beam 0.1200")

    get_field(page, "pattern").fill("b+")
    expect_text(page, "b")
    expect(page.locator("#pattern-result .text")).to_have_text(["ab", "b"])
    get_field(page, "pattern").fill("b{9}")
    expect(page.locator("#pattern-result")).to_contain_text("No match")
    get_field(page, "find").fill("ba")
    expect(page.locator("#find-results .text")).to_have_text("ba")
    get_field(page, "label").fill("aaa")
    expect(page.locator("#label-result")).to_contain_text("at least 5 frames")


def test_heat_map_is_independent_of_dtype_and_memory_order(page):
    log_probs = np.log(TEXTBOOK_MATRIX)
    files = {
        f"type{index}.npy": encode_npy(log_probs.astype(dtype))
        for index, dtype in enumerate(("<f2", ">f2", ">f4"))
    }
    if np.finfo(np.longdouble).nmant == 63:
        files["long.npy"] = encode_npy(log_probs.astype(np.longdouble))
    files["fortran.npy"] = encode_npy(np.asfortranarray(TEXTBOOK_MATRIX[None]))
    files["integers.npy"] = encode_npy(np.array([[0, 9, 0], [9, 0, 0], [0, 0, 9]], ">i2"))
    files["lists.json"] = json.dumps((log_probs + 100).tolist()).encode()
    for name, data in files.items():
        open_file(page, name, data)
        expect(page.locator("#curl")).to_contain_text(name.rpartition(".")[0])
        wait_until_idle(page)
        one_hot = [f"{value:.2f}" for value in np.eye(3)[[1, 0, 2]].flat]
        expected_cells = one_hot if name == "integers.npy" else TEXTBOOK_CELLS
        assert page.locator("#heat-map .value").all_text_contents() == expected_cells, name
    expect_text(page, "[2, 1]")

    open_file(page, "last.npy", encode_npy(TEXTBOOK_MATRIX[:, [1, 2, 0]]))
    get_field(page, "alphabet").fill("ab")
    expect(page.locator("#result .error")).to_contain_text("blank")
    get_field(page, "blank").fill("-1")
    expect_text(page, "ba")
    assert get_path_labels(page) == ["b", "blank", "a"]


def test_end_key_scrolls_heat_map_to_last_frame(page):
    matrix = np.zeros((5000, 300), np.float16)
    matrix[:, 0], matrix[-1, 299] = 20, 40
    open_file(page, "long.npy", encode_npy(matrix))
    expect_text(page, "[299]")
    assert len(get_path_labels(page)) < 200
    page.locator("#heat-map").press("End")
    expect(page.locator("#frame-details")).to_contain_text("Frame 4,999#299 1.0000")
    assert get_path_labels(page)[-2:] == ["blank", "#299"]


def test_matrix_can_use_model_alphabet(page, server):
    matrix = server.post("/v1/logits", files={"image": encode_image(render_line("lent"))}).content
    open_file(page, "frames.npy", matrix)
    expect(page.locator("#source-name")).to_contain_text("18,710 classes")
    get_field(page, "alphabet_model").select_option("ppocr")
    expect_text(page, "lent")
    assert set(get_path_labels(page)) == {"blank", *"lent"}


def test_markup_is_escaped_and_curl_arguments_are_quoted(page, tmp_path):
    first, second = "<img id=injected src=x>", """@'$(echo no)';"\\ é"""
    name, matrix = """it's a "name", <b>;$x.npy""", encode_npy(np.eye(3)[[1, 0, 2]])
    open_file(page, name, matrix)
    get_field(page, "alphabet").fill(json.dumps(["", first, second], ensure_ascii=False))
    get_field(page, "label").fill(first + second)
    get_field(page, "pattern").fill(r"<img[^>]*>@'\$.*")
    expect(page.locator("#pattern-result .text")).to_have_text([first + second] * 2)
    expect_text(page, first + second)
    expect(page.locator("#frame-details")).to_contain_text(first.replace(" ", "␣"))
    assert page.locator("#injected, main img, #source-name *").count() == 0

    (tmp_path / name).write_bytes(matrix)
    result = run_curl(page, tmp_path)
    assert (result["text"], result["matched"]) == (first + second, True)
    page.get_by_role("radio", name="label").check()
    assert run_curl(page, tmp_path)["loss"] == 0
    page.get_by_role("radio", name="Exact").check()
    assert run_curl(page, tmp_path)["decoder"] == "exact"


def test_alphabet_formats_are_parsed(page):
    tokens = ["<pad>", "it's", "é\\"]
    open_file(page, "m.npy", encode_npy(TEXTBOOK_MATRIX))
    for text in (
        repr(tokens),
        f"labels = {tuple(tokens)!a}",
        json.dumps({"é\\": 2, "<pad>": 0, "it's": 1}, indent=2),
        repr(dict(enumerate(tokens))),
        "\n".join(tokens) + "\n\n",
        "é\\ 2\n<pad> 0\nit's 1",
    ):
        get_field(page, "alphabet").fill("_ab")
        expect_text(page, "ba")
        get_field(page, "alphabet").fill(text)
        expect_text(page, "é\\it's")
        assert get_path_labels(page) == ["é\\", "blank", "it's"], text
    for text, expected_message in {
        "['', 'a', 'b": "truncated",
        '{"_": 0, "a": 1, "b": 3}': "id 2",
    }.items():
        get_field(page, "alphabet").fill(text)
        expect(page.locator("#matrix-error")).to_contain_text(expected_message)


def test_heat_map_labels_implicit_space_of_paddleocr_dictionary(page):
    logits = np.eye(4)[[0, 1, 3, 2, 0]].tolist()
    body = {"logits": logits, "alphabet": ["a", "b"], "blank": 0, "space": " "}
    upload_files(page, {"m.json": json.dumps(body).encode()})
    expect_text(page, "a b")
    assert get_path_labels(page) == ["blank", "a", "␣", "b", "blank"]


def test_axes_and_item_select_matrix_from_array(page, tmp_path):
    matrix = np.vstack([TEXTBOOK_MATRIX, [1, 0, 0]])
    batch = np.stack([matrix, matrix[:, [0, 2, 1]]])
    open_file(page, "transposed.npy", encode_npy(matrix.T))
    expect_text(page, "[2, 1]")
    expect(page.locator("#source-name")).to_contain_text("transposed")
    open_file(page, "batch.npy", encode_npy(batch))
    get_field(page, "item").fill("2")
    expect(page.locator("#matrix-error")).to_contain_text("from 0 to 1, but is 2")
    get_field(page, "item").fill("1")
    expect_text(page, "[1, 2]")
    assert (np.load(download_file(page, "#download", tmp_path)) == batch[1]).all()
    assert run_curl(page, tmp_path)["token_ids"] == [1, 2]
    open_file(page, "frames-first.npy", encode_npy(batch.swapaxes(0, 1)))
    get_field(page, "axes").select_option("TNV")
    expect_text(page, "[2, 1]")


def test_settings_and_vocabulary_files_apply_to_matrix(page):
    settings_json = json.dumps(
        {"alphabet": ["a", "b", ""], "blank": 2, "label": "ab", "loss": 1}
    ).encode()
    matrix = encode_npy(TEXTBOOK_MATRIX[:, [1, 2, 0]])
    upload_files(page, {"m.json": settings_json})
    expect(page.locator("#input-note")).to_contain_text("Open the matrix file")
    open_file(page, "m.npy", matrix)
    expect_text(page, "ba")
    expect(page.locator("#label-result")).to_contain_text("1.5847")
    upload_files(page, {"vocab.json": b'{"x": 0, "y": 1, "[PAD]": 2}'})
    expect_text(page, "yx")
    upload_files(page, {"n.npy": matrix, "tokens.txt": b"\xef\xbb\xbfp\r\nq\r\n<blk>\r\n"})
    expect_text(page, "qp")

    np.savez(archive := io.BytesIO(), TEXTBOOK_MATRIX)
    for name, data, expected_message in (
        ("m.npz", archive.getvalue(), "numpy.save"),
        ("m.json", b"[[1, 2], [3]]", "Row 1 is not a list of 2 numbers"),
        ("m.json", b"[[[1, 2]], [[3, 4]]]", "a batch of 2"),
        ("m.json", b'{"a": [1]}', "must be a matrix"),
    ):
        upload_files(page, {name: data})
        expect(page.locator("#input-error")).to_contain_text(expected_message)


def test_new_file_clears_settings_and_offers_reuse(page):
    open_file(page, "first.npy", encode_npy(TEXTBOOK_MATRIX[:, [1, 2, 0]]))
    for name, value in {"alphabet": "ab", "blank": "-1", "pattern": "a."}.items():
        get_field(page, name).fill(value)
    expect_text(page, "ab")
    open_file(page, "second.npy", encode_npy(TEXTBOOK_MATRIX))
    expect_text(page, "[2, 1]")
    page.get_by_role("button", name="settings: alphabet, blank, pattern").click()
    expect(get_field(page, "blank")).to_have_value("-1")
    expect(page.locator("#curl")).to_contain_text("pattern=a.")


def test_long_text_diff_is_highlighted_without_overflow(open_page, server):
    page = open_page(server, viewport={"width": 360, "height": 740})
    expect(page.locator("#page-name")).to_contain_text("receipt.png")
    filler = np.eye(4)[[3, 0] * 100]
    matrix = np.vstack([filler, np.pad(TEXTBOOK_MATRIX, [(0, 0), (0, 1)])] * 2)
    upload_files(
        page, {"m.json": json.dumps({"logits": matrix.tolist(), "alphabet": "_abc"}).encode()}
    )
    expect_text(page, ("c" * 100 + "ba") * 2)
    diff = page.locator("#greedy .text")
    expect(diff).to_have_text(re.compile("^(c+ … c+a*){2}$"))
    assert "".join(diff.locator("mark").all_text_contents()) == "aa"
    assert diff.evaluate("(text) => text.scrollHeight <= text.clientHeight")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
