"""Building a `Page` from its rows, each of which is decoded alone."""

from collections.abc import Iterable

from PIL import Image

from ctc_core.results import MATCH_FIELD_NAMES, Hit

from ..document.results import Page, TextLine
from ..ocr.pipeline import Pipeline
from ..ocr.recognition.emissions import Row
from ..runtime.context import RequestContext
from ..structure.analysis import build_blocks
from ..structure.placement import LineLayout
from .handlers import handle_recognize
from .options import Options
from .resources import Resources
from .wrapped_hits import WrappedHitFinder


def build_page(
    resources: Resources,
    pipeline: Pipeline,
    rows: Iterable[Row],
    image: Image.Image,
    number: int,
    options: Options,
    context: RequestContext,
) -> Page:
    """Decode `rows`, which are in reading order, and find the requested fields in them."""
    page = Page(number, *image.size, "", [], [])
    if dpi := image.info.get("rendered_dpi"):
        page.dpi = round(dpi, 2)
    hits_by_name: dict[str, list[Hit]] = {name: [] for name in options.find or ()}
    if options.find is not None:
        page.found = hits_by_name
    finder = WrappedHitFinder(resources, options, image.size, context) if options.find else None
    layouts, features = list[LineLayout](), None
    for row in rows:
        layout, features = LineLayout(row.block_index, row.is_in_table), row.features
        if row.result:
            page.lines.append(row.result)
            layouts.append(layout)
            continue
        emissions = pipeline.concatenate_rows([row], image.size, context)
        page.unread += map(emissions.round_quad, row.unread)
        reading = handle_recognize(resources, emissions, options, context) if row.lines else None
        if finder:
            finder.add_row(row, len(page.lines), (reading and reading.found) or {})
        if not reading:
            continue
        lines: list[TextLine] = reading.lines or []
        for line in lines:
            vars(line).update({k: v for k, v in vars(reading).items() if k in MATCH_FIELD_NAMES})
        for name, hits in (reading.found or {}).items():
            for hit in hits:
                hit.line = len(page.lines)
            hits_by_name[name] += hits
        page.lines += lines
        layouts += [layout] * len(lines)
    for name, hits in (finder.finish() if finder else {}).items():
        hits_by_name[name] += hits
        hits_by_name[name].sort(key=lambda hit: hit.line or 0)  # a wrapped hit is last on its line
    page.text = "\n".join(line.text for line in page.lines if line.text)
    page.blocks = build_blocks(page, layouts, features, image)
    context.observations.append(("lines", len(page.lines)))
    return page
