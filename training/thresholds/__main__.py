"""Fit the thresholds on generated lines and pages, and write them into app/ocr/config.py."""

import argparse
import re
from dataclasses import asdict
from pathlib import Path

import app.ocr.config
from app.ocr.config import PipelineConfig
from app.ocr.pipeline import Pipeline
from app.ocr.recognition.cascade import Cascade
from app.service.registry import Registry
from app.settings import Settings
from training.thresholds.cache import CachedDetector, CachedRecognizer, ResultCache
from training.thresholds.fitting import fit_config
from training.thresholds.samples import SampleGenerator


def build_cached_pipeline(settings: Settings, cache: ResultCache) -> Pipeline:
    """Return the pipeline of a request without guides, on networks whose results are cached."""
    registry = Registry(settings)
    primary, first_stage = (
        model and CachedRecognizer.wrap(model, cache)
        for model in (registry.default_model, registry.first_stage_model)
    )
    assert primary
    cascade = Cascade(primary, settings.max_image_width, first_stage, ranks_alternatives=False)
    detector = CachedDetector(registry.detector, cache)
    return Pipeline(cascade, lambda: detector, settings.max_lines, settings.max_picture_cells)


def write_config(config: PipelineConfig, path: Path) -> None:
    """Replace the defaults in the source file of `PipelineConfig`."""
    source = path.read_text()
    for name, value in asdict(config).items():
        source = re.sub(rf"(?m)^(    {name}: float = ).*", rf"\g<1>{value}", source)
    path.write_text(source)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.thresholds", description=__doc__)
    parser.add_argument("model", help="PP-OCRv6 small, as for ctcd serve --model")
    parser.add_argument("detector", help="as for ctcd serve --detector")
    parser.add_argument("cache", type=Path, help="a pickle file; delete it if detection changes")
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"))
    parser.add_argument("--lines", type=int, default=800)
    parser.add_argument("--pages", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    cache = ResultCache(arguments.cache)
    settings = Settings(model=[arguments.model, "builtin"], detector=arguments.detector)
    pipeline = build_cached_pipeline(settings, cache)
    generator = SampleGenerator(arguments.fonts, arguments.seed)
    samples = list(generator.generate_samples(arguments.lines, arguments.pages))
    values: dict[str, float] = {}
    for config, outcomes in fit_config(pipeline, cache, samples, arguments.rounds):
        changes = {
            name: value for name, value in asdict(config).items() if values.get(name) != value
        }
        values |= changes
        error_count = sum(outcome.error_count for outcome in outcomes)
        seconds = sum(outcome.milliseconds for outcome in outcomes) / 1000
        print(f"{error_count} word errors, {seconds:.1f} s: {changes}", flush=True)
        cache.save()
    cache.save()
    write_config(PipelineConfig(**values), Path(app.ocr.config.__file__))


if __name__ == "__main__":
    main()
