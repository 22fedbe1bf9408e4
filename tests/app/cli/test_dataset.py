import pytest

from app.cli.evaluation.dataset import read_dataset
from app.errors import StartupError

LABELS = {"a.png": '"Yes," he said', "b.JPG": "007", "sub/c.npy": ""}
TSV = "".join(f"{name}\t{label}\n" for name, label in LABELS.items())
CSV = 'a.png,"""Yes,"" he said"\nb.JPG,007\nsub/c.npy,\n'
LABEL_FILE_VARIANTS = {
    "plain": TSV,
    "windows": "\ufeff" + TSV.replace("\n", "\r\n").replace("/", "\\"),
    "blank lines": "\n" + TSV.replace("\n", "\n\t\n"),
    "title and header": "My lines\n\nfile\ttext\n" + TSV,
    "dotted header": "image.path\tvalue\n" + TSV,
    "trimmed": TSV.rstrip(),
    "padded": TSV.replace("\t", " \t ").replace("\n", "\t\t\n"),
    "other case": TSV.replace(".JPG", ".jpg").replace(".png", ".PNG"),
    "repeated": TSV * 2,
    "spreadsheet": 'a.png\t"""Yes,"" he said"\nb.JPG\t007\nsub/c.npy\t\n',
    "all quoted": '"a.png"\t"""Yes,"" he said"\n"b.JPG"\t"007"\n"sub/c.npy"\t""\n',
    "no-break spaces": TSV.replace(" ", "\xa0"),
    "csv": CSV,
    "semicolons": "file;text\n" + CSV.replace("g,", "g;").replace("G,", "G;").replace("y,", "y;"),
    "spaced csv": CSV.replace("g,", "g, "),
    "more columns": 'id,Label,path,by\n1,"""Yes,"" he said",a.png,x\n2,007,b.JPG\n3,,sub/c.npy,\n',
    "text first": '"Yes," he said\ta.png\n007\tb.JPG\n\tsub/c.npy\n',
    "paths relative to a subdirectory": TSV.replace("sub/", ""),
}


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in (*LABELS, "._a.png"):
        (tmp_path / name).touch()
    return tmp_path


def read_labels(directory, *column, **options):
    samples = read_dataset(directory, *column, **options)
    return {sample.path.relative_to(directory).as_posix(): sample.label for sample in samples}


@pytest.mark.parametrize("variant", LABEL_FILE_VARIANTS)
def test_label_file_variants_are_parsed_without_warnings(directory, variant, capsys):
    (directory / "labels.tsv").write_bytes(LABEL_FILE_VARIANTS[variant].encode())
    assert read_labels(directory) == LABELS
    assert not capsys.readouterr().err


def test_ambiguous_quotes_are_kept_with_a_warning(directory, capsys):
    (directory / "labels.tsv").write_text('a.png\t"Yes, sir"\n')
    assert read_labels(directory) == {"a.png": '"Yes, sir"'}
    warnings = capsys.readouterr().err
    assert "treated as part of the label" in warnings
    assert "Skipped files without a label: 2" in warnings


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        pytest.param(
            b'a.png,"yes\nb.JPG,no"\n', "line 1: unterminated quote", id="unterminated quote"
        ),
        pytest.param(
            b'a.png,no\nb.JPG,"Yes," he said\n', "line 2: misplaced quote", id="misplaced quote"
        ),
        pytest.param(b"a.png,yes, sir\n", "more than two columns", id="unquoted comma"),
        pytest.param(
            b"file,text\na.png,yes, sir\n", "more columns than the header", id="row exceeds header"
        ),
        pytest.param(
            b"file,date,total\na.png,1,2\n",
            "--label-column to one of date, total",
            id="ambiguous column",
        ),
        pytest.param(b"a.png yes\nb.JPG\tno\n", "line 1", id="space delimiter"),
        pytest.param(
            b"c.jp2\tyes\na.png\tno\n",
            "line 1: 'c.jp2' is not a file name with a supported",
            id="unsupported suffix",
        ),
        pytest.param(b"c.pgn,text\na.png,no\n", "line 1: 'c.pgn'", id="misspelled suffix"),
        pytest.param(
            b"file\ttext\nc.pgm\tyes\na.png\tno\n", "line 2: 'c.pgm'", id="suffix after header"
        ),
        pytest.param(
            b"c.pgm\tyes\n0002\tyes\na.png\tno\n", "line 1: 'c.pgm'", id="suffix in preamble"
        ),
        pytest.param(b"a.png\tyes\nand more\n", "line 2", id="row without file"),
        pytest.param(
            b"a.png\tyes\na.png\tno\n", "line 2: a.png is listed above", id="conflicting rows"
        ),
        pytest.param(b"a.png\t0.9\tyes\n", "more than two columns", id="extra column"),
        pytest.param(b"a.png\nb.JPG\n", "has no text", id="no labels"),
        pytest.param(b"a\tyes\n", "lists no file", id="no file names"),
        pytest.param("a.png\tyes\n".encode("utf-16"), "save it as UTF-8", id="UTF-16"),
    ],
)
def test_ambiguous_or_malformed_label_file_is_rejected(directory, content, expected_message):
    (directory / "labels.tsv").write_bytes(content)
    with pytest.raises(StartupError, match=expected_message):
        read_dataset(directory)


@pytest.mark.parametrize("first_row", ["0001\tyes", "c.jp2", "c.jp2 yes", "Datei\tInhalt"])
def test_unrecognized_first_row_is_reported(directory, first_row, capsys):
    (directory / "labels.tsv").write_text(f"{first_row}\n{TSV}")
    assert read_labels(directory) == LABELS
    assert f"line 1: skipped '{first_row.expandtabs(1)}'" in capsys.readouterr().err


def test_label_column_is_selected_by_name_and_may_span_lines(directory):
    (directory / "Labels.csv").write_bytes(b'file;text;Plate\r\na.png;no;"KO 10\r\nXYZ"\r\n')
    assert read_labels(directory, "plate") == {"a.png": "KO 10\nXYZ"}
    with pytest.raises(StartupError, match="no column 'total'"):
        read_dataset(directory, "total")


def test_paddleocr_paths_relative_to_an_ancestor_are_resolved(directory):
    (directory / "rec_gt.txt").write_text(f"{directory.name}/sub/c.npy\ta, b\n./a.png\tc; d\n")
    assert read_labels(directory) == {"sub/c.npy": "a, b", "a.png": "c; d"}


def test_labels_are_taken_from_file_names(directory):
    (directory / "皖A1.50.png").touch()
    expected = {"a.png": "a", "b.JPG": "b", "sub/c.npy": "c", "皖A1.50.png": "皖A1.50"}
    assert read_labels(directory, from_names=True) == expected


def test_linked_directories_are_listed_and_dangling_links_reported(directory, capsys):
    (root := directory / "root").mkdir()
    (root / "linked").symlink_to("../sub")
    (root / "unmounted").symlink_to("missing")
    (root / "d.png").symlink_to("missing.png")
    assert read_labels(root, from_names=True) == {"d.png": "d", "linked/c.npy": "c"}
    assert "unmounted: it is a dangling link" in capsys.readouterr().err


def test_labels_are_read_from_ground_truth_files(directory):
    with pytest.raises(StartupError, match=r"no labels\.tsv"):
        read_dataset(directory)
    (directory / "d.bin.png").touch()
    ground_truths = {"a": "\ufeffone\r\n", "b.JPG": "two", "sub/c": "\n", "d": "four\n"}
    for stem, text in ground_truths.items():
        (directory / f"{stem}.gt.txt").write_bytes(text.encode())
    expected = {"a.png": "one", "b.JPG": "two", "sub/c.npy": "", "d.bin.png": "four"}
    assert read_labels(directory) == expected
