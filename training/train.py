"""The training loop, with its schedule, checkpoints and model selection."""

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn
from torch.utils.data import DataLoader

from training.dataset import LINES_PER_CHUNK, Batch, Batcher, ChunkDataset, Line
from training.files import write_atomically
from training.model import Model
from training.optimizer import create_optimizers, step_optimizers
from training.validation import ValidationScore, validate_model

CHECKPOINT_FILE, BEST_WEIGHTS_FILE = "checkpoint.pt", "best.pt"
PEAK_LEARNING_RATE = 1.2e-3
WARMUP_STEPS = 200
DECAY_FRACTION = 0.75  # The learning rate falls linearly to 0 over this final fraction of the run.
CHARACTERS_PER_LINE = 10  # A fixed divisor gives every character the same weight.
MAX_GRADIENT_NORM = 2.0
REPEAT_INTERVAL_CHUNKS = 200
VALIDATION_COUNT = 10
CHECKPOINT_INTERVAL_SECONDS = 60


class TrainingConfig(NamedTuple):
    """What determines the weights. The run ends after `line_count` lines or `minutes` minutes."""

    seed: int
    batch_size: int
    repeat_count: int = 1
    """How often each line is used. Above 1, a GPU need not wait for rendering."""
    line_count: float = math.inf
    minutes: float = math.inf


@dataclass
class TrainingState:
    """With the parameters and the optimizers, this is all that a resumed run needs."""

    config: TrainingConfig
    batcher: Batcher
    chunk_count: int = 0
    step_count: int = 0
    elapsed_seconds: float = 0.0
    scores: list[ValidationScore] = field(default_factory=list)

    @property
    def progress(self) -> float:
        """The completed fraction of the run, in [0, 1]."""
        line_fraction = self.chunk_count * LINES_PER_CHUNK / self.config.line_count
        return min(max(line_fraction, self.elapsed_seconds / 60 / self.config.minutes), 1.0)

    @property
    def learning_rate(self) -> float:
        factor = min(self.step_count / WARMUP_STEPS, 1, (1 - self.progress) / DECAY_FRACTION)
        return PEAK_LEARNING_RATE * factor


class Trainer:
    """Trains in `directory`, from its checkpoint if it has one."""

    def __init__(self, config: TrainingConfig, directory: Path, device: torch.device) -> None:
        self.directory, self.device = directory, device
        torch.manual_seed(config.seed)
        self.model = Model().to(device, memory_format=torch.channels_last)
        self.optimizers = create_optimizers(self.model)
        self.state = TrainingState(config, Batcher(config.batch_size))
        if (directory / CHECKPOINT_FILE).exists():
            self._load_checkpoint()

    def train(
        self, dataset: ChunkDataset, validation_batches: list[Batch], worker_count: int = 0
    ) -> None:
        """Train to the end, and write the weights with the best score to `BEST_WEIGHTS_FILE`."""
        state, chunks = self.state, self._iter_chunks(dataset, worker_count)
        last_checkpoint_time = time.monotonic()
        start_time = last_checkpoint_time - state.elapsed_seconds
        while state.progress < 1:
            for batch in state.batcher.add_lines(next(chunks)):
                self._train_step(batch)
            state.chunk_count += 1
            state.elapsed_seconds = time.monotonic() - start_time
            needs_validation = state.progress >= min((len(state.scores) + 1) / VALIDATION_COUNT, 1)
            if needs_validation:
                self._validate(validation_batches)
            is_due = time.monotonic() - last_checkpoint_time > CHECKPOINT_INTERVAL_SECONDS
            if needs_validation or is_due:
                self._save_checkpoint()
                last_checkpoint_time = time.monotonic()

    def _iter_chunks(self, dataset: ChunkDataset, worker_count: int) -> Iterator[list[Line]]:
        """Yield the lines of each remaining chunk, with those of the chunks that it repeats."""
        config, next_index = self.state.config, self.state.chunk_count
        history_length = (config.repeat_count - 1) * REPEAT_INTERVAL_CHUNKS
        first_index = max(next_index - history_length, 0)
        seeds = (f"{config.seed}/{index}" for index in count(first_index))
        # Forked workers share the glyphs, and a deep queue lets them run during a validation.
        options = {"multiprocessing_context": "fork", "prefetch_factor": 8} if worker_count else {}
        chunks = DataLoader(
            dataset, None, sampler=seeds, num_workers=worker_count, collate_fn=list, **options
        )
        history = deque[list[Line]](maxlen=history_length + 1)
        for index, chunk in enumerate(chunks, first_index):
            history.appendleft(chunk)
            if index >= next_index:
                yield [*chain.from_iterable(islice(history, 0, None, REPEAT_INTERVAL_CHUNKS))]

    def _train_step(self, batch: Batch) -> None:
        state = self.state
        state.step_count += 1
        torch.manual_seed(state.config.seed + state.step_count)  # The same after a resume.
        self.model.zero_grad()
        loss = self.model.compute_loss(batch, self.device)
        (loss / (CHARACTERS_PER_LINE * state.config.batch_size)).backward()
        nn.utils.clip_grad_norm_(self.model.recognizer.parameters(), MAX_GRADIENT_NORM)
        step_optimizers(self.optimizers, state.learning_rate)

    def _validate(self, batches: list[Batch]) -> None:
        state, score = self.state, validate_model(self.model, batches, self.device)
        if all(map(score.is_better_than, state.scores)):
            with write_atomically(self.directory / BEST_WEIGHTS_FILE) as file:
                torch.save(self.model.state_dict(), file)
        state.scores.append(score)
        print(
            f"{state.progress:4.0%}: {state.elapsed_seconds:,.0f} s, {state.step_count:,} steps, "
            f"{state.chunk_count * LINES_PER_CHUNK:,} lines; validation: "
            f"{score.line_accuracy:.1%} of lines, {score.loss:.4f} nats per character",
            flush=True,
        )

    def _save_checkpoint(self) -> None:
        parts = [part.state_dict() for part in (self.model, *self.optimizers)]
        with write_atomically(self.directory / CHECKPOINT_FILE) as file:
            torch.save((self.state, parts), file)

    def _load_checkpoint(self) -> None:
        file = self.directory / CHECKPOINT_FILE
        state, parts = torch.load(file, map_location="cpu", weights_only=False)
        if state.config != self.state.config:
            raise SystemExit(
                f"{file} is from {state.config}, not {self.state.config}; "
                "repeat its arguments, or use another directory."
            )
        self.state = state
        for part, part_state in zip((self.model, *self.optimizers), parts, strict=True):
            part.load_state_dict(part_state)
        print(f"Resuming at {state.progress:.0%}, after {state.step_count:,} steps", flush=True)
