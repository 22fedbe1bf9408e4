"""`Exclusions`: patterns that must not precede or follow a hit of the option `find`."""

from ctc_core.errors import OptionError
from ctc_core.guides.pattern import Pattern

CONTEXT_LENGTH = 64  # characters on each side of a hit


class Exclusions:
    """Like `(?<!not_preceded_by)` and `(?!not_followed_by)` in `re`, but of variable width."""

    def __init__(
        self, not_preceded_by: str | None, not_followed_by: str | None, ignore_case: bool
    ) -> None:
        self._before = _compile_pattern(
            "not_preceded_by", "(?s:.*){}", not_preceded_by, ignore_case
        )
        self._after = _compile_pattern("not_followed_by", "{}(?s:.*)", not_followed_by, ignore_case)
        self.nbytes = sum(pattern.nbytes for pattern in (self._before, self._after) if pattern)

    def __bool__(self) -> bool:
        return bool(self._before or self._after)

    def matches_context(self, text_before: str, text_after: str) -> bool:
        """Return whether a hit between these two texts is excluded."""
        return bool(
            (self._before and self._before.matches(text_before[-CONTEXT_LENGTH:]))
            or (self._after and self._after.matches(text_after[:CONTEXT_LENGTH]))
        )


def _compile_pattern(name: str, template: str, source: object, ignore_case: bool) -> Pattern | None:
    if source is None:
        return None
    if not isinstance(source, str):
        raise OptionError(f"'{name}' must be a pattern string, not {type(source).__name__}.")
    Pattern(source)  # validated alone first, so that it cannot close the enclosing group
    if source.startswith("(?i)"):  # a global flag is valid only at the start of a pattern
        source, ignore_case = source.removeprefix("(?i)"), True
    return Pattern(template.format(f"(?{'i' * ignore_case}:{source})"))
