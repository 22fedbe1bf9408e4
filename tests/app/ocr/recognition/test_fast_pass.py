import random

import pytest
from PIL import ImageFilter

from app.imaging.crop import Crop
from app.inference import quantization
from app.models import resolver
from app.ocr.recognition.cascade import Cascade
from app.ocr.recognition.loading import load_recognizer
from app.runtime.context import RequestContext
from tests.samples import MONO, SANS, TIMES, encode_image, render_line
from tests.servers import PPOCR_RECOGNIZER

TEXT = "Billing address: 1100 Hill Street, Tallinn"


def load_ppocr(**options):
    return load_recognizer(resolver.resolve_model(str(PPOCR_RECOGNIZER)), **options)


@pytest.fixture(scope="module")
def model():
    return load_ppocr()


@pytest.fixture(scope="module")
def full_pass_recognizer():
    return load_ppocr(allow_fast_pass=False)


def recognize_line(model, image):
    """Return the text, the emissions and the number of passes."""
    context = RequestContext()
    line = Cascade(model, 16_384).recognize_line(Crop(image), context)
    pass_count = sum(stage == "infer" for stage, _ in context.stage_times)
    return line.text, line, pass_count


@pytest.mark.parametrize(
    ("text", "stretch", "is_squeezed", "expected_pass_count"),
    [
        (TEXT, 1.3, True, 1),
        (TEXT, 0.75, False, 1),
        ("it is till it fills, little Jill lifts it", 1, False, 2),
    ],
)
def test_squeezing_depends_on_stroke_density(
    model, text, stretch, is_squeezed, expected_pass_count
):
    image = render_line(text, margin=3)
    actual_text, line, pass_count = recognize_line(
        model, image.resize((int(image.width * stretch), image.height))
    )
    assert (actual_text, line.frame_map.placement.is_squeezed, pass_count) == (
        text,
        is_squeezed,
        expected_pass_count,
    )


def test_low_confidence_fast_pass_escalates_to_full_pass(model):
    assert (
        recognize_line(model, render_line("Xq7 Zr4 Kw9 Pv2").filter(ImageFilter.GaussianBlur(4.5)))[
            2
        ]
        == 2
    )


def test_fast_pass_loses_no_digit_of_full_pass(model, full_pass_recognizer):
    rng, checked_count = random.Random(0), 0
    for _ in range(40):
        text = "Ref " + "".join(rng.choice("011168") * rng.choice([1, 2, 4, 6]) for _ in range(6))
        image = render_line(text, rng.randint(14, 24), 3, rng.choice([SANS, MONO, TIMES]))
        if recognize_line(full_pass_recognizer, image)[0] == text:
            assert recognize_line(model, image)[0] == text
            checked_count += 1
    assert checked_count > 30


@pytest.mark.parametrize("font", [SANS, MONO, TIMES], ids=lambda font: font.stem)
@pytest.mark.parametrize("spaces", [4, 9, 25])
def test_wide_gap_decodes_as_one_space(model, font, spaces):
    text, line, _ = recognize_line(
        model, render_line(f"Garden stool 272{' ' * spaces}19.13", 24, 4, font)
    )
    assert (text, line.probability > 0.4) == ("Garden stool 272 19.13", True)


def test_matrix_is_independent_of_guides(server):
    def post(route, **options):
        files = {"image": encode_image(render_line("B42"))}
        return server.post(route, files=files, data={"model": "ppocr"} | options).json()

    free = post("/v1/recognize")
    overruled = post("/v1/recognize", pattern=r"\d\d\d", label="B42")
    assert overruled["unconstrained"]["log_prob"] == pytest.approx(free["log_prob"])
    assert overruled["label"]["loss"] == post("/v1/loss", label="B42")["loss"]


def test_disabled_fast_pass_pads_to_min_width(full_pass_recognizer):
    assert len(recognize_line(full_pass_recognizer, render_line("B42"))[1].matrix) == 320 // 8


@pytest.mark.skipif(
    not quantization.has_vnni_support(), reason="integer sums saturate without VNNI"
)
def test_int8_output_is_close_to_float(model):
    image = render_line("Parcel 4827")
    inputs = [model.preprocessor.prepare_line(image, 16_384, fast_pass=True).tensor]
    exact, rounded = (
        backend.run_batch(inputs, RequestContext())[0]
        for backend in (model.backend, model.get_fast_backend())
    )
    assert 0 < abs(exact - rounded).max() < 0.1
    assert len(quantization.quantize_model(PPOCR_RECOGNIZER)) < PPOCR_RECOGNIZER.stat().st_size / 2


def test_failed_quantization_falls_back_to_float(monkeypatch):
    monkeypatch.setattr(quantization, "has_vnni_support", lambda: True)
    monkeypatch.setattr(quantization, "quantize_model", lambda _: b"no graph")
    assert recognize_line(load_ppocr(), render_line("Parcel 4827"))[::2] == ("Parcel 4827", 1)
