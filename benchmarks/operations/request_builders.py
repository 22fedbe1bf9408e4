"""Build requests from generated images and matrices whose text is known."""

import itertools
import json
import string
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
import orjson
from numpy.typing import NDArray

from tests.samples import encode_base64, encode_image, encode_npy, render_line

JSON, NPY, PNG = "application/json", "application/x-npy", "image/png"
ALPHABET = "_ " + string.ascii_lowercase
SENTENCE = "the harbor was quiet when three ships came home with tea and paper from distant markets"


class Request(NamedTuple):
    path: str
    body: bytes
    content_type: str
    expected_text: str | None = None

    @property
    def url(self) -> str:
        return self.path

    @property
    def headers(self) -> dict[str, str]:
        return {"content-type": self.content_type}


def has_expected_text(request: Request, response_body: bytes) -> bool:
    """Return whether the result, or every result of a batch, has `request.expected_text`."""
    content = orjson.loads(response_body)
    results = content.get("results", [content])
    return all(result.get("text") == request.expected_text for result in results)


def build_npy_request(route: str, matrix: NDArray[np.generic], **options: object) -> Request:
    """Build a request with a raw `.npy` body, and with `options` in the query string."""
    return Request(f"/v1/{route}?{urlencode(options)}", encode_npy(matrix), NPY)


def build_json_request(route: str, **fields: object) -> Request:
    """Build a request with a JSON body, in which NumPy arrays are base64 `.npy` strings."""
    body = json.dumps(
        fields, default=lambda array: encode_base64(encode_npy(array)), separators=(",", ":")
    )
    return Request(f"/v1/{route}", body.encode(), JSON)


def build_image_batch_request(images: list[bytes]) -> Request:
    items = [{"image": encode_base64(image)} for image in images]
    return build_json_request("recognize/batch", items=items)


def generate_logits(
    token_ids: NDArray[np.int64], class_count: int, seed: int = 0
) -> NDArray[np.float32]:
    """Return noisy [4 * tokens, classes] logits with three blank frames after each token."""
    frame_count = 4 * len(token_ids)
    logits = np.random.default_rng(seed).standard_normal((frame_count, class_count), np.float32)
    path = np.zeros(frame_count, np.int64)
    path[::4] = token_ids
    logits[np.arange(frame_count), path] = 7 + np.log(class_count)
    return logits


def generate_mixed_requests() -> Iterator[Request]:
    """Yield an infinite, deterministic sequence with two line images for every three matrices."""
    rng, words = np.random.default_rng(0), SENTENCE.split()
    for seed in itertools.count():
        # Most lines have a few words. One in thirty is up to about 3,000 px wide after resizing.
        word_count = rng.integers(5, 36) if rng.random() < 1 / 30 else rng.integers(1, 4)
        image_text = " ".join(rng.choice(words, word_count))
        image = render_line(image_text, size=int(rng.integers(24, 48)))
        if seed % 2:
            yield Request("/v1/recognize", encode_image(image), PNG, image_text)
        else:
            jpeg = encode_base64(encode_image(image, "JPEG"))
            yield build_json_request("recognize", image=jpeg)._replace(expected_text=image_text)

        matrix_text = " ".join(rng.choice(words, rng.integers(2, 60)))
        for request in _build_matrix_requests(matrix_text, seed):
            yield request._replace(expected_text=matrix_text)


def _build_matrix_requests(text: str, seed: int) -> list[Request]:
    """Build one or two requests for a matrix of `text`. `seed` also selects routes and options."""
    token_ids = np.array([ALPHABET.index(character) for character in text])
    matrix = generate_logits(token_ids, len(ALPHABET), seed)
    match seed % 6:
        case 0:
            return [
                build_npy_request("decode", matrix, alphabet=ALPHABET),
                build_npy_request("loss", matrix, label=text, alphabet=ALPHABET),
            ]
        case 1:
            logits = matrix.round(2).tolist()
            return [build_json_request("decode", logits=logits, alphabet=ALPHABET)]
        case 2:
            return [
                build_npy_request("decode", matrix, decoder="greedy", alphabet=ALPHABET),
                build_npy_request("decode", matrix, beam_width=64, n_best=4, alphabet=ALPHABET),
            ]
        case 3:
            items = [{"logits": matrix}] * 4
            return [build_json_request("decode/batch", items=items, alphabet=ALPHABET)]
        case 4:  # each guide is unique, which fills the guide caches
            words = [*SENTENCE.split(), f"w{seed}"]
            return [
                build_npy_request("decode", matrix, pattern=f"[a-z ]+|{seed}", alphabet=ALPHABET),
                build_json_request("decode", logits=matrix, dictionary=words, alphabet=ALPHABET),
            ]
        case _:
            return [build_npy_request("loss", matrix, label=text, gradient=True, alphabet=ALPHABET)]
