"""Generate non-English text: accented Latin, Greek and Cyrillic, and unknown characters."""

import unicodedata
from collections.abc import Iterable
from random import Random

from training.alphabet import (
    ACCENTED_LETTERS,
    CYRILLIC_LETTERS,
    GREEK_LETTERS,
    UNKNOWN_LETTERS,
    UNKNOWN_SYMBOLS,
    decompose_character,
)
from training.corpus import (
    CYRILLIC_DICTIONARIES,
    CYRILLIC_FORTUNES,
    GREEK_DICTIONARY,
    LATIN_DICTIONARIES,
)
from training.text_generator import PUNCTUATION_FORMATS, TextGenerator

# Sampling weights other than 1. Vietnamese has a third of the Latin letters, and the next three
# have letters that few languages share.
DICTIONARY_WEIGHTS = {"hunspell-vi": 9, "hunspell-pl": 2, "hunspell-tr": 4, "hunspell-ro": 3}
DICTIONARY_WEIGHTS |= {"fortunes-ru": 6, "hunspell-ru": 3, "hunspell-uk": 3}
# The only Greek source is a dictionary, in which the most frequent words are as rare as any other.
GREEK_FUNCTION_WORDS = (
    *("ο", "η", "το", "οι", "τα", "του", "της", "των", "τον", "την", "τη", "τους", "τις", "ένα"),
    *("μια", "και", "να", "θα", "δεν", "σε", "με", "για", "από", "στο", "στη", "στην", "που", "ή"),
    *("ότι", "αν", "ως", "είναι", "έχει", "μας", "σας", "αυτό", "κατά", "μετά", "προς", "όταν"),
)
ROTATION_AMBIGUOUS_CHARACTERS = set(
    "0689 1Il|oOxXsSzZHNnupdbqMWmw-=+*/\\:.,'()[]<>%#$–—−×‘’“”оОхХнНиИжЖфФр"
)
_GLYPH_TEMPLATES = (
    *("*", "*", "*", "*", "{n}{_}*", "*{_}{n}", "{n}{_}*{_}{n}", "{w}{_}*", "*{_}{w}"),
    *("{w}{_}*{_}{w}", "{A}{_}*", "*{A}{n}", "(*)", "*:{_}{n}"),
)


class MultilingualTextGenerator:
    def __init__(self, text_generator: TextGenerator, random: Random) -> None:
        self.text_generator = text_generator
        self.random = random
        self.dictionaries = text_generator.corpus.dictionaries
        self.accented_words = {
            name: [word for word in self.dictionaries[name] if not word.isascii()]
            for name in LATIN_DICTIONARIES
        }
        words = text_generator.corpus.words
        self.ligature_words = [word[:8].replace("oe", "œ") for word in words if "oe" in word[:8]]

    def generate_accented_line(self, max_word_count: int) -> str:
        random = self.random
        if random.random() < 0.12:  # Covers every letter, however rare in words.
            return self._join_with_random_case(
                self._generate_word_with_letters(self.text_generator.corpus.words, ACCENTED_LETTERS)
                for _ in range(random.randint(1, 2))
            )
        if random.random() < 0.02:  # The word lists write œ as two letters.
            return self._join_with_random_case([random.choice(self.ligature_words)])
        name = self._sample_dictionary_name(LATIN_DICTIONARIES)
        word_count = random.randint(1, max_word_count + 2 * (name == "hunspell-vi"))
        sources = random.choices(
            (self.accented_words[name], self.dictionaries[name]), (3, 1), k=word_count
        )
        words = list(map(self._truncate_word, map(random.choice, sources)))
        return self._join_with_random_case(self._add_latin_field(words, probability=0.12))

    def generate_cyrillic_line(self, max_word_count: int) -> str:
        name = self._sample_dictionary_name((*CYRILLIC_DICTIONARIES, *CYRILLIC_FORTUNES))
        source, word_count = self.dictionaries[name], self.random.randint(1, max_word_count)
        start = self.random.randrange(len(source) - word_count)
        return self._finish_line(source[start : start + word_count], CYRILLIC_LETTERS)

    def generate_greek_line(self, max_word_count: int) -> str:
        random, words = self.random, []
        for word in random.choices(
            self.dictionaries[GREEK_DICTIONARY], k=random.randint(1, max_word_count)
        ):
            if max_word_count > 1 and random.random() < 0.4:
                words.append(random.choice(GREEK_FUNCTION_WORDS))
            words.append(self._truncate_word(word) if random.random() < 0.4 else word)
        return self._finish_line(words, GREEK_LETTERS)

    def generate_unknown_line(self) -> str:
        """Generate text with characters outside the alphabet that a Latin font may contain."""
        if self.random.random() < 0.6:
            return self.embed_glyphs(self.random.choice(UNKNOWN_SYMBOLS))
        word = self._generate_word_with_letters(self.text_generator.corpus.words, UNKNOWN_LETTERS)
        return self.text_generator.add_context_words(word)

    def embed_glyphs(self, glyphs: str) -> str:
        """Return `glyphs` alone, or adjacent to numbers and words."""
        before, _, after = self.random.choice(_GLYPH_TEMPLATES).partition("*")
        return glyphs.join(map(self.text_generator.fill_phrase, (before, after)))

    def _sample_dictionary_name(self, names: tuple[str, ...]) -> str:
        return self.random.choices(names, [DICTIONARY_WEIGHTS.get(name, 1) for name in names])[0]

    def _finish_line(self, words: list[str], letters: str) -> str:
        """Add a rare one of `letters`, Latin text and punctuation at random, and select a case."""
        random = self.random
        if random.random() < 0.08:
            words[0] = self._generate_word_with_letters(words, letters)
        if random.random() < 0.12:
            index = random.randrange(len(words))
            words[index] = random.choice((*PUNCTUATION_FORMATS, "«{}»", "— {}")).format(
                words[index]
            )
        return self._join_with_random_case(self._add_latin_field(words, probability=0.3))

    def _add_latin_field(self, words: list[str], probability: float) -> list[str]:
        """Insert an English word, a number or a code, whose script is not that of its neighbors."""
        random = self.random
        if random.random() < probability:
            field = random.choice(("{w}", "{w}", "{n}", "{n}", "{price}", "{code}", "№{_}{n}"))
            words.insert(random.randint(0, len(words)), self.text_generator.fill_phrase(field))
        return words

    def _truncate_word(self, word: str) -> str:
        """Return a prefix or a suffix, since dictionary words are longer than typical words."""
        length = self.random.randint(2, 12)
        return word[:length] if self.random.random() < 0.5 else word[-length:]

    def _generate_word_with_letters(self, words: list[str], letters: str) -> str:
        """Put one or two of `letters` into one of `words`, replacing their base letters if any."""
        random = self.random
        word = self._truncate_word(random.choice(words))
        for letter in random.choices(letters, k=random.randint(1, 2)):
            base = decompose_character(letter)[0]
            if letter.isupper():
                word = _convert_to_uppercase(word) if random.random() < 0.7 else base + word
            index = word.find(base) if base in word else random.randrange(len(word))
            word = word[:index] + letter + word[index + 1 :]
        return word

    def _join_with_random_case(self, words: Iterable[str]) -> str:
        random, words = self.random, list(words)
        text = " ".join(words)
        draw = random.random()
        if draw < 0.22:
            text = _convert_to_uppercase(text)
        elif draw < 0.32:
            text = " ".join(word[:1].upper() + word[1:] for word in words)
        elif draw < 0.6:
            text = text[:1].upper() + text[1:]
        return text + (random.choice("...,,:;!?)") if random.random() < 0.2 else "")


# Greek capitals have no accent. In Turkish, the uppercase of i is İ.
_GREEK_UNACCENTED = {ord(c): unicodedata.normalize("NFD", c)[0] for c in "άέήίόύώΐΰΆΈΉΊΌΎΏ"}


def _convert_to_uppercase(text: str) -> str:
    if "ı" in text or "ğ" in text or "ş" in text:
        text = text.replace("i", "İ")
    return text.translate(_GREEK_UNACCENTED).upper()
