"""`Stream`: prefix beam search over frames that arrive in chunks."""

from collections import deque
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctc_core._kernels.frames import Records
from ctc_core.decoding.decoder_input import (
    AlphabetLike,
    DecoderInput,
    get_merged_alphabet,
    merge_emissions,
    resolve_alphabet,
)
from ctc_core.decoding.hypotheses import merge_by_text, search_texts
from ctc_core.emissions import Emissions, as_array, as_matrix
from ctc_core.errors import AlphabetError, MatrixError, OptionError
from ctc_core.guides.guide import Guide
from ctc_core.options import DEFAULT_BEAM_WIDTH, Options
from ctc_core.results import Hypothesis
from ctc_core.search import trie
from ctc_core.search.beam import Beam, create_beam
from ctc_core.search.candidate_pool import compute_beam_threshold
from ctc_core.search.prefix_beam import (
    advance_beam,
    compute_beam_capacity,
    compute_token_floors,
    get_default_prune,
    plan_searches,
    select_best_hypotheses,
)
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.byte_pieces import encode_token
from ctc_core.text.word_boundaries import normalize_label
from ctc_core.types import Kind

_UNBOUNDED_FRAMES = 1 << 20  # more than any match needs
_MAX_BUFFERED_FRAMES, _MAX_BUFFERED_VALUES = 2000, 1 << 22
_DEFAULT_OPTIONS = Options()


class _Chunk(NamedTuple):
    emissions: Emissions
    previous_beams: list[Beam]


class Stream:
    """Decodes frames as they arrive. The options are those of `prefix_beam_search`.

    As in `decode`, the tokens may omit the blank if `blank` is set.

    A guided search treats its last frames differently: guides complete their words, and prefixes
    with too few remaining frames for a match are dropped. So the stream buffers its latest frames,
    and `finish` searches them again as the end of the input. Hard guides and word pieces also
    rescore over the whole matrix; for them it buffers 2,000 frames, or 2^22 values if that is less.
    """

    def __init__(
        self,
        alphabet: AlphabetLike,
        *,
        kind: Kind | Literal["auto"] = "auto",
        blank: int | None = None,
        space: str | None = None,
        beam_width: int = DEFAULT_BEAM_WIDTH,
        n_best: int = 1,
        prune: float | None = None,
        guide: Guide | None = None,
    ) -> None:
        if not isinstance(alphabet, Alphabet):
            alphabet = Alphabet(alphabet, blank=blank, space=space)
        elif (blank, space) != (None, None):
            alphabet = resolve_alphabet(alphabet, len(alphabet), Options(blank=blank, space=space))
        self._input_alphabet, self._kind = alphabet, kind
        self._beam_width, self._n_best, self._prune = beam_width, n_best, prune
        self._start_search(alphabet, guide)

    def _start_search(self, alphabet: Alphabet, guide: Guide | None) -> None:
        self._alphabet = merged = get_merged_alphabet(alphabet, _DEFAULT_OPTIONS)
        self._guide, beam_width, n_best = guide, self._beam_width, self._n_best
        prune = get_default_prune(n_best, guide) if self._prune is None else self._prune
        automata = guide.automata if guide else None
        self._searches = plan_searches(automata, compute_beam_threshold(beam_width, n_best, prune))
        capacity = compute_beam_capacity(int(beam_width), n_best, merged.delimiter)
        self._beams = [create_beam(capacity, 0, bool(automata)) for _ in self._searches]
        is_hard = bool(guide and guide.is_hard)
        self._token_prune = guide.token_prune if guide and guide.is_soft and not is_hard else 0.0
        self._sequence_count = n_best if merged.is_unambiguous else beam_width
        if is_hard or not merged.is_unambiguous:
            self._frames_to_buffer = min(_MAX_BUFFERED_FRAMES, _MAX_BUFFERED_VALUES // len(merged))
        else:
            self._frames_to_buffer = int(automata is not None)
        self._chunks, self._buffered_frame_count, self._frame_count = deque[_Chunk](), 0, 0
        self._transcript = _Transcript(merged)
        self._best, self._is_finished = Hypothesis("", [], 0.0), False

    def feed(self, frames: ArrayLike) -> Hypothesis:
        """Advance the search by [T, V] `frames`, and return the best prefix so far.

        The first chunk resolves `kind="auto"` and the number of classes. A rejected chunk leaves
        the stream unchanged.
        """
        if self._is_finished:
            raise OptionError("feed() was called on a finished stream; create a new Stream.")
        matrix = as_array(frames)
        if matrix.ndim > 1 and not matrix.shape[-2]:
            return self._best
        if not self._frame_count:
            self._fit_class_count(as_matrix(matrix).shape[1])
        # A buffered chunk is copied, since the caller may reuse its array.
        emissions = self._build_emissions(matrix.copy() if self._frames_to_buffer else matrix)
        count = len(emissions)
        self._beams = beams = [
            beam if trie.has_capacity(beam, count) else trie.compact_beam(beam, count)
            for beam in self._beams
        ]
        self._kind, self._frame_count = emissions.kind, self._frame_count + count
        if self._frames_to_buffer:
            self._buffer_chunk(_Chunk(emissions, [trie.snapshot_beam(beam) for beam in beams]))
        self._advance_beams(beams, emissions, _UNBOUNDED_FRAMES)
        self._best = self._transcript.update_best_prefix(beams[0])
        return self._best

    def finish(self) -> list[Hypothesis]:
        """End the stream, and return its `n_best` texts. Under a hard guide, all are matches."""
        alphabet, beams, self._is_finished = self._alphabet, self._beams, True
        if self._chunks:
            matrix = np.concatenate([chunk.emissions.matrix for chunk in self._chunks])
            first_emissions, beams = self._chunks[0]
            emissions = first_emissions.with_matrix(matrix)
        else:  # a blank with probability 1 changes no score
            blank_frame = np.eye(1, len(alphabet), alphabet.blank)
            emissions = Emissions(blank_frame, kind="probs", blank=alphabet.blank)
        emissions = emissions.with_delimiter(alphabet.delimiter)
        if self._frame_count <= self._frames_to_buffer:
            decoder_input = DecoderInput(emissions, emissions, alphabet)
            hypotheses = search_texts(
                decoder_input, self._beam_width, self._n_best, self._prune, self._guide
            )
        else:
            beams = [trie.compact_beam(beam, len(emissions)) for beam in beams]
            sequences = self._advance_beams(beams, emissions, 0)
            sequences = select_best_hypotheses(sequences, self._sequence_count)
            hypotheses = merge_by_text(alphabet, sequences)[: self._n_best]
        for hypothesis in hypotheses:
            hypothesis.text = alphabet.decode(hypothesis.token_ids)
        return hypotheses

    def _fit_class_count(self, class_count: int) -> None:
        """Restart the search if the first chunk has a blank column that the tokens omit."""
        if class_count == len(self._alphabet):
            return
        try:
            alphabet = self._input_alphabet.fit_class_count(class_count)
        except AlphabetError as error:
            raise MatrixError(str(error)) from None
        guide = self._guide
        if guide and len(guide.alphabet) != class_count:
            guide = guide.rebuild(alphabet)
        self._start_search(alphabet, guide)

    def _buffer_chunk(self, chunk: _Chunk) -> None:
        """Append `chunk`, and drop the oldest ones while `_frames_to_buffer` frames remain."""
        self._chunks.append(chunk)
        self._buffered_frame_count += len(chunk.emissions)
        while self._buffered_frame_count - len(self._chunks[0].emissions) >= self._frames_to_buffer:
            self._buffered_frame_count -= len(self._chunks.popleft().emissions)

    def _build_emissions(self, matrix: ArrayLike) -> Emissions:
        alphabet = self._alphabet
        emissions = Emissions(matrix, kind=self._kind, blank=alphabet.blank)
        if emissions.class_count != len(alphabet):
            raise MatrixError(
                f"'frames' has {emissions.class_count} classes, but the alphabet has "
                f"{len(alphabet)} tokens."
            )
        if self._guide:
            self._guide.check_compatibility(emissions)
        return merge_emissions(emissions, alphabet)

    def _advance_beams(
        self, beams: list[Beam], emissions: Emissions, frames_after: int
    ) -> list[Hypothesis]:
        hypotheses, token_floors = [], compute_token_floors(emissions, self._token_prune)
        for beam, (automata, threshold) in zip(beams, self._searches, strict=True):
            hypotheses += advance_beam(
                beam,
                emissions,
                automata,
                self._sequence_count,
                threshold,
                frames_after=frames_after,
                token_floors=token_floors,
            )
        return hypotheses


class _Transcript:
    """The text of the best prefix. An update decodes only the tokens that have changed."""

    def __init__(self, alphabet: Alphabet) -> None:
        self._alphabet, self._utf8 = alphabet, bytearray()
        self._token_offsets = [0]  # token i is `_utf8[offsets[i] : offsets[i + 1]]`
        self._nodes: Records | None = None
        self._node = 0

    def update_best_prefix(self, beam: Beam) -> Hypothesis:
        """Set the text to that of the best prefix in `beam`, and return that prefix."""
        alphabet, utf8, offsets = self._alphabet, self._utf8, self._token_offsets
        node, score, guide_score = trie.find_best_entry(beam.entries, beam.counts)
        previous_node = self._node if beam.nodes is self._nodes else 0  # compaction renumbers
        self._nodes, self._node = beam.nodes, node
        common_length, new_tokens = trie.diff_prefixes(beam.nodes, node, previous_node)
        del utf8[offsets[common_length] :], offsets[common_length + 1 :]
        for token in new_tokens.tolist():
            utf8 += encode_token(alphabet.tokens[token])
            offsets.append(len(utf8))
        text = alphabet.join_texts([utf8.decode(errors="replace")])
        return _LazyHypothesis(text, score, guide_score, beam.nodes, node, alphabet)


class _LazyHypothesis(Hypothesis):
    """Lists `token_ids` on first access. After an hour of input, that dominates a chunk's time."""

    def __init__(
        self,
        text: str,
        score: float,
        guide_score: float,
        nodes: Records,
        node: int,
        alphabet: Alphabet,
    ) -> None:
        self.text, self.score, self.guide_score = text, score, guide_score
        self._nodes, self._node, self._alphabet = nodes, node, alphabet

    @cached_property
    def token_ids(self) -> list[int]:  # type: ignore[override]
        label = trie.diff_prefixes(self._nodes, self._node, 0)[1].tolist()
        return normalize_label(label, self._alphabet.blank, self._alphabet.delimiter)
