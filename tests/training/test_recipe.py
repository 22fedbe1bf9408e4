"""The training recipe's parts, on Matplotlib's fonts and Python's own prose."""

from random import Random

import numpy as np
import pytest

from tests.optional import import_or_skip

torch = import_or_skip("torch")

# ruff: noqa: E402
import onnxruntime

import ctc_core as ctc
from app.models.resolver import resolve_model
from app.ocr.recognition.loading import load_recognizer
from tests.samples import MONO, SANS, SERIF
from training import alphabet, dataset, fonts, model, optimizer, train
from training.assets import Assets, load_assets, save_assets
from training.export import export_model
from training.faces import Face, load_font_groups
from training.thresholds.assets import build_system_corpus
from training.validation import generate_validation_batches

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def assets(tmp_path_factory):
    """One face for each font group, after a round trip through the assets file."""
    characters = list(alphabet.RENDERABLE_CHARACTERS)
    serif, mono = (fonts.rasterize_font(file, 44, False, characters) for file in (SERIF, MONO))
    bilevel = fonts.rasterize_font(MONO, 16, True, characters)
    hebrew = fonts.rasterize_font(SANS, 44, False, fonts.list_range_characters([[0x5D0, 0x5EA]]))
    symbols = fonts.rasterize_font(SANS, 44, False, list(alphabet.FALLBACK_SYMBOLS + "☐☑☒♥"))
    faces = []
    for name, group in load_font_groups().items():
        glyphs = {"symbols": symbols, "monospace": mono}.get(
            name, hebrew if "ranges" in group else serif
        )
        is_bilevel = group.get("bilevel", False)
        size, glyphs = (16, bilevel) if is_bilevel else (44, glyphs)
        faces.append(Face("OCRB.otf", name, size, is_bilevel, 1.0, glyphs))
    file = tmp_path_factory.mktemp("assets") / "assets.xz"
    save_assets(Assets(faces, build_system_corpus(Random(0))), file)
    return load_assets(file)


@pytest.fixture(scope="module")
def chunks(assets):
    return dataset.ChunkDataset(assets)


@pytest.fixture
def small_chunks(chunks, monkeypatch):
    for module in (dataset, train):
        monkeypatch.setattr(module, "LINES_PER_CHUNK", 8)
    return chunks


def decode_label(label):
    return "".join(alphabet.ALPHABET[class_id - 1] for class_id in label)


@pytest.mark.parametrize(
    ("rendered", "expected"),
    [
        ("Сорт ΚΑΙ μg", "Copт KAI µg"),
        ("Γ Г", "Γ Γ"),
        ("“10⁴” – H₂O ☑", "“10⁴” – H₂O ☑"),
        ("ﬁne…   שלום x", "fine... � x"),
    ],
)
def test_label_has_one_class_for_each_shape(rendered, expected):
    assert decode_label(alphabet.encode_label(rendered)) == expected


def test_classes_of_the_shipped_model_keep_their_ids():
    shipped = load_recognizer(resolve_model("builtin")).alphabet.tokens
    assert (alphabet.ALPHABET + alphabet.RESOLVED_LETTERS).startswith("".join(shipped))


def test_monospaced_dash_is_rendered_and_labeled_as_a_hyphen(assets):
    faces = {face.group: face for face in assets.faces}
    assert faces["monospace"].filter_renderable("9–17") == "9-17"
    assert faces["book"].filter_renderable("9–17") == "9–17"


def test_every_kind_of_line_renders_text(chunks):
    chunks.random.seed(0)
    characters = set()
    for generator in (chunks.print_generator, chunks.street_generator):
        for generate in generator.generator_weights:
            samples = [generate() for _ in range(25)]
            characters.update(*(decode_label(alphabet.encode_label(t)) for _, t in samples))
            assert all(image.dtype == np.uint8 and image.ndim == 2 for image, _ in samples)
            assert sum(bool(text) and np.ptp(image) > 0 for image, text in samples) > 15, generate
    for group in ("жщю", "λξδ", "–—−", "“”’", "⁰¹⁴⁵⁶⁷⁸⁹", alphabet.SUBSCRIPTS, "☐☑☒", "≈≠≤≥", "�"):
        assert characters.intersection(group), group


def test_chunk_depends_only_on_its_seed(small_chunks):
    first, other, again = (small_chunks[seed] for seed in ("0/1", "0/2", "0/1"))
    assert [line.label for line in first] != [line.label for line in other]
    for line, repeated in zip(first, again, strict=True):
        assert line.label == repeated.label
        assert np.array_equal(line.pixels, repeated.pixels)


def test_gradient_is_that_of_ctc_with_the_unknown_bonus():
    """The oracle is the library's loss, which accepts frames that are not normalized."""
    from ctc_core.torch import ctc_loss

    label = alphabet.encode_label("aש")
    logits = torch.randn(1, 6, alphabet.CLASS_COUNT, generator=torch.manual_seed(0))
    logits[..., [0, *label]] += 6
    logits.requires_grad_()
    losses, _ = model.compute_boosted_losses(logits, torch.tensor([label]), [2])
    scores = logits.log_softmax(2).clone()
    scores[..., alphabet.UNKNOWN_CLASS] += model.UNKNOWN_BONUS
    expected = ctc_loss(scores.transpose(0, 1), torch.tensor([label]), [6], [2], reduction="sum")
    assert losses.item() == pytest.approx(expected.item(), abs=1e-4)
    gradients = (torch.autograd.grad(loss, logits)[0] for loss in (losses.sum(), expected))
    assert torch.allclose(*gradients, atol=1e-5)


def test_muon_step_is_the_polar_factor_of_the_gradient():
    kernel = torch.zeros(8, 4, 3, 3, requires_grad=True)
    kernel.grad = torch.randn(kernel.shape, generator=torch.manual_seed(0))
    optimizer.step_optimizers([optimizer.Muon([kernel])], 1.0)
    left, _, right = torch.linalg.svd(kernel.grad.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(-kernel.flatten(), (left @ right).flatten(), 0) > 0.97


def test_resumed_run_gives_the_weights_of_an_uninterrupted_one(
    small_chunks, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(train, "VALIDATION_COUNT", 3)
    monkeypatch.setattr(train, "REPEAT_INTERVAL_CHUNKS", 1)
    config = train.TrainingConfig(seed=1, batch_size=4, repeat_count=2, line_count=24)
    batches = generate_validation_batches(small_chunks, 1)[:1]
    uninterrupted = train.Trainer(config, tmp_path_factory.mktemp("whole"), CPU)
    uninterrupted.train(small_chunks, batches)

    class FailingDataset:
        def __getitem__(self, seed):
            return small_chunks[seed] if seed != "1/2" else 1 / 0

    directory = tmp_path_factory.mktemp("resumed")
    with pytest.raises(ZeroDivisionError):
        train.Trainer(config, directory, CPU).train(FailingDataset(), batches)
    with pytest.raises(SystemExit, match="seed=1"):
        train.Trainer(config._replace(seed=2), directory, CPU)
    resumed = train.Trainer(config, directory, CPU)
    assert 0 < resumed.state.step_count < uninterrupted.state.step_count
    resumed.train(small_chunks, batches)
    torch.testing.assert_close(
        resumed.model.state_dict(), uninterrupted.model.state_dict(), rtol=0, atol=0
    )


def test_exported_graphs_load_and_agree_with_the_network(small_chunks, tmp_path):
    torch.manual_seed(0)
    network = model.Model()
    torch.save(network.state_dict(), tmp_path / "best.pt")
    export_model(tmp_path / "best.pt", generate_validation_batches(small_chunks, 1), tmp_path)
    lines = [line.pixels[None, :, :40] for line in small_chunks["0"] if line.pixels.shape[1] > 40]
    images = np.float32(lines) / 127.5 - 1
    with torch.no_grad():
        expected = torch.nn.Sequential(*network.build_inference_modules())(torch.tensor(images))

    def compute_logits(name, inputs):
        session = onnxruntime.InferenceSession(tmp_path / name / "model.onnx")
        return session.run(None, {"image": inputs})[0]

    alone = np.concatenate([compute_logits("float", image[None]) for image in images])
    assert np.allclose(alone, expected, atol=1e-3)
    assert np.allclose(compute_logits("float", images), alone, atol=1e-4)
    errors = (compute_logits("int8", images) - alone)[..., : alphabet.CLASS_COUNT]
    assert np.median(abs(errors)) < 0.1 * alone[..., : alphabet.CLASS_COUNT].std()
    for name in ("float", "int8"):
        recognizer = load_recognizer(resolve_model(str(tmp_path / name)))
        assert recognizer.script_resolver
        assert recognizer.alphabet.characters >= set("".join(map("".join, ctc.HOMOGLYPHS)))
