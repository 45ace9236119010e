"""How many threads to use. It is asked when work runs, since the answer changes with the machine and the moment."""

import contextlib
import functools
import math
import os
from pathlib import Path
from typing import ClassVar

import threadpoolctl


def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that Linux's control groups allow this process, as in a container."""
    quotas, mount = [math.inf], root / "sys/fs/cgroup"
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # version 1, or 2
            own = Path(group.lstrip("/"))
            for folder in own, *own.parents:  # a group is also bound by those above it
                with contextlib.suppress(OSError):
                    text = " ".join((mount / controllers / folder / name).read_text() for name in files)
                    quota, period = text.split()
                    if quota.isdecimal():
                        quotas.append(int(quota) / int(period))
    return min(quotas)


_own_quota = functools.cache(cpu_quota)


def _available_cores() -> int:
    """Process pools such as joblib's share the cores out by OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdecimal() and int(share):
        cores = min(cores, int(share))
    return math.ceil(min(cores, _own_quota()))


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets `threadpool_limits` cap our threads as it caps scikit-learn's, which are OpenMP's.

    threadpoolctl finds a pool by a loaded library, so this names the one that holds our compiler.
    """

    user_api, internal_api, filename_prefixes = "openmp", "nearkin", ("libllvmlite", "llvmlite")
    limit: ClassVar[int | None] = None

    def get_num_threads(self) -> int:
        return usable_cores()

    def set_num_threads(self, num_threads: int) -> None:
        _Controller.limit = num_threads if 0 < num_threads < _available_cores() else None

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def usable_cores() -> int:
    """The cores that this process may use now."""
    cores = _available_cores()
    return min(cores, _Controller.limit or cores)
