"""Line accuracy of each model configuration, with and without guides."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.labels import PLATE_PATTERN, load_labeled_images, load_scene_lexicons
from benchmarks.metrics import get_normalizer, score_texts
from benchmarks.models import compute_emissions, get_default_service, get_ppocr_service
from benchmarks.timing import print_table


def print_report(data_directory: Path) -> None:
    header = ("Set", "Models", "Guide", "Line accuracy", "Character error rate")
    print_table("accuracy", header, _measure_accuracy(data_directory))


def _measure_accuracy(data_directory: Path) -> Iterator[tuple[str, ...]]:
    lexicons = load_scene_lexicons(data_directory)
    services = {
        "default models": get_default_service(),
        "PP-OCR only": get_ppocr_service(),
        "`--no-glance`": get_default_service(use_cascade=False),
    }
    for dataset_name, service_name in product(("printed", "receipts", "plates", "scene"), services):
        service = services[service_name]
        images, labels = zip(*load_labeled_images(data_directory / dataset_name), strict=True)
        texts_by_guide = defaultdict[str, list[str]](list)
        for index, image in enumerate(images):
            # In a cascade, the guide affects which model runs, so emissions cannot be reused.
            has_cascade = bool(service.registry.first_stage_model)
            source = image if has_cascade else compute_emissions(service, image)
            for guide_name, options in _build_guide_options(dataset_name, index, lexicons).items():
                texts_by_guide[guide_name].append(service.recognize(source, **options).text or "")
        for guide_name, texts in texts_by_guide.items():
            accuracy, error_rate = score_texts(texts, labels, get_normalizer(dataset_name))
            yield dataset_name, service_name, guide_name, f"{accuracy:.1%}", f"{error_rate:.2%}"


def _build_guide_options(
    dataset_name: str, image_index: int, scene_lexicons: list[list[str]]
) -> dict[str, dict[str, Any]]:
    """Return the request options for one image, by the name of the guide."""
    options: dict[str, Any]
    match dataset_name:
        case "plates":
            name, options = "plate pattern", {"pattern": PLATE_PATTERN, "ignore": " ·-.:•"}
        case "scene":
            name = "the set's lexicon"
            options = {"lexicon": scene_lexicons[image_index], "ignore_case": True}
        case _:
            return {"none": {}}
    return {"none": {}, name: options, f"{name}, `force`": options | {"force": True}}
