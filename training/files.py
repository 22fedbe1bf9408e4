"""Writing a file so that a killed process leaves either its old or its new contents."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def write_atomically(file: Path) -> Iterator[BinaryIO]:
    temporary_file = file.with_name(f"{file.name}.partial")
    with temporary_file.open("wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
    temporary_file.replace(file)
