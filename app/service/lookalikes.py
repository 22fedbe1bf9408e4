"""The default of `lookalikes` for a model's matrix: on wherever a client's text is matched."""

from typing import Any

import ctc_core as ctc

from .options import Options

_LOOKALIKE_OPTIONS = ctc.Options(lookalikes=True)
# These may be too large to scan, or to compile for a second alphabet.
_LARGE_GUIDE_OPTIONS = ("lexicon", "dictionary", "lm")


def get_lookalike_alphabet(alphabet: ctc.Alphabet) -> ctc.MergedAlphabet:
    """Return the alphabet for which word lists and language models are compiled by default."""
    merged = ctc.get_merged_alphabet(alphabet, _LOOKALIKE_OPTIONS)
    assert isinstance(merged, ctc.MergedAlphabet)
    return merged


def needs_lookalikes(options: Options, emissions: ctc.Emissions, alphabet: ctc.Alphabet) -> bool:
    """Check whether `lookalikes` is unset, and should be on for these unmerged `emissions`.

    A short text needs it only if it or the print has a typographic form or a homoglyph. Otherwise
    the matrix is not copied, and all scores stay those of the matrix that `/v1/logits` returns.
    """
    if options.lookalikes is not None:
        return False
    if options.filter_non_default(_LARGE_GUIDE_OPTIONS):
        return True
    texts = [t for t in (options.pattern, options.allow, options.label) if isinstance(t, str)]
    texts += [*(options.candidates or ()), *(options.hotwords or ())]
    if not texts:
        return False
    texts.append(alphabet.decode(ctc.greedy(emissions).token_ids))
    return not get_lookalike_alphabet(alphabet).secondary_forms.isdisjoint("".join(texts))


def apply_field_lookalike_default(options: Options) -> Options:
    """Enable `lookalikes` in each entry of `find` that does not set it."""
    if not options.find:
        return options
    entries: dict[str, Any] = {}
    for name, entry in options.find.items():
        entries[name] = {"pattern": entry} if isinstance(entry, str) else dict(entry)
        if entries[name].get("lookalikes") is None:
            entries[name]["lookalikes"] = True
    return options.with_values({"find": entries})
