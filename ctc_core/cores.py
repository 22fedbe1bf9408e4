"""The number of CPU cores available to this process."""

import contextlib
import math
import os
import sys
from pathlib import Path

_CGROUP_ROOT, _CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _count_process_cpus() -> int | None:
    if sys.version_info >= (3, 13):
        return os.process_cpu_count()  # which also follows PYTHON_CPU_COUNT
    return len(os.sched_getaffinity(0))  # Python 3.12 is supported for GPU machines, on Linux


def count_usable_cores(cgroups: Path = _CGROUP_ROOT, membership: Path = _CGROUP_MEMBERSHIP) -> int:
    """Return the minimum of the CPU affinity count and all applicable cgroup CPU quotas.

    The quotas of the process's cgroups and their ancestors apply, rounded up. `cgroups` is the
    mount point of the cgroup file system, and `membership` lists the process's cgroups.
    """
    limits: list[float] = [_count_process_cpus() or 1]
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents):
            directory = cgroups / controllers / group.relative_to("/")
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            with contextlib.suppress(OSError, ValueError):  # no CPU controller, or "max"
                content = " ".join((directory / name).read_text() for name in files)
                quota, period = map(int, content.split())
                if quota > 0:
                    limits.append(quota / period)
    return math.ceil(min(limits))
