"""The thresholds of the cascade, of orientation, and of the selection between line and page.

`python -m training.thresholds` fits them on generated lines and pages, and writes the values here.
Three measures describe a line's greedy text (see `LineEmissions`): its probability; its mean token
probability; and its score, whose unit is called `characters` in the names here.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class PipelineConfig:
    # The probability from which the first stage is accepted: anywhere, and in print.
    accept_probability: float = 0.9
    printed_accept_probability: float = 0.5
    # A line with so many letters is print, as is a page whose longest lines have this score.
    min_printed_characters: float = 20
    # The probability of the unknown glyph in any frame. Alone, p, A or @ may be ρ, ▲ or ①.
    max_unknown_probability: float = 0.003
    max_unknown_probability_isolated: float = 1e-05
    # What the primary model needs to overrule unknown glyphs with the first stage's characters.
    unknown_override_token_probability: float = 0.9
    # An alternative hypothesis counts from this fraction of the top hypothesis's probability.
    min_alternative_ratio: float = 0.02
    # Two models agree if this fraction of their characters match.
    min_agreement_ratio: float = 0.6

    # The full pass runs below this probability of the fast pass, or above this density of tokens,
    # at which a doubled letter may have lost its blank.
    fast_pass_reject_probability: float = 0.1
    max_tokens_per_frame: float = 0.75

    # A piece of a page is kept from these values. The second is for a symbol that stands alone.
    legible_token_probability: float = 0.8
    isolated_symbol_probability: float = 0.8

    # No other candidate is tried from these values. The first applies if a model that rejects
    # rotated text read the line too.
    upright_token_probability: float = 0.7
    certain_token_probability: float = 0.95
    # What a candidate must gain over the upright image. "pod" and "996" read both ways.
    rotation_bias_characters: float = 1.5
    region_bias_characters: float = 0.5


CONFIG = PipelineConfig()
