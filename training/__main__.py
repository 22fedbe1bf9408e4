"""Train the built-in model from a seed, and export it. Repeat the command to resume it."""

import argparse
import math
from pathlib import Path

import torch

from ctc_core.cores import count_usable_cores
from training.assets import load_assets
from training.dataset import ChunkDataset
from training.export import export_model
from training.train import BEST_WEIGHTS_FILE, Trainer, TrainingConfig
from training.validation import generate_validation_batches

DEFAULT_LINE_COUNT = 8_000_000
BATCH_SIZES = {"cpu": 64, "cuda": 320}
REPEAT_COUNTS = {"cpu": 1, "cuda": 2}
CORES_PER_WORKER = 8  # On a CPU, where a line's gradient costs far more than its rendering.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("directory", type=Path, help="for the checkpoints and the exported models")
    parser.add_argument(
        "--assets", type=Path, help="written by training.prepare; by default, made in the directory"
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--lines", type=int, default=DEFAULT_LINE_COUNT, help="lines to train on (%(default)s)"
    )
    length.add_argument("--minutes", type=float, help="time to train for, instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--batch-size", type=int, help=f"lines per step; by default {BATCH_SIZES}")
    parser.add_argument("--repeats", type=int, help=f"uses of a line; by default {REPEAT_COUNTS}")
    parser.add_argument("--cores", type=int, default=count_usable_cores(), help="by default, all")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    directory: Path = arguments.directory
    directory.mkdir(parents=True, exist_ok=True)
    assets_file = arguments.assets or directory / "assets.xz"
    if not (arguments.assets or assets_file.exists()):
        from training.prepare import prepare_assets  # Only this needs fontTools.

        prepare_assets(directory / "packages", assets_file)

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    is_cpu = device.type == "cpu"
    worker_count = arguments.cores // CORES_PER_WORKER if is_cpu else arguments.cores - 1
    torch.set_num_threads(arguments.cores - worker_count)
    config = TrainingConfig(
        arguments.seed,
        arguments.batch_size or BATCH_SIZES[device.type],
        arguments.repeats or REPEAT_COUNTS[device.type],
        line_count=math.inf if arguments.minutes else arguments.lines,
        minutes=arguments.minutes or math.inf,
    )
    trainer = Trainer(config, directory, device)
    dataset = ChunkDataset(load_assets(assets_file))
    validation_batches = generate_validation_batches(dataset)
    trainer.train(dataset, validation_batches, worker_count)

    torch.set_num_threads(arguments.cores)
    export_model(directory / BEST_WEIGHTS_FILE, validation_batches, directory)
    print(f"Exported {directory / 'int8'} and {directory / 'float'}")


if __name__ == "__main__":
    main()
