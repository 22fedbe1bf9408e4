"""`ScoreCache`: the log-probabilities and alignments of one reading, each computed once."""

from ctc_core.decoding.decoder_input import DecoderInput
from ctc_core.decoding.hypotheses import filter_outer_spaces, search_texts
from ctc_core.scoring.alignment import Alignment, align
from ctc_core.scoring.short_label import MAX_SHORT_LABEL_CELLS, score_short_label


class ScoreCache:
    __slots__ = ("_alignments", "_log_probs", "_unguided_ids", "decoder_input")

    def __init__(self, decoder_input: DecoderInput) -> None:
        self.decoder_input = decoder_input
        self._log_probs: dict[tuple[int, ...], float] = {}
        self._alignments: dict[tuple[int, ...], Alignment | None] = {}
        self._unguided_ids: list[int] | None = None

    def prefetch(self, token_ids: list[int]) -> None:
        """Cache the log-probability and the alignment together, if that is cheaper than apart."""
        decoder_input, key = self.decoder_input, tuple(token_ids)
        precomputed = decoder_input.precomputed
        if precomputed and token_ids is precomputed.hypothesis.token_ids:
            self._log_probs[key] = precomputed.log_prob
            self._alignments[key] = precomputed.alignment
        elif len(decoder_input.emissions) * len(token_ids) <= MAX_SHORT_LABEL_CELLS:
            log_prob, self._alignments[key] = score_short_label(decoder_input.emissions, token_ids)
            if decoder_input.has_unique_tokenization(token_ids):
                self._log_probs[key] = log_prob

    def get_log_prob(self, token_ids: list[int]) -> float:
        """Return the exact log-probability of the text of `token_ids`."""
        if (log_prob := self._log_probs.get(key := tuple(token_ids))) is None:
            log_prob = self._log_probs[key] = self.decoder_input.compute_log_prob(token_ids)
        return log_prob

    def get_alignment(self, token_ids: list[int]) -> Alignment | None:
        """Return the best alignment, or None if no path emits `token_ids`."""
        if (key := tuple(token_ids)) not in self._alignments:
            self._alignments[key] = align(self.decoder_input.emissions, token_ids)
        return self._alignments[key]

    def get_text_log_probs(self, sequences: list[list[int]]) -> list[float]:
        """Return the log-probability of each distinct text among `sequences`, in their order."""
        alphabet = self.decoder_input.alphabet
        if len(sequences) == 1:
            return [self.get_log_prob(sequences[0])]
        get_key = (lambda ids: alphabet.canonicalize(alphabet.decode(ids))) if alphabet else tuple
        return list({get_key(ids): self.get_log_prob(ids) for ids in sequences}.values())

    def get_unguided_ids(self, beam_width: int) -> list[int]:
        """Return the token ids of the best text without guides."""
        if self._unguided_ids is None:
            hypotheses = search_texts(self.decoder_input, beam_width, 1, None, None)
            self._unguided_ids = filter_outer_spaces(self.decoder_input, hypotheses)[0].token_ids
        return self._unguided_ids
