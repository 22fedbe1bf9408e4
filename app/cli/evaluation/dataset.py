"""Datasets: the input files of a directory, each with its label."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...errors import StartupError
from ...sources.text_files import read_text
from ..common.directory_tree import scan_directory
from ..common.input_files import build_no_inputs_error, has_input_suffix
from ..common.terminal import print_warning
from .label_file import read_label_file

GROUND_TRUTH_SUFFIX = ".gt.txt"
_LABEL_FILE_NAMES = ("labels.tsv", "labels.csv", "labels.txt", "rec_gt.txt")


class LabeledSample(NamedTuple):
    name: str
    path: Path
    label: str
    lexicon: list[str] | None = None


def read_dataset(
    dataset_path: Path, label_column: str | None = None, *, from_names: bool = False
) -> list[LabeledSample]:
    """Return the samples of `dataset_path`, which is a directory or a label file inside one.

    Labels come from the file names if `from_names` is true, else from a label file if there is
    one, else from `.gt.txt` files.
    """
    if not dataset_path.exists():
        raise StartupError(f"The dataset path {dataset_path} does not exist.")
    is_directory = dataset_path.is_dir()
    if from_names and not is_directory:
        raise StartupError(f"--labels-from-names requires a directory, not {dataset_path}.")
    directory = dataset_path if is_directory else dataset_path.parent
    tree = scan_directory(directory)
    entries = sorted(tree.files + tree.inaccessible)
    files = {path.relative_to(directory).as_posix(): path for path in entries}
    # A label file written on Windows or macOS may differ from the file names in case.
    lowercase_files = {name.lower(): path for name, path in files.items()}
    inputs = {name: path for name, path in files.items() if has_input_suffix(name)}
    label_files = [lowercase_files[name] for name in _LABEL_FILE_NAMES if name in lowercase_files]
    if from_names:
        samples = [LabeledSample(name, path, path.stem) for name, path in inputs.items()]
    elif label_files or not is_directory:
        label_file = read_label_file(label_files[0] if is_directory else dataset_path)
        labels = label_file.get_labels(label_column)
        paths = _resolve_paths(labels, directory, inputs)
        samples = [LabeledSample(name, paths[name], label) for name, label in labels.items()]
    else:
        samples = [
            LabeledSample(name, path, read_text(ground_truth_path).strip())
            for name, path in inputs.items()
            if (ground_truth_path := _find_ground_truth_file(name.lower(), lowercase_files))
        ]
    labeled_paths = {sample.path for sample in samples}
    if is_directory:
        for path in sorted(set(tree.inaccessible) - labeled_paths):
            print_warning(f"Skipped {path}: it is a dangling link or cannot be accessed.")
    if not inputs and not samples:
        raise build_no_inputs_error(directory)
    if not samples:
        raise StartupError(
            f"{directory} has no {', '.join(_LABEL_FILE_NAMES)} or .gt.txt files; pass the label "
            "file instead of the directory, or use --labels-from-names."
        )
    if is_directory and (unlabeled := set(inputs.values()) - labeled_paths):
        print_warning(f"Skipped files without a label: {len(unlabeled)}, such as {min(unlabeled)}.")
    return samples


def _resolve_paths(
    names: Iterable[str], directory: Path, inputs: dict[str, Path]
) -> dict[str, Path]:
    """Map each name in a label file to a path.

    A name may be relative to an ancestor or a descendant of `directory`, as in PaddleOCR datasets.
    """
    paths_by_suffix = defaultdict(list)
    for name, path in inputs.items():
        parts = name.lower().split("/")
        for start in range(len(parts)):
            paths_by_suffix["/".join(parts[start:])].append(path)

    def resolve_path(name: str) -> Path:
        if name in inputs:
            return inputs[name]
        if len(suffix_matches := paths_by_suffix[name.lower()]) == 1:
            return suffix_matches[0]
        root = directory.resolve()
        candidates = (ancestor / name for ancestor in (root, *root.parents))
        match = next(filter(Path.is_file, candidates), None)
        return directory / os.path.relpath(match, root) if match else directory / name

    return {name: resolve_path(name) for name in names}


def _find_ground_truth_file(name: str, files: dict[str, Path]) -> Path | None:
    """For a.bin.png, find a.bin.png.gt.txt, a.bin.gt.txt, or a.gt.txt as OCRopus names it."""
    stem = name.rpartition(".")[0]
    stems = name, stem, stem.removesuffix(".bin").removesuffix(".nrm")
    return next(filter(None, (files.get(stem + GROUND_TRUTH_SUFFIX) for stem in stems)), None)


def attach_lexicons(samples: list[LabeledSample], path: Path) -> list[LabeledSample]:
    """Return `samples` with the lexicon that the file at `path` lists for each."""
    rows, updated_samples = read_label_file(path).rows, []
    for sample in samples:
        if not any(cells := rows.get(sample.name, [])):
            raise StartupError(f"--lexicon-per-file {path} has no entries for {sample.name}.")
        entries = cells if len(cells) > 1 else cells[0].split(",")
        updated_samples.append(sample._replace(lexicon=list(filter(None, map(str.strip, entries)))))
    return updated_samples
