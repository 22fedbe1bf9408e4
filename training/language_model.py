"""A character language model that rescores the recognizer's low-confidence frames.

Given the characters on both sides of a position, it predicts the character there, or none. It is
case-insensitive and maps all digits to one symbol, so it prefers no digit to another.
"""

import copy
import math

import torch
from torch import Tensor, nn

from training.alphabet import ALPHABET

CONTEXT_LENGTH = 5  # Characters on each side.
EMBEDDING_SIZE = 24
HIDDEN_SIZE = 768
BOTTLENECK_SIZE = 64
CHARACTERS_PER_GAP = 3  # In the loss. A gap is a position between characters, with symbol 0.
CONTEXT_ERROR_RATE = 0.015  # Simulates recognition errors in the context.
FUSION_WEIGHT = 0.35
# The log-odds of two classes change by at most this times the fusion weight.
MAX_LOGIT_RANGE = 10.0
_IGNORED_TARGET = -100

_FOLDED_CHARACTERS = ["", *("0" if c in "123456789" else c.lower() for c in ALPHABET)]
_SYMBOLS = list(dict.fromkeys(_FOLDED_CHARACTERS))  # Symbol 0 means no character.


class LanguageModel(nn.Module):
    """Maps a context [..., 2 * CONTEXT_LENGTH] of symbols to the logits of the center symbol."""

    symbol_by_class: Tensor

    def __init__(self) -> None:
        super().__init__()
        symbols = [_SYMBOLS.index(folded) for folded in _FOLDED_CHARACTERS]
        self.register_buffer("symbol_by_class", torch.tensor(symbols), persistent=False)
        self.embedding = nn.Embedding(len(_SYMBOLS), EMBEDDING_SIZE)
        self.hidden = nn.Linear(2 * CONTEXT_LENGTH * EMBEDDING_SIZE, HIDDEN_SIZE)
        self.classifier = nn.Sequential(
            nn.Linear(HIDDEN_SIZE, BOTTLENECK_SIZE), nn.Linear(BOTTLENECK_SIZE, len(_SYMBOLS))
        )

    def forward(self, context: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.hidden(self.embedding(context).flatten(-2)).relu())
        return logits

    def compute_loss(self, labels: Tensor) -> Tensor:
        """Return the cross-entropy summed over `labels` [N, L], which are padded with 0."""
        text = nn.functional.pad(self.symbol_by_class[labels], (CONTEXT_LENGTH, CONTEXT_LENGTH + 1))
        windows = text.unfold(1, 2 * CONTEXT_LENGTH + 1, 1)
        before, centers, after = windows.split((CONTEXT_LENGTH, 1, CONTEXT_LENGTH), dim=2)
        gaps = windows[: max(1, len(labels) // CHARACTERS_PER_GAP), :, :-1]
        is_gap = gaps[:, :, CONTEXT_LENGTH - 1 : CONTEXT_LENGTH + 1].any(dim=2)
        context = torch.cat((torch.cat((before, after), dim=2), gaps))
        is_corrupted = torch.rand(context.shape, device=labels.device) < CONTEXT_ERROR_RATE
        context = torch.where(is_corrupted & (context > 0), context.roll(1, 0), context)
        targets = torch.cat(
            (
                torch.where(centers[:, :, 0] > 0, centers[:, :, 0], _IGNORED_TARGET),
                torch.where(is_gap, 0, _IGNORED_TARGET),
            )
        )
        return nn.functional.cross_entropy(
            self(context).flatten(0, 1),
            targets.flatten(),
            ignore_index=_IGNORED_TARGET,
            reduction="sum",
        )


class Rescorer(nn.Module):
    """Adds weighted language model logits to logits [N, T, V]. The context is the greedy text."""

    def __init__(self, language_model: LanguageModel) -> None:
        super().__init__()
        self.language_model = copy.deepcopy(language_model)
        self.max_adjustment = FUSION_WEIGHT * MAX_LOGIT_RANGE
        output_layer = self.language_model.classifier[-1]
        # The ten digits share the probability of one symbol.
        output_layer.bias.data[_SYMBOLS.index("0")] -= math.log(10)
        for parameter in output_layer.parameters():  # Expands to one row per class.
            parameter.data = FUSION_WEIGHT * parameter.data[language_model.symbol_by_class]

    def forward(self, logits: Tensor) -> Tensor:
        path = logits.argmax(2)
        symbols = self.language_model.symbol_by_class[path]
        lm_logits = self.language_model(_gather_context(path, symbols))
        lm_logits = torch.maximum(lm_logits, lm_logits.amax(2, keepdim=True) - self.max_adjustment)
        # The blank never gains on the frame's greedy character, so rescoring deletes no unusual
        # character.
        blank = torch.minimum(lm_logits[:, :, :1], lm_logits.gather(2, path[:, :, None]))
        return logits + torch.cat((blank, lm_logits[:, :, 1:]), 2)


def _gather_context(path: Tensor, symbols: Tensor) -> Tensor:
    """Return the `symbols` [N, T, 2 * CONTEXT_LENGTH] around each frame of `path` [N, T].

    The context excludes the frame's own character.
    """
    is_character = path > 0
    is_start = is_character & (path != nn.functional.pad(path, (1, 0))[:, :-1])
    character_counts = is_start.long().cumsum(1)
    # The first character is written to index CONTEXT_LENGTH + 1. Frames that start no character
    # write to index 0, which is never read.
    text = nn.functional.pad(torch.zeros_like(path), (0, 2 * CONTEXT_LENGTH + 1))
    text = text.scatter(1, (character_counts + CONTEXT_LENGTH) * is_start, symbols)
    offsets = torch.arange(1, 2 * CONTEXT_LENGTH + 1, device=path.device)
    indices = (
        character_counts[:, :, None]
        + offsets
        - is_character[:, :, None].long() * (offsets <= CONTEXT_LENGTH)
    )
    return text.gather(1, indices.flatten(1)).view_as(indices)
