"""The trained parameters with their loss, and the form in which they run at inference."""

import copy

import torch
from torch import Tensor, nn

from training.alphabet import RESOLVED_LETTERS, UNKNOWN_CLASS
from training.dataset import Batch
from training.language_model import LanguageModel, Rescorer
from training.network import Recognizer

HALF_WEIGHT_LOSS_NATS = 12  # A line with this loss has weight 0.5.
# Plain CTC emits an unknown word in one frame and blanks elsewhere, so a single missed frame drops
# the word with high confidence. This bonus, in nats per frame, makes the unknown class span the
# word.
UNKNOWN_BONUS = 1.0
# Subtracted from the unknown class's logit at inference, since training oversamples unknown glyphs.
UNKNOWN_PENALTY = 3.0
MAX_UNKNOWN_MARGIN = 3.0  # In logits. Limits the unknown class to 0.05 of a frame.
IMPOSSIBLE_LOGIT = -1e4


def compute_ctc_losses(logits: Tensor, labels: Tensor, label_lengths: list[int]) -> Tensor:
    """Return the loss of each line of `logits` [N, T, V] in nats, or 0 if it has no path."""
    return nn.functional.ctc_loss(
        logits.log_softmax(2).transpose(0, 1),
        labels,
        [logits.shape[1]] * len(logits),
        label_lengths,
        reduction="none",
        zero_infinity=True,
    )


def compute_boosted_losses(
    logits: Tensor, labels: Tensor, label_lengths: list[int]
) -> tuple[Tensor, Tensor]:
    """Return each line's loss with `UNKNOWN_BONUS`, and whether its label has a path."""
    is_unknown = torch.arange(logits.shape[2], device=logits.device) == UNKNOWN_CLASS
    boosted = logits + UNKNOWN_BONUS * is_unknown
    # PyTorch's gradient is right only for normalized frames, so the normalizer is a separate term.
    losses = compute_ctc_losses(boosted, labels, label_lengths)
    return losses - (boosted.logsumexp(2) - logits.logsumexp(2)).sum(1), losses > 0


class Model(nn.Module):
    """The recognizer and its language model. They share the batches, but not their losses."""

    def __init__(self) -> None:
        super().__init__()
        self.recognizer, self.language_model = Recognizer(), LanguageModel()

    def compute_loss(self, batch: Batch, device: torch.device) -> Tensor:
        """Return the sum of both models' losses over `batch`, in nats."""
        labels = batch.labels.to(device)
        # Most CPUs only emulate bfloat16, which is slower than float32.
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            logits = self.recognizer(batch.get_images(device)).float()
            language_loss = self.language_model.compute_loss(labels)
        losses, has_path = compute_boosted_losses(logits, labels, batch.label_lengths)
        # Down-weight high losses: augmentation makes some lines illegible, whose gradient is noise.
        weights = has_path / (1 + losses.detach().clamp(min=0) / HALF_WEIGHT_LOSS_NATS)
        return (losses * weights).sum() + language_loss

    def build_inference_modules(self) -> tuple[Recognizer, nn.Module]:
        """Return copies that map images to logits, and those to the final logits."""
        recognizer = copy.deepcopy(self.recognizer)
        recognizer.classes = recognizer.classes.convert_to_linear()
        recognizer.classes.bias.data[UNKNOWN_CLASS] -= UNKNOWN_PENALTY
        return recognizer, nn.Sequential(Rescorer(self.language_model), OutputLayer())


class OutputLayer(nn.Module):
    """Limits the unknown class's probability, and appends the columns of `RESOLVED_LETTERS`.

    An unknown glyph could be any character, so a text with `UNKNOWN` never has high confidence.
    """

    def forward(self, logits: Tensor) -> Tensor:
        floor = logits[..., UNKNOWN_CLASS : UNKNOWN_CLASS + 1] - MAX_UNKNOWN_MARGIN
        padding = 0, len(RESOLVED_LETTERS)
        return nn.functional.pad(torch.maximum(logits, floor), padding, value=IMPOSSIBLE_LOGIT)
