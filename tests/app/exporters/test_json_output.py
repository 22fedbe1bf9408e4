import json

import numpy as np
import orjson
import pytest

from app.exporters.json_output import serialize_json
from ctc_core.errors import Interrupted
from ctc_core.interrupt import Interrupt
from ctc_core.results import Hypothesis
from tests.app.exporters.results import build_reading

LONG_IDS = list(range(50_000))
LARGE_VALUES = {
    "long list": LONG_IDS,
    "long lists in a dataclass": build_reading("a", LONG_IDS),
    "items larger than a chunk": [Hypothesis("a", LONG_IDS, -1.0)] * 2,
    "matrix": np.arange(600_000, dtype=np.float32).reshape(1000, 600),
}


def test_only_assigned_optional_fields_are_serialized():
    assert json.loads(serialize_json(build_reading("ab", confidence=0.5, entry=None))) == {
        "text": "ab",
        "token_ids": [1, 2],
        "hypotheses": [{"text": "ab", "token_ids": [1, 2], "score": -0.5}],
        "confidence": 0.5,
        "entry": None,
    }


@pytest.mark.parametrize("case", LARGE_VALUES)
def test_chunked_output_equals_single_call_output(case):
    value = LARGE_VALUES[case]
    is_equal = serialize_json(value) == orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    assert is_equal  # a diff of megabytes would take minutes


def test_non_contiguous_array_is_serialized():
    assert serialize_json(np.arange(4).reshape(2, 2).T) == b"[[0,2],[1,3]]"


def test_serialization_of_a_large_value_can_be_interrupted():
    interrupt = Interrupt()

    def serialize_after_interrupt():
        interrupt.set()
        serialize_json(LONG_IDS)

    with pytest.raises(Interrupted):
        interrupt.run(serialize_after_interrupt)
