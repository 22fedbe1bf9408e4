"""What a text says about its role: list markers, caption labels, numbers and sentence ends."""

import re

_BULLETS = "•◦▪▫■□●○◆◇►▶▸‣⁃∙·➢➤➔→✓✔☐❑❖\ue000-\uf8ff"  # symbol fonts use the private area
_ENUMERATOR = r"(?:\d{1,3}|[a-zA-Z]|[ivx]{2,5}|[IVX]{2,5})"
_LIST_MARKER = re.compile(
    rf"[{_BULLETS}](?=.)|(?:[-–*]|{_ENUMERATOR}[.)]|\({_ENUMERATOR}\)|\[\d{{1,3}}\])(?= .)"
)
_BULLET = re.compile(f"[{_BULLETS}]")
_PREFIX = re.compile(rf"[{_BULLETS}$€£¥]")
_SECTION_NUMBER = re.compile(r"(?:\d{1,2}|[A-Z](?=\.)|[IVX]+(?=\.))((?:\.\d{1,2})*)\.?(?= \D|$)")
_CAPTION_LABEL = re.compile(
    r"(?i:fig(?:ure|ura|\.)?|tab(?:le|leau|elle|ella|ela|la|\.)|diagram|chart|graph|exhibit|plate"
    r"|abb(?:ildung|\.)|рис(?:унок|\.)|таблица|[图圖図表])"
    r" ?(?:(?:[A-Z][.-]?)?\d++(?:[.-]\d+)*+[a-z]?+|[IVX]+\b|(?=:))(?! ?[a-z,)])"
)
_FOOTNOTE_MARKER = re.compile(r"[⁰¹²³⁴-⁹*∗†‡]|\d{1,3}\.? ?(?:[^\W\d_a-z]|[\"“‘(<]|http|www)")
_SOURCE_LABEL = re.compile(r"(?i:sources?|notes?) ?:")
_NUMBER = re.compile(r"[-–−+±<>~(]? ?[$€£¥]? ?[-–−]?[.,]?\d[\d.,' ]*[%KMBkx]?\)?\**")
_SENTENCE_END = re.compile(r"""(?:[.!?:。！？؟।]["'”’)\]]*|\D[.!?]["”’]? ?\d{1,3})$""")


def find_list_marker(text: str) -> str | None:
    """Return the bullet or the enumerator with which `text` starts."""
    return match[0] if (match := _LIST_MARKER.match(text)) else None


def get_section_depth(text: str) -> int:
    """Return the number of parts in a leading section number, such as 2 for "3.1", or 0."""
    return match[1].count(".") + 1 if (match := _SECTION_NUMBER.match(text)) else 0


def is_bullet(text: str) -> bool:
    return bool(_BULLET.fullmatch(text))


def is_prefix(text: str) -> bool:
    """Check for a bullet or a currency sign, which may stand far from the text that it precedes."""
    return bool(_PREFIX.fullmatch(text))


def is_caption(text: str) -> bool:
    """Check for a label such as "Table 2", but not for a sentence such as "Table 2 shows"."""
    return bool(_CAPTION_LABEL.match(text))


def is_source_note(text: str) -> bool:
    return bool(_SOURCE_LABEL.match(text))


def starts_footnote(text: str) -> bool:
    return bool(_FOOTNOTE_MARKER.match(text))


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def ends_sentence(text: str) -> bool:
    """Check for final punctuation, which a closing quote or a footnote's number may follow."""
    return bool(_SENTENCE_END.search(text[-9:]))
