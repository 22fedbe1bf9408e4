"""Attaching a drop cap, the large first letter of a paragraph, to the rest of its word."""

from .elements import Run, Word, compute_font_size

_MIN_SIZE_RATIO = 1.9  # to the page's text
_MAX_COUNT = 20  # a page with more large letters is a chart or an index


def attach_drop_caps(lines: list[Run]) -> list[Run]:
    """Move each drop cap to the start of the highest line beside it. `lines` are modified."""
    min_size = _MIN_SIZE_RATIO * compute_font_size(lines)
    ends = {word for line in lines for word in (line.words[0], line.words[-1])}
    letters = sorted(w for w in ends if w.size > min_size and len(w.text) == 1 and w.text.isupper())
    for letter in letters if len(letters) <= _MAX_COUNT else ():
        others = [rest for line in lines if (rest := _remove_word(line, letter))]
        if len(beside := [line for line in others if _is_beside(line, letter)]) > 1:
            first = min(beside, key=lambda line: line.y)
            first.words, first.text = [letter, *first.words], letter.text + first.text
            for line in beside:  # so that they do not count as indented
                line.left = letter.left
            lines = others
    return lines


def _remove_word(line: Run, word: Word) -> Run | None:
    if word not in line.words:
        return line
    rest = [other for other in line.words if other != word]
    return Run.from_words(rest) if rest else None


def _is_beside(line: Run, letter: Word) -> bool:
    is_adjacent = abs(line.left - letter.right) < line.size
    return is_adjacent and abs(line.y - letter.y) < 0.55 * letter.size and line.size < letter.size
