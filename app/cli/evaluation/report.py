"""An evaluation as one self-contained HTML file."""

import base64
import heapq
import io
import json
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
from PIL import ImageDraw
from rapidfuzz.distance import Levenshtein

import ctc_core as ctc

from ...errors import RequestError
from ...runtime.context import RequestContext
from ...sources.page_source import load_image
from ..common.input_files import read_file
from ..common.terminal import escape_unprintable
from . import plots, tables
from .results import SampleResult
from .summary import MIN_SUSPECT_ODDS, find_suspects, get_best_index, get_suspect_reason

_MAX_CONFIDENT_ERRORS = 20
_MAX_THUMBNAILS_PER_TABLE = 200
_THUMBNAIL_SIZE = (800, 120)
_UNREAD_COLOR = "#d55e00"


def render_report(
    dataset_path: Path,
    fields: Mapping[str, Any],
    summary: dict[str, Any],
    results: Sequence[SampleResult],
    max_pixels: int,
) -> bytes:
    """Return the report as UTF-8 HTML. `fields` holds the run's options, for display."""
    best_index = get_best_index(summary)
    suspects = find_suspects(results, best_index)
    incomplete = [result for result in results if result.unread_regions]
    listed_names = {result.sample.name for result in (*suspects, *incomplete)}
    other_errors = [
        result
        for result in results
        if result.predictions[best_index].error_cause and result.sample.name not in listed_names
    ]
    confident_errors = heapq.nlargest(
        _MAX_CONFIDENT_ERRORS,
        other_errors,
        key=lambda result: result.predictions[best_index].confidence,
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"to_data_url": _to_data_url, "escape_unprintable": escape_unprintable}
    html = environment.get_template("report.html").render(
        title=dataset_path.resolve().name,
        fields={name: json.dumps(value, ensure_ascii=False) for name, value in fields.items()},
        summary=summary,
        best_index=best_index,
        findings=tables.build_findings(summary),
        accuracy_table=tables.build_accuracy_table(summary),
        error_table=tables.build_error_table(summary),
        threshold_table=tables.build_threshold_table(summary),
        error_plot=plots.plot_error_causes(summary["settings"]),
        risk_coverage_plot=plots.plot_risk_coverage(summary, results),
        loss_plot=plots.plot_loss_histogram(results, best_index),
        confident_errors=confident_errors,
        suspects=suspects,
        incomplete=incomplete,
        min_suspect_odds=MIN_SUSPECT_ODDS,
        get_suspect_reason=get_suspect_reason,
        max_thumbnails=_MAX_THUMBNAILS_PER_TABLE,
        render_thumbnail=partial(_render_thumbnail, max_pixels=max_pixels),
        split_differences=_split_differences,
    )
    return html.encode(errors="backslashreplace")


def _to_data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _render_thumbnail(result: SampleResult, max_pixels: int) -> bytes | None:
    """Return a PNG of the sample with its unread regions outlined, or None if it is no image."""
    try:
        image = load_image(read_file(result.sample.path), max_pixels, RequestContext())
    except RequestError:
        return None
    original_width = image.width
    image.thumbnail(_THUMBNAIL_SIZE)
    if result.unread_regions:
        image, scale = image.convert("RGB"), image.width / original_width
        for quad in result.unread_regions:
            corners = [(x * scale, y * scale) for x, y in quad]
            ImageDraw.Draw(image).polygon(corners, outline=_UNREAD_COLOR, width=2)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", icc_profile=None)
    return buffer.getvalue()


def _split_differences(text: str, other: str, alphabet: ctc.Alphabet) -> list[tuple[str, bool]]:
    """Split `text` into (substring, whether `other` differs there) runs.

    The texts are compared after the merges of `alphabet`, but the runs hold the unmerged text.
    """
    text, other = (
        unicodedata.normalize("NFC", " ".join(value.splitlines())) for value in (text, other)
    )
    # For each character of the merged text, the index of its source character in `text`.
    source_indices = [
        index for index, character in enumerate(text) for _ in alphabet.canonicalize(character)
    ]
    edits = Levenshtein.editops(
        *("".join(map(alphabet.canonicalize, value)) for value in (text, other))
    )
    edited_indices = {source_indices[edit.src_pos] for edit in edits if edit.tag != "insert"}
    runs = groupby(enumerate(text), key=lambda item: item[0] in edited_indices)
    return [("".join(character for _, character in run), differs) for differs, run in runs]
