"""Score a model on generated lines that no training run sees."""

from itertools import chain
from typing import NamedTuple

import torch

from training.dataset import Batch, Batcher, ChunkDataset
from training.model import Model, compute_ctc_losses

BATCH_SIZE = 32
CHUNK_COUNT = 8


class ValidationScore(NamedTuple):
    line_accuracy: float
    """The fraction of lines whose greedy text has no error."""
    loss: float
    """In nats per character."""

    def is_better_than(self, other: "ValidationScore") -> bool:
        return (self.line_accuracy, -self.loss) > (other.line_accuracy, -other.loss)


def generate_validation_batches(
    dataset: ChunkDataset, chunk_count: int = CHUNK_COUNT
) -> list[Batch]:
    chunks = (dataset[f"validation/{index}"] for index in range(chunk_count))
    return Batcher(BATCH_SIZE).split_lines(chain.from_iterable(chunks))


@torch.no_grad()
def validate_model(model: Model, batches: list[Batch], device: torch.device) -> ValidationScore:
    network = torch.nn.Sequential(*model.build_inference_modules())
    correct_count, total_loss = 0, 0.0
    for batch in batches:
        logits = network(batch.get_images(device))
        losses = compute_ctc_losses(logits, batch.labels.to(device), batch.label_lengths)
        total_loss += float(losses.sum())
        for path, label in zip(logits.argmax(2).cpu(), batch.labels, strict=True):
            tokens = path.unique_consecutive()
            correct_count += tokens[tokens > 0].equal(label[label > 0])
    lengths = [length for batch in batches for length in batch.label_lengths]
    return ValidationScore(correct_count / len(lengths), total_loss / sum(lengths))
