"""Compare the request rates that `ctcd load` and wrk measure for the same requests.

The server runs on one core and the client on another. If the server is the bottleneck, the two
rates should agree. If `ctcd load` is the bottleneck, it should report that.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from app.cli.load_testing.workload import generate_matrices
from app.sources import npy
from benchmarks.harness import measure_wrk_rate, pin_to_core
from benchmarks.timing import print_table
from tests.servers import CTCD_COMMAND, REPOSITORY_ROOT, start_server

_CONNECTION_COUNT = 16


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.load_against_wrk", description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="the duration of each run")
    parser.add_argument("--rounds", type=int, default=3, help="the runs per client and input")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        peaked_path, noise_path = Path(directory, "peaked.npy"), Path(directory, "noise.npy")
        peaked_path.write_bytes(npy.serialize_array(np.log(generate_matrices(1)[0])))
        noise_path.write_bytes(npy.serialize_array(np.log(generate_matrices(1, peakiness=0)[0])))
        cases = [
            ("peaked, 100 x 80", peaked_path, {"decoder": "greedy"}),
            ("peaked, 100 x 80", peaked_path, {"decoder": "prefix_beam", "beam_width": "16"}),
            ("noise, 100 x 80", noise_path, {"decoder": "prefix_beam", "beam_width": "100"}),
            ("docs/sample.png", REPOSITORY_ROOT / "docs" / "sample.png", {"decoder": "greedy"}),
        ]
        with pin_to_core(0):
            port = stack.enter_context(start_server("--model", "builtin")).port
        stack.enter_context(pin_to_core(1))
        print_table(
            f"Requests per second on {_CONNECTION_COUNT} connections",
            ["Input", "Decoder", "ctcd load", "wrk", "Ratio", "CPU usage of ctcd load"],
            (
                [name, *_compare_rates(port, path, options, arguments.seconds, arguments.rounds)]
                for name, path, options in cases
            ),
        )


def _compare_rates(
    port: int, input_path: Path, options: dict[str, str], seconds: int, rounds: int
) -> list[str]:
    """Run each client `rounds` times for `seconds`, and return the cells of a table row."""
    base_url = f"http://127.0.0.1:{port}"
    route = "decode" if input_path.suffix == ".npy" else "recognize"
    url, body = f"{base_url}/v1/{route}?{urlencode(options)}", input_path.read_bytes()
    flags = options | {"concurrency": str(_CONNECTION_COUNT), "duration": str(seconds)}
    command = [*CTCD_COMMAND, "load", base_url, str(input_path), "--json"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    runs, wrk_rates = [], []
    for _ in range(rounds):  # the clients alternate, so that drift affects them equally
        runs += json.loads(subprocess.check_output(command, cwd=REPOSITORY_ROOT))["runs"]
        wrk_rates.append(
            measure_wrk_rate(url, body, "application/octet-stream", _CONNECTION_COUNT, seconds)
        )
    ctcd_rate = statistics.median(run["requests_per_second"] for run in runs)
    wrk_rate = statistics.median(wrk_rates)
    cpu_usage = f"{max(run['client_cpu'] for run in runs):.0%}"
    if any(run["client_bound"] for run in runs):
        cpu_usage += ", the bottleneck"
    ratio = ctcd_rate / wrk_rate
    return [runs[0]["name"], f"{ctcd_rate:,.0f}", f"{wrk_rate:,.0f}", f"{ratio:.2f}", cpu_usage]


if __name__ == "__main__":
    main()
