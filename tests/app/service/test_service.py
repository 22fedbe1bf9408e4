"""Any mix of options gives a consistent result or a request error, never a crash."""

import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctc_core as ctc
from app.exporters.json_output import serialize_json
from app.service.service import Service
from app.settings import Settings
from tests.oracles import enumerate_texts, normalize_nfc, probability_matrices
from tests.servers import REPOSITORY_ROOT

texts = st.text("aAb- ßİé\u0301", max_size=3)
lists = st.lists(texts, max_size=4)
OPTIONS = {
    "label": st.text("aAb", max_size=3) | st.lists(st.integers(1, 4), max_size=3),
    "candidates": lists,
    "n_best": st.integers(1, 3),
    "pattern": st.sampled_from([".*", "[A-Z]+", "a|b ", "(?i)ab?"]),
    "allow": texts,
    "lexicon": lists,
    "dictionary": lists,
    "hotwords": lists,
    "ignore": texts,
    "fold": st.dictionaries(st.sampled_from("aAb-é"), st.sampled_from("aAb-"), max_size=2),
    "ignore_case": st.booleans(),
    "confusable": st.lists(st.sampled_from(["ab", "A-", "éb"]), max_size=2),
}
MERGES = {"ignore", "fold", "ignore_case", "confusable"}


@pytest.fixture(scope="module")
def service():
    return Service.load(Settings(model=["builtin"]))


@settings(max_examples=5 * settings().max_examples)
@given(
    probability_matrices(5, max_frames=4),
    st.lists(texts, min_size=3, max_size=3),
    st.fixed_dictionaries({}, optional=OPTIONS),
)
def test_any_options_give_consistent_result_or_justified_error(service, probs, tokens, options):
    tokens = ["", "a", *tokens]
    try:
        reading = service.decode(probs, alphabet=tokens, blank=0, **options)
    except (ctc.LabelError, ctc.OptionError, ctc.GuideError) as error:
        assert is_justified_error(str(error), tokens, options), error
        return
    assert json.loads(serialize_json(reading))["confidence"] == reading.confidence
    assert len(reading.tokens) == len(reading.token_ids)
    assert (reading.text is None) == (reading.matched is False)
    if reading.text is not None and not MERGES & options.keys():
        texts = enumerate_texts(probs, tokens)
        assert math.isclose(reading.confidence, texts[normalize_nfc(reading.text)], rel_tol=1e-9)
        assert not reading.optimal or math.isclose(reading.confidence, max(texts.values()))


def is_justified_error(message, tokens, options):
    """Check that the request has the defect that the error message names."""
    fold, label = options.get("fold", {}), options.get("label")
    if "cannot encode" in message:
        return isinstance(label, str) and not (set(label) <= set(tokens) and not fold)
    if "'ignore' removes" in message:
        return bool(options.get("ignore")) and "pattern" in options
    return message.startswith("fold") and len(fold) == 2


def test_warm_up_loads_every_request_kernel():
    program = """
import gc
from numba.core.registry import CPUDispatcher
from app.service.service import Service
from app.service.warm_up import warm_up
from app.settings import Settings

warm_up(Service.load(Settings(model=["builtin"])))
kernels = [k for k in gc.get_objects() if type(k) is CPUDispatcher and "ctc_core" in k.__module__]
kernels = [k for k in kernels if k.__module__ != "ctc_core.search.trie"]  # only for a Stream
print(*(k.__name__ for k in kernels if len(k.signatures) != 1))
"""
    unloaded = subprocess.check_output(
        [sys.executable, "-c", program], cwd=REPOSITORY_ROOT, text=True
    ).split()
    # Two kernels run only with a language model, and `run_search` exists with and without guides.
    # These are cached inside their callers.
    inner_kernels = {
        "advance_search",
        "build_statistics",
        "create_beam",
        "slice_batch_item",
        "write_padded_label",
    }
    assert set(unloaded) - inner_kernels == {"_follow_nodes", "_score_word_kernel", "run_search"}
