"""The file that holds all fonts and text of a training run."""

import lzma
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from training.corpus import Corpus
from training.faces import Face
from training.files import write_atomically


class Assets(NamedTuple):
    faces: list[Face]
    corpus: Corpus


def save_assets(assets: Assets, file: Path) -> None:
    with write_atomically(file) as stream, lzma.open(stream, "wb", preset=2) as compressed:
        pickler = pickle.Pickler(compressed)
        # NumPy's own pickles name its private modules, which differ between its versions.
        pickler.dispatch_table = {
            np.ndarray: lambda array: (np.ndarray, (array.shape, array.dtype.str, array.tobytes()))
        }
        pickler.dump(assets)


def load_assets(file: Path) -> Assets:
    """Load the result of `save_assets`. It is a pickle, so `file` must be trusted."""
    return pickle.loads(lzma.decompress(file.read_bytes()))
