"""Score the blocks of `documents/structure_*`, and the Markdown of `dp-bench`."""

import argparse
import json
import runpy
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from app.document.results import Block
from app.exporters.markdown import format_page
from benchmarks.models import get_default_service
from benchmarks.timing import print_table


def count_correct_blocks(blocks: Sequence[Block], labels: Sequence[dict]) -> int:
    """Count the labels that a block matches in type, and in the letters and digits of each cell."""

    def build_key(fields: dict) -> tuple:
        rows = fields.get("rows") or [[fields["text"]]]
        return fields["type"], *(tuple("".join(filter(str.isalnum, t)) for t in r) for r in rows)

    actual = Counter(build_key(vars(block)) for block in blocks)
    return (actual & Counter(map(build_key, labels))).total()


def score_structure(directory: Path) -> None:
    rows = []
    for suffix in (".pdf", ".jpg"):
        correct_count = label_count = 0
        for path in sorted(directory.glob(f"structure_*{suffix}")):
            labels = json.loads(path.with_suffix(".blocks.json").read_text())
            (page,) = get_default_service().document(path.read_bytes()).pages
            correct_count += count_correct_blocks(page.blocks, labels)
            label_count += len(labels)
        rows.append((suffix, f"{correct_count} of {label_count}"))
    print_table("Blocks of documents/structure_*", ("Files", "Correct"), rows)


def score_markdown(directory: Path, scorer: Path) -> None:
    score_pages = runpy.run_path(str(scorer))["score_pages"]
    started, pairs = time.process_time(), []
    for path in sorted(directory.glob("*.pdf")):
        (page,) = get_default_service().document(path.read_bytes()).pages
        pairs.append((path.with_suffix(".md").read_text(), format_page(page)))
    seconds = (time.process_time() - started) / len(pairs)
    scores = score_pages(*zip(*pairs, strict=True))
    rows = [(len(pairs), *(f"{score:.3f}" for score in scores.values()))]
    title = f"dp-bench, at {seconds:.2f} CPU seconds a page without child processes"
    print_table(title, ("Pages", "Order", "Tables", "Headings"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.blocks", description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory, with documents/ and dp-bench/")
    parser.add_argument("scorer", type=Path, help="the path of score_markdown.py")
    arguments = parser.parse_args()
    score_structure(arguments.data / "documents")
    score_markdown(arguments.data / "dp-bench", arguments.scorer)


if __name__ == "__main__":
    main()
