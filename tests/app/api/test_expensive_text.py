"""Expensive text options neither hold a thread past the deadline nor block the event loop."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import httpx
import numpy as np
import orjson
import psutil
import pytest

from tests.oracles import TWO_FRAME_PROBS
from tests.servers import get_cpu_seconds, start_server

DEADLINE = 0.3
LETTERS = "_ abcdefghijklmnopqrstuvwxyz"
NOISE = np.random.default_rng(0).normal(size=(60, len(LETTERS))).round(2).tolist()


def generate_words(count, length, seed=0):
    codes = np.random.default_rng(seed).integers(97, 123, (count, length), np.uint8)
    return codes.view(f"S{length}").ravel().astype(str).tolist()


FOLD_CHAIN = [chr(0x4E00 + n) for n in range(4001)]
REQUESTS = {
    "long token": lambda: {
        "logits": [[1, 2, 3]],
        "alphabet": ["", "a", "b" * 256],
        "label": "a" * 10**6,
    },
    "tokenizer backtracking": lambda: {
        "logits": [[0] * 257],
        "alphabet": ["", *("a" * n + "b" for n in range(255)), "a"],
        "label": "a" * 10**6,
    },
    "combining marks": lambda: {"candidates": ["a" + "\u0301\u0316" * 40_000]},
    "combining marks in entries": lambda: {
        "lexicon": [word + "\u0301\u0316" * 490 for word in generate_words(4000, 5)]
    },
    "hotwords": lambda: {"hotwords": generate_words(490_000, 10)},
    "lexicon": lambda: {"lexicon": generate_words(490_000, 10), "ignore_case": True},
    "dictionary": lambda: {"dictionary": generate_words(490_000, 10)},
    "candidates": lambda: {"candidates": generate_words(490_000, 10)},
    "fold": lambda: {"fold": dict(pairwise(FOLD_CHAIN))},
}


@pytest.fixture(scope="module")
def short_deadline_server():
    with start_server("--model", "builtin", "--threads", 1, "--deadline", DEADLINE) as server:
        yield server


@pytest.mark.parametrize("name", REQUESTS)
def test_thread_is_released_at_deadline_and_health_checks_pass(short_deadline_server, name):
    body = orjson.dumps({"logits": NOISE, "alphabet": LETTERS} | REQUESTS[name]())
    url = f"{short_deadline_server.base_url}/v1/decode"
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(
            httpx.post, url, content=body, headers={"content-type": "application/json"}, timeout=30
        )
        while not future.done():
            assert short_deadline_server.get("/healthz", timeout=3).is_success
            time.sleep(0.02)
    assert future.result().status_code in (200, 504)
    cpu_seconds = get_cpu_seconds(short_deadline_server)
    for _ in range(20):  # succeeds only after the cancelled task has released the thread
        if short_deadline_server.post(
            "/v1/decode", json={"logits": TWO_FRAME_PROBS, "n_best": 2}
        ).is_success:
            break
    else:
        pytest.fail("The thread was not released.")
    assert get_cpu_seconds(short_deadline_server) - cpu_seconds < 0.5


def test_infeasible_large_dictionary_returns_no_match(server):
    rows = np.full((60, len(LETTERS) + 1), 1 / len(LETTERS))
    rows[:, -1], rows[-1] = 0, np.eye(len(LETTERS) + 1)[-1]
    body = {
        "logits": rows.tolist(),
        "alphabet": LETTERS + "é",
        "dictionary": generate_words(200_000, 7),
    }
    for force in (False, True):
        result = server.post("/v1/decode", json=body | {"force": force}).json()
        assert (result["matched"], result["hypotheses"]) == (False, [])


def test_large_guides_do_not_accumulate_in_memory(server):
    process, rss_bytes = psutil.Process(server.process.pid), []
    for seed in range(3):
        body = {"logits": NOISE, "alphabet": LETTERS, "hotwords": generate_words(49_000, 100, seed)}
        assert server.post("/v1/decode", json=body).is_success
        rss_bytes.append(process.memory_info().rss)
    assert rss_bytes[-1] - rss_bytes[0] < 128 << 20


def test_request_limits_do_not_apply_to_warm_up():
    with start_server("--model", "builtin", "--max-beam-width", 8, "--max-classes", 50) as server:
        result = server.post("/v1/decode", json={"logits": TWO_FRAME_PROBS, "alphabet": "_a"})
        assert result.json()["text"] == "a"
