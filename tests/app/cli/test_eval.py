import base64
import io
import math
import tracemalloc
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from app.ocr.recognition.recognizer import Recognizer
from tests.graphs import render_bars
from tests.oracles import TEXTBOOK_PROBS, enumerate_texts
from tests.samples import (
    SANS,
    add_illegible_line,
    build_pdf,
    generate_sentences,
    render_line,
    render_page,
)
from tests.servers import PPOCR_RECOGNIZER

TOKENS = ["", "a", "b"]  # the alphabet "_ab"


def write_labels(labels):
    Path("labels.tsv").write_text("".join(f"{name}\t{label}\n" for name, label in labels.items()))


def write_dataset(*samples):
    for index, (matrix, _) in enumerate(samples):
        np.save(f"{index}.npy", matrix)
    write_labels({f"{index}.npy": label for index, (_, label) in enumerate(samples)})


def build_matrix(text, alphabet, confidence=1.0):
    """Return one-hot frames for `text`. The first frame gives 1 - `confidence` to the blank."""
    matrix = np.eye(len(alphabet))[[i for letter in text for i in (alphabet.index(letter), 0)]]
    matrix[0] = confidence * matrix[0] + (1 - confidence) * matrix[1]
    return matrix


def get_metrics_by_setting(result):
    return {metrics["name"]: metrics for metrics in result.json()["settings"]}


def select_fields(metrics, names):
    return [metrics[name] for name in names.split()]


def test_metrics_and_thresholds_match_precomputed_values(ctcd):
    cases = [("ab ba", "ab ba", 1), ("ab b", "ab ba", 0.75), ("b a", "a", 0.6)]
    write_dataset(*((build_matrix(text, "_ab ", p), label) for text, label, p in cases))
    result = ctcd("eval", ".", "--alphabet", "_ab ", "--json")
    greedy = get_metrics_by_setting(result)["greedy"]
    assert select_fields(greedy, "accuracy cer wer") == pytest.approx([1 / 3, 3 / 11, 2 / 5])
    rows = {
        row["threshold"]: select_fields(row, "accepted error_rate") for row in greedy["thresholds"]
    }
    assert [rows[0.5], rows[0.7], rows[0.8]] == [[1, 2 / 3], [2 / 3, 1 / 2], [1 / 3, 0]]
    suspects = [select_fields(suspect, "file loss") for suspect in result.json()["suspects"]]
    assert suspects == [["1.npy", None], ["2.npy", None]]

    table = ctcd("eval", ".", "--alphabet", "_ab ")
    assert table.status == 0
    assert "1.npy: The label has no alignment" in table.out
    assert ["greedy", "33.33%", "27.27%", "40.00%"] in [
        line.split()[:4] for line in table.out.splitlines()
    ]


@pytest.mark.parametrize("rate", ["0", "0.15", "30%"])
def test_selected_threshold_matches_exhaustive_search(ctcd, rate):
    rng = np.random.default_rng(3)
    samples, readings = [], []
    for matrix in rng.dirichlet(np.full(3, 0.3), (60, 3)):
        exact = enumerate_texts(matrix, TOKENS)
        posteriors = np.array([exact["ab"], exact["ba"]]) / (exact["ab"] + exact["ba"])
        label, text = rng.choice(["ab", "ba"], p=posteriors), max("ab", "ba", key=exact.get)
        samples.append((matrix, label))
        readings.append(
            {"confidence": exact[text], "posterior": max(posteriors), "is_correct": text == label}
        )
    write_dataset(*samples)
    flags = "--alphabet", "_ab", "--pattern", "ab|ba", "--force", "--prune", 0, "--json"
    summary = ctcd("eval", ".", "--error-rate", rate, *flags).json()

    def evaluate_threshold(score, threshold):
        accepted = [reading["is_correct"] for reading in readings if reading[score] >= threshold]
        return [len(accepted) / 60, accepted.count(False) / len(accepted)]

    target = {"0": 0, "0.15": 0.15, "30%": 0.3}[rate]
    rows = [row for row in summary["settings"][-1]["error_rates"] if row["target"] == target]
    assert [row["score"] for row in rows] == ["confidence", "posterior"]
    for row in rows:
        candidates = (
            evaluate_threshold(row["score"], reading[row["score"]]) for reading in readings
        )
        expected = max(candidate for candidate in candidates if candidate[1] <= target)
        assert select_fields(row, "accepted error_rate") == expected
        assert evaluate_threshold(row["score"], row["threshold"]) == expected
        assert row["error_rate"] < row["error_bound"] < 1
    assert summary["threshold"] == max(rows, key=lambda row: row["accepted"])


def test_suspects_are_exactly_the_improbable_labels(ctcd):
    correct = build_matrix("ab", "_ab", 0.6), "ab"
    low_odds_error = build_matrix("ab", "_ab", 0.9), "b"
    write_dataset(*[(build_matrix("ab", "_ab", 0.999), "b")] * 12, *[correct] * 5, low_odds_error)
    summary = ctcd("eval", ".", "--alphabet", "_ab", "--json").json()
    assert [suspect["file"] for suspect in summary["suspects"]] == [f"{i}.npy" for i in range(12)]
    assert summary["threshold"] is None
    write_dataset(correct)
    assert "Which labels to check? none" in ctcd("eval", ".", "--alphabet", "_ab").out


def test_suspect_margin_grows_with_model_uncertainty(ctcd):
    text = "ab " * 49 + "ab"
    confident, uncertain = (0.999 * build_matrix(text, "_ab ") + 0.001 / 4 for _ in range(2))
    uncertain[:120:6] = [0, 0.3, 0.7, 0]  # 20 errors, each at odds of 7 to 3
    write_dataset(
        (uncertain, text), (uncertain, "ba " * 49 + "ba"), (confident, "a" + text[2:-1] + "a")
    )
    arguments = "eval", ".", "--alphabet", "_ab "
    suspects = ctcd(*arguments, "--json").json()["suspects"]
    assert [suspect["file"] for suspect in suspects] == ["1.npy", "2.npy"]
    table = ctcd(*arguments).out.partition("Labels to check")[2].partition("Which setting?")[0]
    assert max(map(len, table.splitlines())) <= 100
    assert table.split().count("ba") == 50


def test_check_option_is_evaluated_on_and_off(ctcd):
    ambiguous = build_matrix("18", "_138")
    ambiguous[2] = [0, 0, 0.7, 0.3]
    write_dataset((ambiguous, "18"), (ambiguous, "18"), (build_matrix("13", "_138"), "13"))
    result = ctcd("eval", ".", "--alphabet", "_138", "--check", "luhn", "--json")
    settings = get_metrics_by_setting(result)
    assert settings["prefix_beam 16"]["accuracy"] == 1 / 3
    assert select_fields(settings["prefix_beam 16 + check"], "accuracy guide_errors") == [2 / 3, 1]
    assert [select_fields(suspect, "file reason") for suspect in result.json()["suspects"]] == [
        ["2.npy", "The guide forbids the label."]
    ]


def test_grid_counts_changes_and_errors_on_the_textbook_matrix(ctcd):
    write_dataset((TEXTBOOK_PROBS, "ba"), (TEXTBOOK_PROBS, "ba"), (TEXTBOOK_PROBS, "aa"))
    flags = "--beam-width", 2, "--beam-width", 16, "--decoder", "prefix_beam,exact", "--prune", 0
    result = ctcd("eval", ".", "--alphabet", "_ab", "--json", *flags)
    counts = "fixed broken search_errors model_errors"
    settings = get_metrics_by_setting(result)
    assert {name: select_fields(metrics, counts) for name, metrics in settings.items()} == {
        "greedy": [0, 0, 2, 0],
        "prefix_beam 2": [0, 1, 2, 1],
        "prefix_beam 16": [2, 1, 0, 1],
        "exact": [2, 1, 0, 1],
    }
    assert result.json()["best"] == "prefix_beam 16"


@pytest.mark.parametrize(
    ("flags", "get_guide_score"),
    [
        (["--pattern", "a.*"], lambda text: 0 if text.startswith("a") else -math.inf),
        (["--lexicon", '["ab", "ba", "b"]'], lambda t: 0 if t in ("ab", "ba", "b") else -math.inf),
        (["--hotwords", "bab", "--hotword-weight", 1.5], lambda text: 1.5 * (text == "bab")),
    ],
    ids=["pattern", "lexicon", "hotwords"],
)
def test_error_causes_and_top_n_match_path_enumeration(ctcd, flags, get_guide_score):
    rng = np.random.default_rng(1)
    matrices = rng.dirichlet(np.ones(3), (40, 5))
    labels = rng.choice(["a", "b", "ab", "ba", "bab", "aba"], 40).tolist()
    write_dataset(*zip(matrices, labels, strict=True))
    flags = ["--alphabet", "_ab", "--prune", 0, *flags]
    settings = ctcd("eval", ".", "--beam-width", "1,200", "--json", *flags).json()["settings"]
    unguided, narrow, wide = settings[3], settings[2], settings[4]
    output = ctcd("read", *(f"{i}.npy" for i in range(40)), "--beam-width", 1, *flags).out
    texts = [line.partition("\t")[2] for line in output.splitlines()]

    causes, top_five_count = Counter(), 0
    for matrix, label, text in zip(matrices, labels, texts, strict=True):
        exact = enumerate_texts(matrix, TOKENS)
        top_five_count += label in dict(Counter(exact).most_common(5))
        label_score, text_score = (
            math.log(exact[candidate]) + get_guide_score(candidate) for candidate in (label, text)
        )
        if text == label:
            continue
        if label_score == -math.inf:
            causes["guide"] += 1
        else:
            causes["search" if label_score > text_score else "model"] += 1
    assert causes["search"] and causes["model"]
    for cause in ("search", "model", "guide"):
        assert narrow[f"{cause}_errors"] == causes[cause]
    assert wide["search_errors"] == unguided["search_errors"] == 0
    assert unguided["top_n_accuracy"] == top_five_count / 40


def test_merges_apply_to_both_texts_and_labels(ctcd):
    write_dataset((build_matrix("a-O", "_aAO0-"), "A 0"))
    arguments = "eval", ".", "--alphabet", "_aAO0-", "--json"
    assert get_metrics_by_setting(ctcd(*arguments))["greedy"]["accuracy"] == 0
    merged = ctcd(*arguments, "--ignore", "- ", "--fold", '{"O": "0"}', "--ignore-case")
    assert select_fields(get_metrics_by_setting(merged)["greedy"], "accuracy cer wer") == [1, 0, 0]


def test_lexicon_per_file_constrains_each_sample(ctcd):
    write_dataset((TEXTBOOK_PROBS, "bb"), (TEXTBOOK_PROBS, "aa"), (TEXTBOOK_PROBS, "ba"))
    Path("lexicons.tsv").write_text("0.npy\tbb, aaa\n1.npy\tbb\taa\n2.npy\tab\n")
    result = ctcd("eval", ".", "--alphabet", "_ab", "--lexicon-per-file", "lexicons.tsv", "--json")
    metrics = get_metrics_by_setting(result)["prefix_beam 16 + lexicon"]
    assert select_fields(metrics, "accuracy guide_errors") == [2 / 3, 1]


def test_model_runs_once_per_image_and_file_errors_are_isolated(ctcd, bar_model_path, monkeypatch):
    render_bars("abc").save("1.png")
    render_bars("cab").save("2.png")
    write_labels({"1.png": "abc", "absent.png": "a", "2.png": "cb"})
    calls, infer = [], Recognizer.recognize_lines
    monkeypatch.setattr(
        Recognizer,
        "recognize_lines",
        lambda *args, **kwargs: calls.append(1) or infer(*args, **kwargs),
    )
    result = ctcd(
        "eval", ".", "--model", bar_model_path, "--pattern", ".+", "--allow", "abc", "--json"
    )
    guides = ["", " + pattern", " + allow", " + pattern + allow"]
    settings = get_metrics_by_setting(result)
    assert list(settings) == ["greedy", *(f"prefix_beam 16{guide}" for guide in guides)]
    assert {metrics["accuracy"] for metrics in settings.values()} == {0.5}
    assert [failure["file"] for failure in result.json()["failures"]] == ["absent.png"]
    assert (result.status, len(calls)) == (1, 2)


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ([], "needs an 'alphabet'"),
        (["--decoder", "beam", "--pattern", "a"], "No selected decoder supports --pattern"),
        (["--decoder", "exact", "--beam-width", 4], "No selected decoder supports --beam-width"),
        (["--lm-weight", 2], "no effect without 'lm'"),
        (["--decoder", "best"], "decoder"),
        (["--report", "absent/report.html"], "Cannot write"),
    ],
    ids=[
        "no alphabet",
        "unsupported guide",
        "unsupported beam width",
        "weight without guide",
        "unknown decoder",
        "unwritable report",
    ],
)
def test_invalid_flag_exits_with_status_2(ctcd, flags, expected_message):
    write_dataset((TEXTBOOK_PROBS, "a"))
    status, out, err = ctcd("eval", ".", *flags)
    assert (status, out) == (2, "")
    assert expected_message in err


def test_matrices_are_not_retained(ctcd, monkeypatch):
    monkeypatch.setenv("CTCD_THREADS", "2")
    matrix = np.eye(200)[[1] * 600]
    write_dataset(*[(matrix, "一")] * 40)
    arguments = "eval", ".", "--alphabet", "".join(map(chr, range(ord("一") - 1, ord("一") + 199)))
    ctcd(*arguments)  # excludes imports and kernel loading from the measurement
    tracemalloc.start()
    try:
        assert ctcd(*arguments).status == 0
        assert tracemalloc.get_traced_memory()[1] < 15 * matrix.nbytes
    finally:
        tracemalloc.stop()


class ParsedReport(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.links = [link for link in self.links if not link.startswith("#")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_escapes_user_text(ctcd, bar_model_path):
    label, name = "<script>[bold]{{ 1 }}</script>", '"><u>.png'
    render_bars("abc").save(name)
    render_bars("ab").save("valid.png")
    write_labels({name: label, "valid.png": "ab", "<s>.png": "a"})
    result = ctcd("eval", ".", "--model", bar_model_path, "--hotwords", "<i>", "--report", "r.html")
    assert label in result.out
    report = ParsedReport(Path("r.html").read_text())
    assert not report.tags.keys() & {"script", "u", "s", "i"}
    assert all(text in report.text for text in (label, name, "<s>.png", "50.00%"))
    media_type_counts = Counter(link.partition(";")[0] for link in report.links)
    assert media_type_counts == {"data:image/svg+xml": 3, "data:image/png": 1}


def test_report_highlights_differences_in_the_unmerged_label(ctcd):
    write_dataset((build_matrix("aba", "_ab-"), "A-b - B"))
    ctcd("eval", ".", "--alphabet", "_ab-", "--ignore", "- ", "--ignore-case", "--report", "r.html")
    assert "A-b - <mark>B</mark>" in Path("r.html").read_text()


def test_documents_are_compared_with_whitespace_collapsed(ctcd):
    lines = generate_sentences(4, 5)
    Path("a.pdf").write_bytes(build_pdf(lines[:2], lines[2:]))
    Path("a.gt.txt").write_text("\r\n\r\n  ".join(lines) + " wrong")
    render_page((600, 120), (20, 20, lines[:2])).save("b.png")
    Path("b.gt.txt").write_text("\n".join(lines[:2]))
    result = ctcd("eval", ".", "--json", "--report", "report.html")
    metrics = get_metrics_by_setting(result)["greedy"]
    assert (metrics["accuracy"], metrics["wer"]) == (0.5, pytest.approx(1 / 31))
    assert result.json()["suspects"] == []


@pytest.mark.parametrize("flags", [[], ["--pages", 1]], ids=["image", "document"])
def test_unread_text_is_reported_and_its_label_is_not_a_suspect(ctcd, flags):
    page = render_page((640, 240), (30, 30, ["garden parcel"]))
    add_illegible_line(page, 30, 400, 170).save("a.png")
    write_labels({"a.png": "garden parcel winter market"})
    summary = ctcd("eval", ".", "--json", *flags).json()
    (entry,) = summary["unread"]
    assert (entry["text"], summary["suspects"]) == ("garden parcel", [])
    assert np.mean(entry["quads"], axis=(0, 1)) == pytest.approx((220, 180), abs=10)
    accepted = {row["threshold"]: row["accepted"] for row in summary["settings"][0]["thresholds"]}
    assert (accepted[0.03], accepted[0.3]) == (1, 0)

    assert "Files with unread text" in ctcd("eval", ".", "--report", "r.html", *flags).out
    report = ParsedReport(Path("r.html").read_text())
    (link,) = (link for link in report.links if link.startswith("data:image/png"))
    thumbnail = np.asarray(Image.open(io.BytesIO(base64.b64decode(link.partition(",")[2]))))
    outline = np.argwhere(thumbnail[..., 0] != thumbnail[..., 2])
    assert outline.mean(axis=0) == pytest.approx((90, 110), abs=6)  # at half size
    assert "Unread regions: 1" in report.text


def test_each_setting_measures_the_cascade_that_the_server_runs(ctcd, monkeypatch):
    monkeypatch.setenv("CTCD_MODEL", f"{PPOCR_RECOGNIZER},builtin")
    text = "Phạm Quốc Việt"  # PP-OCR cannot write it
    render_line(text, font=SANS).save("a.png")
    render_line("Parcel 4827 due", font=SANS).save("b.png")
    write_labels({"a.png": text, "b.png": "Parcel 4827 due"})
    settings = get_metrics_by_setting(ctcd("eval", ".", "--pattern", ".+", "--json"))
    assert [metrics["accuracy"] for metrics in settings.values()] == [1, 1, 1]
