"""Load the labels of the data sets in docs/performance.md."""

from pathlib import Path

PLATE_PATTERN = (
    "[京津沪渝冀豫云辽黑湘皖鲁新苏浙赣鄂桂甘晋蒙陕吉闽贵粤青藏川宁琼][A-HJ-NP-Z][A-HJ-NP-Z0-9]{5}"
)


def load_labels(directory: Path) -> dict[Path, str]:
    """Return the label of each image in `directory`, in the order of its `labels.tsv`."""
    rows = (line.split("\t") for line in (directory / "labels.tsv").read_text().splitlines())
    return {directory / file_name: label for file_name, label in rows}


def load_labeled_images(directory: Path, prefix: str = "") -> list[tuple[bytes, str]]:
    """Return (encoded image, label) for each file whose name starts with `prefix`."""
    labels = load_labels(directory).items()
    return [(path.read_bytes(), label) for path, label in labels if path.name.startswith(prefix)]


def load_scene_lexicons(data_directory: Path) -> list[list[str]]:
    """Return the lexicon of each image in the `scene` set."""
    rows = (data_directory / "scene/lexicons.tsv").read_text().splitlines()
    return [row.split("\t")[1].split(",") for row in rows]


def list_receipt_pages(data_directory: Path) -> list[Path]:
    return sorted((data_directory / "pages/receipts").glob("*.jpg"))


def load_receipt_text(image_path: Path) -> str:
    """Join the lines in the receipt's CSV file, whose rows have eight coordinates and a text."""
    rows = image_path.with_suffix(".csv").read_text().splitlines()
    return " ".join(row.split(",", 8)[8] for row in rows if row)
