"""Loading a `Recognizer`, and checking its graph against its manifest."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cachetools import cached

import ctc_core as ctc

from ...errors import InferenceError, RequestError, StartupError
from ...inference.backend import InferenceBackend, OnnxBackend, Tensor
from ...inference.batch_queue import BatchedBackend, get_bucket_width
from ...inference.onnx_session import OnnxSession
from ...inference.provider import Provider
from ...models import manifest, paddle
from ...models.hub import compute_sha256
from ...models.manifest import ModelManifest, OutputSpec
from ...models.resolver import ModelSource
from ...runtime.logs import logger
from .preprocessing import Preprocessor
from .recognizer import Recognizer
from .scripts import ScriptResolver


def load_recognizer(
    source: ModelSource, provider: Provider | None = None, *, allow_fast_pass: bool = True
) -> Recognizer:
    """Load the graph and run it once. Raise `StartupError` if it contradicts its manifest."""
    try:
        return _load_recognizer(source, provider or Provider(), allow_fast_pass)
    except (StartupError, ctc.CtcError) as error:
        raise StartupError(f"Model {source.name}: {error}") from None


def _load_recognizer(source: ModelSource, provider: Provider, allow_fast_pass: bool) -> Recognizer:
    graph_path, user_manifest = _locate_graph(source.path)
    session, sha256 = provider.create_session(graph_path), compute_sha256(graph_path)
    model = user_manifest or paddle.apply_input_overrides(
        _read_paddle_manifest(session, graph_path), sha256
    )
    get_width = get_bucket_width if provider.batch_queue else None
    preprocessor = Preprocessor(model.input, session.input_shape, get_width)
    output_name = _select_output_name(model.output, session.output_names)
    output = _run_test_image(session, preprocessor, output_name)
    spec = model.output
    if not user_manifest:
        spec = paddle.match_class_count(spec, output.shape[-1])
    alphabet = _build_alphabet(spec)
    layout = _infer_output_layout(spec, output.shape, session.input_shape[0] or 1, len(alphabet))
    axes = [layout.index(axis) for axis in "NTV"]
    direct_backend = OnnxBackend(session, output_name, axes)
    backend: InferenceBackend = direct_backend
    if queue := provider.batch_queue:
        sample, channel_count = preprocessor.build_test_input(), preprocessor.channel_count
        backend = BatchedBackend.create(queue, direct_backend, sample, channel_count)

    get_fast_backend: Callable[[], InferenceBackend] | None = None
    if allow_fast_pass and model.input.glance and not preprocessor.width:
        get_fast_backend = lambda: backend  # noqa: E731
        if model.input.glance_int8 and not provider.batch_queue:
            # Quantized on first use, since a command may need only the first-stage model.
            quantize = partial(
                _quantize_backend, direct_backend, preprocessor, graph_path, source.name
            )
            get_fast_backend = cached({}, condition=threading.Condition())(quantize)
    kind = _infer_kind(spec, output.transpose(axes)[0])
    return Recognizer(
        name=source.name,
        origin=source.origin,
        sha256=sha256,
        alphabet=alphabet,
        kind=kind,
        glyph_width=spec.glyph_width,
        visual_order=spec.visual_order,
        preprocessor=preprocessor,
        backend=backend,
        script_resolver=ScriptResolver(alphabet, kind) if spec.resolve_scripts else None,
        get_fast_backend=get_fast_backend,
    )


def _quantize_backend(
    backend: OnnxBackend, preprocessor: Preprocessor, graph_path: Path, name: str
) -> OnnxBackend:
    """Return an int8 copy of `backend`, or `backend` itself if this CPU or graph allows none."""
    from ...inference import quantization

    if not quantization.has_vnni_support():
        return backend
    try:
        session = Provider().create_session(graph_path, quantization.quantize_model(graph_path))
        _run_test_image(session, preprocessor, backend.output_name)
    except Exception as error:  # the quantizer supports only PP-OCR's graphs
        logger.warning("Model %s runs in float, because its int8 copy failed: %s", name, error)
        return backend
    return backend._replace(session=session)


def _run_test_image(session: OnnxSession, preprocessor: Preprocessor, output_name: str) -> Tensor:
    tensor = preprocessor.build_test_input()
    try:
        return session.run(tensor, output_name)
    except (RequestError, InferenceError) as error:
        raise StartupError(
            f"The graph fails on an input of shape {list(tensor.shape)}: {error.__cause__ or error}"
        ) from None


def _locate_graph(path: Path) -> tuple[Path, ModelManifest | None]:
    """Return the graph's path, and the manifest beside it if that describes this graph."""
    directory = path if path.is_dir() else path.parent
    graphs = sorted(file for file in directory.iterdir() if file.suffix.lower() == ".onnx")
    model = None
    if (directory / manifest.FILE_NAME).exists():
        model = manifest.read_manifest(directory / manifest.FILE_NAME)
        graphs = [directory / model.file] if model.file else graphs
    if not path.is_dir():
        return path, model if path in graphs else None
    if len(graphs) != 1:
        raise StartupError(f"{directory} holds {len(graphs)} .onnx files; name the one to use.")
    return graphs[0], model


def _read_paddle_manifest(session: OnnxSession, graph_path: Path) -> ModelManifest:
    if (config_path := graph_path.with_name(paddle.FILE_NAME)).exists():
        return paddle.read_yaml_manifest(config_path)
    if paddle.METADATA_KEY not in session.metadata:
        raise StartupError(
            f"{graph_path} has no PP-OCR metadata; put a {manifest.FILE_NAME} beside it."
        )
    characters = session.metadata[paddle.METADATA_KEY]
    return paddle.build_manifest_from_metadata(characters, session.input_shape[2])


def _select_output_name(spec: OutputSpec, names: list[str]) -> str:
    name = spec.name or names[0]
    if name not in names or (len(names) > 1 and not spec.name):
        raise StartupError(f"output.name is {spec.name}, but the graph returns {', '.join(names)}.")
    return name


def _build_alphabet(spec: OutputSpec) -> ctc.Alphabet:
    if spec.alphabet is None:
        raise StartupError("model.toml needs output.alphabet or output.alphabet_file.")
    class_count = len(spec.alphabet) + (not spec.blank_listed)
    return ctc.Alphabet(spec.alphabet, classes=class_count, blank=spec.blank, space=spec.space)


def _infer_output_layout(
    spec: OutputSpec, shape: tuple[int, ...], batch_size: int, class_count: int
) -> str:
    if len(shape) != 3:
        raise StartupError(f"The graph returns {list(shape)}, not batch, frames and classes.")
    layouts = [spec.layout] if spec.layout else ["NTV", "TNV", "NVT"]
    layouts = [layout for layout in layouts if shape[layout.index("N")] == batch_size]
    if not layouts:
        raise StartupError(
            f"output.layout is {spec.layout}, but a batch of {batch_size} gives {list(shape)}."
        )
    matches = [layout for layout in layouts if shape[layout.index("V")] == class_count]
    if not matches:
        raise StartupError(
            f"The alphabet and blank make {class_count} classes, but the graph returns "
            f"{shape[layouts[0].index('V')]} (shape {list(shape)} as {layouts[0]})."
        )
    if len(matches) > 1:
        raise StartupError(
            f"The output {list(shape)} could be {' or '.join(matches)}; give output.layout."
        )
    return matches[0]


def _infer_kind(spec: OutputSpec, matrix: Tensor) -> ctc.Kind:
    """Return the declared kind if `matrix` fits it, or else the narrowest kind that it fits."""
    kind: ctc.Kind = "logits"
    for candidate in ("log_probs", "probs"):
        with contextlib.suppress(ctc.MatrixError):
            kind = ctc.Emissions(matrix, kind=candidate).kind
    if spec.kind not in (None, kind) and (spec.kind, kind) != ("logits", "log_probs"):
        raise StartupError(f"output.kind is {spec.kind}, but the graph returns {kind}.")
    return spec.kind or kind
