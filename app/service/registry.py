"""`Registry`: the models, word lists and language models that are loaded at start-up, by name."""

import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import ctc_core as ctc

from ..errors import NotFoundError, StartupError, quote_name
from ..inference.provider import Provider
from ..models import paddle, resolver
from ..ocr.recognition.loading import load_recognizer
from ..ocr.recognition.recognizer import Recognizer
from ..settings import Settings
from ..sources.text_files import read_entries
from .options import Options

if TYPE_CHECKING:
    from ..ocr.detection.detector import Detector

# The options whose value may be a name, and the kind of resource that it names.
_RESOURCE_KINDS = {"lexicon": "lexicon", "dictionary": "lexicon", "lm": "lm"}


class Registry:
    def __init__(self, settings: Settings, models: Iterable[str] | None = None) -> None:
        """Load all resources. `models` overrides `settings.model`; matrices need none."""
        self.lexicons = _load_named_files("lexicon", settings.lexicon, _load_word_list)
        self.lms = _load_named_files("lm", settings.lm, ctc.LanguageModel)
        if models is None:
            models = settings.model or resolver.select_default_models()
        self._provider = Provider.from_settings(settings)
        load = partial(load_recognizer, provider=self._provider, allow_fast_pass=settings.glance)
        sources = map(resolver.resolve_model, models)
        self.models = _index_by_name("model", ((source.name, load(source)) for source in sources))
        self._settings, self._detector_lock = settings, threading.Lock()
        self._detector: Detector | None = None

    @property
    def detector(self) -> Detector:
        """The detector, loaded on first use: a command that reads single lines needs none."""
        from ..ocr.detection.detector import load_detector

        with self._detector_lock:
            if self._detector is None:
                argument, origin = self._settings.detector, self.default_model.origin
                source = resolver.resolve_detector(argument, origin)
                self._detector = load_detector(source, self._provider)
            return self._detector

    @property
    def default_model(self) -> Recognizer:
        if not self.models:
            raise NotFoundError("No model is loaded; give one with --model.", "unknown_model")
        return next(iter(self.models.values()))

    @cached_property
    def first_stage_model(self) -> Recognizer | None:
        """The built-in model, if the cascade may run it before the default model."""
        if not (self._settings.glance and paddle.is_ppocrv6_small(self.default_model.sha256)):
            return None
        return next((m for m in self.models.values() if m.origin == resolver.BUILTIN), None)

    def get_model(self, name: str | None) -> Recognizer:
        return self.default_model if name is None else _get_by_name("model", self.models, name)

    def resolve_names(self, options: Options) -> Options:
        """Replace the names of word lists and language models with the loaded objects."""
        if options.assigned.isdisjoint(_RESOURCE_KINDS):
            return options
        loaded: dict[str, Mapping[str, object]] = {"lexicon": self.lexicons, "lm": self.lms}
        updates = {
            option: _get_by_name(kind, loaded[kind], name)
            for option, kind in _RESOURCE_KINDS.items()
            if isinstance(name := getattr(options, option), str)
        }
        return options.model_copy(update=updates) if updates else options


def _load_word_list(path: Path) -> ctc.WordList:
    return ctc.WordList(read_entries(path))


def _get_by_name[Item](kind: str, items: Mapping[str, Item], name: str) -> Item:
    if name not in items:
        hint = f"use {', '.join(items)}" if items else f"start the server with --{kind} NAME=FILE"
        message = f"The {kind} {quote_name(name)} is not loaded; {hint}."
        raise NotFoundError(message, f"unknown_{kind}")
    return items[name]


def _load_named_files[Item](
    kind: str, arguments: list[str], load: Callable[[Path], Item]
) -> dict[str, Item]:
    """Load each NAME=FILE argument."""

    def load_argument(argument: str) -> tuple[str, Item]:
        name, _, path = argument.partition("=")
        if not name or not path:
            raise StartupError(f"--{kind} takes NAME=FILE, not {argument}.")
        try:
            return name, load(Path(path).expanduser())
        except (OSError, ctc.CtcError) as error:
            raise StartupError(f"Cannot load the {kind} {name}: {error}") from None

    return _index_by_name(kind, map(load_argument, arguments))


def _index_by_name[Item](kind: str, pairs: Iterable[tuple[str, Item]]) -> dict[str, Item]:
    items: dict[str, Item] = {}
    for name, item in pairs:
        if items.setdefault(name, item) is not item:
            raise StartupError(f"Two {kind}s are named {name}; rename one with NAME=.")
    return items
