"""`ExportJob`: the input and the limits of one export."""

from collections.abc import Sequence
from typing import NamedTuple

from ...errors import check_limit


class ExportJob(NamedTuple):
    data: bytes
    max_pixels: int
    max_reply_bytes: int | None
    password: str | None
    region: Sequence[float | Sequence[float]] | None

    def check_output_size(self, byte_count: int) -> None:
        if self.max_reply_bytes:
            check_limit(self.max_reply_bytes, byte_count, "bytes of PDF", "max_reply_bytes")
