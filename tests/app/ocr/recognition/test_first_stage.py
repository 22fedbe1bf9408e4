"""With both default models loaded, the built-in one is the first stage."""

import io

import numpy as np
import pytest
from PIL import ImageFilter

from app.inference.backend import OnnxBackend
from app.runtime.context import RequestContext
from app.service.options import DOCUMENT
from app.service.service import Service
from app.settings import Settings
from tests.samples import SANS, encode_base64, encode_image, render_line, render_page
from tests.servers import PPOCR_RECOGNIZER, get_metric, wait_until

TEXT = "Parcel 4827 due"
CLEAR_IMAGE = render_line(TEXT, font=SANS)
GREEK = ["λπθ δξφψ ωβλδ θπξ φδλω", "δλπ ξθφ βωψδ πλθξ"]  # without accents, which PP-OCR lacks


def recognize(server, image, **options):
    return server.post(
        "/v1/recognize", json={"image": encode_base64(encode_image(image))} | options
    ).json()


@pytest.mark.parametrize("options", [{}, {"details": False}, {"pattern": r"\w+ \d+ due"}])
def test_first_stage_accepts_clear_line(server, options):
    reading = recognize(server, CLEAR_IMAGE, **options)
    named = recognize(server, CLEAR_IMAGE, model="builtin", **options)
    assert (reading["text"], reading["model"]) == (TEXT, "builtin")
    assert reading["hypotheses"] == named["hypotheses"]


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (CLEAR_IMAGE.filter(ImageFilter.GaussianBlur(3.5)), {}),
        (render_line("Parcel λόγος", font=SANS), {}),
        (render_line("ρ max", font=SANS), {}),
        (render_line("Yield ▲ 2.5%", font=SANS), {}),
        (render_line("48", font=SANS), {}),
        (CLEAR_IMAGE, {"pattern": r"\w+ \d+ dues"}),
        (CLEAR_IMAGE, {"check": "luhn"}),
        (CLEAR_IMAGE, {"label": TEXT}),
        (CLEAR_IMAGE, {"candidates": [TEXT]}),
        (CLEAR_IMAGE, {"model": "ppocr"}),
    ],
    ids=[
        "blur",
        "glyph",
        "letter",
        "sign",
        "short",
        "guide",
        "check",
        "label",
        "candidates",
        "named",
    ],
)
def test_cascade_escalates_to_primary_model(server, image, options):
    reading = recognize(server, image, **options)
    assert reading["model"] == "ppocr"
    assert reading["text"] == recognize(server, image, **options | {"model": "ppocr"})["text"]


def test_logits_without_model_come_from_default_model(server):
    logits = server.post("/v1/logits", files={"image": encode_image(CLEAR_IMAGE)}).content
    assert np.load(io.BytesIO(logits)).shape[1] == server.get("/v1/models/ppocr").json()["classes"]


def test_document_selects_model_per_line_and_recognize_per_image(server):
    image = render_page(
        (700, 200), (20, 20, ["The parcel will come on Tuesday morning", "Parcel λ due today"])
    )
    (result_page,) = server.post("/v1/document", files={"image": encode_image(image)}).json()[
        "pages"
    ]
    assert [line["model"] for line in result_page["lines"]] == ["builtin", "ppocr"]
    assert [line["model"] for line in recognize(server, image)["lines"]] == ["ppocr", "ppocr"]


def test_printed_page_accepts_isolated_symbols_unless_possibly_unknown(server):
    rows = ["The parcel will come on Tuesday morning", "Pens 2 x 1.50", "Parcel ★ λόγος"]
    image = encode_image(render_page((700, 220), (20, 20, rows)))
    (result_page,) = server.post("/v1/document", files={"image": image}).json()["pages"]
    assert [line["model"] for line in result_page["lines"]] == ["builtin", "builtin", "ppocr"]
    assert result_page["lines"][1]["text"] == rows[1]
    assert recognize(server, render_line(rows[1], font=SANS))["model"] == "ppocr"


@pytest.mark.parametrize("text", [TEXT, "HOTEL", "1 x 9.90"])
def test_first_stage_rejects_text_rotated_180_degrees(server, text):
    assert recognize(server, render_line(text, font=SANS).rotate(180))["text"] == text


def test_page_in_another_script_skips_first_stage(monkeypatch):
    service, passes = Service.load(Settings(model=[str(PPOCR_RECOGNIZER), "builtin"])), []
    first = service.registry.first_stage_model
    run_batch = OnnxBackend.run_batch

    def count_passes(backend, inputs, context):
        passes.extend(inputs if backend is first.backend else ())
        return run_batch(backend, inputs, context)

    monkeypatch.setattr(OnnxBackend, "run_batch", count_passes)
    image = encode_image(render_page((600, 680), (20, 20, GREEK * 10)))
    document = service.run(
        DOCUMENT, image, DOCUMENT.parse_options({"layout": "page"}), RequestContext()
    )
    (page,) = document.pages
    assert page.lines
    assert len(page.lines) + len(page.unread) == 20  # PP-OCR is unsure of Greek
    assert 0 < len(passes) <= 15  # three samples: whole, and their starts in four orientations


def test_glance_setting_disables_first_stage():
    service = Service.load(Settings(model=[f"big={PPOCR_RECOGNIZER}", "builtin"], glance=False))
    assert service.recognize(encode_image(CLEAR_IMAGE)).model == "big"


def test_metrics_count_crops_and_the_passes_of_each_stage(server):
    def get_counts():
        passes = (
            get_metric(server, "ctcd_recognizer_passes_total", stage=stage)
            for stage in ("first", "fast", "full")
        )
        return np.array([get_metric(server, "ctcd_crops_total"), *passes])

    initial_counts = get_counts()
    recognize(server, CLEAR_IMAGE)
    recognize(server, render_line("ρ max", font=SANS), layout="line")
    wait_until(lambda: (get_counts() - initial_counts)[:3].tolist() == [2, 2, 1])
