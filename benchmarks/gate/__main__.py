"""Recognize every set of lines and pages with the default models and with `builtin`, and compare
the results with a stored baseline. The exit status is 1 if any text differs."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from llvmlite.binding import get_host_cpu_name

from app.service.service import Service
from app.settings import Settings
from benchmarks.gate.datasets import Dataset, load_datasets
from benchmarks.gate.measurement import Measurement, measure_dataset
from benchmarks.models import get_default_service
from benchmarks.timing import print_table

_HEADER = (
    *("Models", "Set", "Accuracy", "Character error rate", "CPU time, s"),
    *("Recognizer passes", "Detector passes", "Changed texts"),
)
_FORMAT_SPECS = (".1%", ".2%", ".1f", "d", "d")  # for the numeric fields of `Measurement`
_MAX_LISTED_FILES = 3


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gate", description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    parser.add_argument("--sets", default="", help="a regex that selects data sets by name")
    parser.add_argument("--baseline", type=Path, default=Path(__file__).with_name("baseline.json"))
    parser.add_argument("--save", action="store_true", help="store this run in the baseline file")
    arguments = parser.parse_args()

    cpu_name = get_host_cpu_name()
    baseline: dict[str, Any] = {"cpu": cpu_name, "results": {}}
    if arguments.baseline.exists() or not arguments.save:
        baseline = json.loads(arguments.baseline.read_text())
    if baseline["cpu"] != cpu_name:
        print(
            f"The baseline's CPU is {baseline['cpu']} and this one is {cpu_name}, so times and "
            "some texts may differ.\nBefore a change, store a baseline on this machine with --save."
        )
    datasets = [
        dataset
        for dataset in load_datasets(arguments.data)
        if re.search(arguments.sets, dataset.name)
    ]
    services = {
        "default": get_default_service(),
        "builtin": Service.load(Settings(model=["builtin"])),
    }
    results, all_changed_files = {}, list[str]()

    def measure_rows() -> Iterator[list[str]]:
        for service_name, service in services.items():
            for dataset in datasets:
                current = measure_dataset(service, dataset)
                results[key := f"{service_name}: {dataset.name}"] = current._asdict()
                fields = baseline["results"].get(key)
                previous = Measurement(**fields) if fields else None
                changed_files = _find_changed_files(dataset, current, previous)
                all_changed_files.extend(changed_files)
                examples = ", ".join(changed_files[:_MAX_LISTED_FILES])
                summary = f"{len(changed_files)} {examples}".strip() if previous else "no baseline"
                yield [service_name, dataset.name, *_format_values(current, previous), summary]

    title = "This run, with the baseline in parentheses where it differs"
    print_table(title, _HEADER, measure_rows())
    if arguments.save:
        retained_results = baseline["results"] if baseline["cpu"] == cpu_name else {}
        text = json.dumps({"cpu": cpu_name, "results": retained_results | results}, indent=1)
        arguments.baseline.write_text(text + "\n")
    return int(bool(all_changed_files) and not arguments.save)


def _find_changed_files(
    dataset: Dataset, current: Measurement, previous: Measurement | None
) -> list[str]:
    hashes = current.text_hashes.split(), (previous or current).text_hashes.split()
    return [path.name for path, new, old in zip(dataset.labels, *hashes, strict=True) if new != old]


def _format_values(current: Measurement, previous: Measurement | None) -> Iterator[str]:
    for *values, spec in zip(current, previous or current, _FORMAT_SPECS, strict=False):
        new, old = ("" if value is None else format(value, spec) for value in values)
        yield new if new == old else f"{new} ({old})"


if __name__ == "__main__":
    sys.exit(main())
