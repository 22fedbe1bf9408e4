"""Collect running text and word lists from unpacked Debian packages."""

import gzip
import random
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from training.alphabet import RECOGNIZABLE_CHARACTERS, RENDERABLE_CHARACTERS

WORD_LIST_FILES = {
    "wamerican": "american-english",
    "wcatalan": "catalan",
    "wdanish": "danish",
    "wdutch": "dutch",
    "wfrench": "french",
    "witalian": "italian",
    "wngerman": "ngerman",
    "wportuguese": "portuguese",
    "wspanish": "spanish",
    "wswedish": "swedish",
}
# Hunspell dictionaries.
LATIN_DICTIONARIES = (
    *(f"hunspell-{code}" for code in "cs hr hu is lt lv no pl ro sk sl tr vi".split()),  # noqa: SIM905
    *("myspell-et", "myspell-ga", "myspell-sq"),
)
GREEK_DICTIONARY = "hunspell-el"
CYRILLIC_DICTIONARIES = ("hunspell-be", "hunspell-ru", "hunspell-sr", "hunspell-uk")
CYRILLIC_FORTUNES = ("fortunes-bg", "fortunes-ru")
NON_LATIN_DICTIONARIES = (GREEK_DICTIONARY, *CYRILLIC_DICTIONARIES, *CYRILLIC_FORTUNES)
ENGLISH_FORTUNES = ("fortunes", "fortunes-min")
NON_ENGLISH_FORTUNES = (*(f"fortunes-{code}" for code in ("br", "cs", "de", "es", "it", "pl")),)
TEXT_PACKAGES = (
    *WORD_LIST_FILES,
    *LATIN_DICTIONARIES,
    *NON_LATIN_DICTIONARIES,
    *ENGLISH_FORTUNES,
    *NON_ENGLISH_FORTUNES,
    *("dict-foldoc", "miscfiles", "python3.11-doc", "wordnet-base"),
)
WORDS_PER_LANGUAGE = 25_000
CHARACTERS_PER_ENGLISH_SOURCE = 2_000_000
CHARACTERS_PER_SOURCE = 800_000


@dataclass
class Corpus:
    english: list[str]  # One string per source.
    other_languages: list[str]
    code: str
    words: list[str]
    proper_names: list[str]
    sign_nouns: list[str]  # Nouns for buildings, goods, food, companies and locations.
    dictionaries: dict[str, list[str]]  # Words by package name: sampled stems, or running text.


def build_corpus(package_directory: Path) -> Corpus:
    def read_files(package: str, pattern: str) -> str:
        return "\n".join(
            _read_text(file)
            for file in sorted((package_directory / package).rglob(pattern))
            if file.is_file() and not file.is_symlink() and file.suffix != ".dat"
        )

    def read_fortunes(package: str) -> str:
        return read_files(package, "fortunes/*") + read_files(package, "fortunes/??/*")

    python_docs = read_files("python3.11-doc", "*.rst.txt")
    glosses = "\n".join(re.findall(r"\| (.*)", read_files("wordnet-base", "data.*")))
    # WordNet's lexicographer files 06, 13, 14 and 15. A word occurs once per term that contains it.
    terms = re.findall(
        r"(?m)^\d+ (?:06|1[345]) n \w+ (\S+)", read_files("wordnet-base", "data.noun")
    )
    computing_dictionary = re.sub("[{}]", "", read_files("dict-foldoc", "*.dz"))
    fortunes = "\n".join(map(read_fortunes, ENGLISH_FORTUNES))
    sampler = random.Random(0)
    recognizable = set(RECOGNIZABLE_CHARACTERS)
    words = []
    for package, name in WORD_LIST_FILES.items():
        entries = [
            word for word in read_files(package, name).split() if recognizable.issuperset(word)
        ]
        words += sampler.sample(entries, WORDS_PER_LANGUAGE)
    name_lists = read_files("miscfiles", "airport.gz") + read_files("miscfiles", "propernames.gz")
    english = [
        _extract_prose(text, CHARACTERS_PER_ENGLISH_SOURCE)
        for text in (glosses, computing_dictionary, fortunes, python_docs)
    ]
    return Corpus(
        english=english,
        other_languages=[
            _extract_prose(read_fortunes(package)) for package in NON_ENGLISH_FORTUNES
        ],
        code=_join_recognizable_words(
            re.findall(r"(?m)^ +((?:>>> |\w+ = |def |if |for .*:$).*)", python_docs),
            CHARACTERS_PER_SOURCE,
        ),
        words=words,
        proper_names=sorted(set(re.findall(r"[A-Z][a-z]{2,}", name_lists))),
        sign_nouns=_filter_frequent_words(
            re.findall("[A-Za-z]{3,12}", " ".join(terms)), english[0] + english[2]
        ),
        dictionaries={
            package: _sample_stems(package_directory / package, sampler)
            for package in (*LATIN_DICTIONARIES, GREEK_DICTIONARY, *CYRILLIC_DICTIONARIES)
        }
        | {name: _extract_prose(read_fortunes(name)).split() for name in CYRILLIC_FORTUNES},
    )


def _filter_frequent_words(words: list[str], prose: str) -> list[str]:
    """Keep the `words` that occur at least 3 times in `prose`.

    Most WordNet terms are too rare to appear on a sign.
    """
    counts = Counter(re.findall("[a-z]+", prose.lower()))
    return [word for word in words if counts[word.lower()] >= 3]


def _sample_stems(package_path: Path, sampler: random.Random) -> list[str]:
    """Sample up to `WORDS_PER_LANGUAGE` stems from the package's Hunspell dictionary."""
    files = package_path.rglob("hunspell/*.dic")
    file = min(file for file in files if not file.is_symlink() and "Latn" not in file.name)
    encoding = re.findall(rb"SET (\S+)", file.with_suffix(".aff").read_bytes())[0].decode()
    entries = re.findall(r"(?m)^[^\W\d_]{1,12}(?=[/\s])", file.read_text(encoding, "replace"))
    stems = list(filter(set(RENDERABLE_CHARACTERS).issuperset, entries))
    return sampler.sample(stems, min(len(stems), WORDS_PER_LANGUAGE))


def _read_text(file: Path) -> str:
    data = file.read_bytes()
    if file.suffix in (".gz", ".dz"):
        data = gzip.decompress(data)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _extract_prose(text: str, max_length: int = CHARACTERS_PER_SOURCE) -> str:
    """Join the lines that are sentences, and drop markup and ASCII art."""
    markup = re.compile(r"[`_|\\=<>*#~^]|::")
    lines = text.splitlines()
    return _join_recognizable_words(
        [line for line in lines if len(line) > 12 and not markup.search(line)], max_length
    )


def _join_recognizable_words(lines: list[str], max_length: int) -> str:
    """Join evenly spaced `lines` into about `max_length` characters."""
    recognizable, step = set(RECOGNIZABLE_CHARACTERS), sum(map(len, lines)) // max_length + 1
    words = (word for line in lines[::step] for word in line.split())
    return " ".join(filter(recognizable.issuperset, words))
