"""Run the load tests of docs/operations.md. They require Linux."""

import argparse
import signal
import sys

from benchmarks.operations import (
    burst,
    growth,
    large_images,
    limits,
    memory,
    overload,
    replicas,
    steady,
)

_TESTS = {
    "overload": overload.run_test,
    "replicas": replicas.run_test,
    "memory": memory.run_test,
    "growth": growth.run_test,
    "limits": limits.run_test,
    "burst": burst.run_test,
    "steady": steady.run_test,
    "mixed": steady.run_mixed_test,
    "pixels": large_images.run_peak_memory_test,
    "idle": large_images.run_idle_memory_test,
}
_TEST_TIMEOUT_SECONDS = 600


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.operations", description=__doc__)
    parser.add_argument("tests", nargs="*", choices=_TESTS, metavar="TEST", help="%(choices)s")
    parser.add_argument("--quick", action="store_true", help="run at small scale, as a smoke test")
    arguments = parser.parse_args()

    # `SystemExit` unwinds the stack, which stops the servers.
    timeout_message = f"The test exceeded its timeout of {_TEST_TIMEOUT_SECONDS} s."
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(timeout_message))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated by SIGTERM."))
    failure_count = 0
    for name in arguments.tests or _TESTS:
        signal.alarm(_TEST_TIMEOUT_SECONDS)
        checks = _TESTS[name](quick=arguments.quick)
        print()
        for description, has_passed in checks.items():
            print(f"- {'ok' if has_passed else 'FAILED'}: {description}", flush=True)
            failure_count += not has_passed
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
