"""`EntryIndex`: the entries of a word list, indexed by their encodable form."""

from collections import defaultdict
from collections.abc import Callable, Iterable, KeysView

from ctc_core.guides.cache import check_entry
from ctc_core.interrupt import iter_interruptible
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.merging import MergedAlphabet
from ctc_core.text.unicode import normalize_unicode


class EntryIndex:
    """An index of `texts` by `find_form(text)`, which is None for an unencodable text."""

    def __init__(
        self, alphabet: Alphabet, texts: Iterable[str], find_form: Callable[[str], str | None]
    ) -> None:
        self._alphabet, self.unencodable_count, self.max_length = alphabet, 0, 0
        self._find_form = find_form
        # Only collisions get a list: one list per entry would slow down garbage collection.
        self._first_entries: dict[str, str] = {}
        self._other_entries = defaultdict[str, list[str]](list)
        for text in iter_interruptible(texts, interval=32):
            self.max_length = max(self.max_length, check_entry(text))
            if (form := self._find_form(text)) is None:
                self.unencodable_count += 1
            elif self._first_entries.setdefault(form, text) is not text:
                self._other_entries[form].append(text)

    @property
    def forms(self) -> KeysView[str]:
        return self._first_entries.keys()

    def find_closest(self, text: str) -> str | None:
        """Return the entry with the same form as `text` and the most equal characters, or None."""
        form = self._find_form(text)
        if form not in self._first_entries:
            return None
        entries = sorted([self._first_entries[form], *self._other_entries.get(form, ())])
        return max(entries, key=lambda entry: sum(map(str.__eq__, entry, text)))

    def restore_surface_form(self, text: str) -> str:
        """Replace each character of `text` with its entry's, if both are in the same group."""
        alphabet, entry = self._alphabet, self.find_closest(text)
        if entry is None or not isinstance(alphabet, MergedAlphabet):
            return text
        kept = [c for c in normalize_unicode("NFC", entry) if alphabet.canonicalize(c)]
        if len(kept) != len(text):
            return text
        pairs = zip(kept, text, strict=True)
        return "".join(
            a if alphabet.map_to_groups(a) == alphabet.map_to_groups(b) else b for a, b in pairs
        )
