"""Real kernels for the sandbox's tests."""

import sys
import time
from contextlib import suppress

import psutil
import pytest

from rca_agents.sandbox.isolation import obstacle
from rca_agents.sandbox.kernel import Kernel
from rca_agents.sandbox.watcher import MemoryBudget

MIB = 2**20
ISOLATED = ("bubblewrap", "landlock")
# Each restart costs a kernel's start, so the quick run takes these tests under one isolation.
EVERY = (
    "bubblewrap",
    *(pytest.param(each, marks=pytest.mark.full) for each in ("landlock", "none")),
)


def working(isolation):
    if problem := obstacle(isolation):
        pytest.skip(f"no {isolation}: {problem}")
    return isolation


def kernel_for(isolation, telemetry=None, preamble="loaded = 1", memory=1024 * MIB, timeout=60):
    budget = memory if isinstance(memory, MemoryBudget) else MemoryBudget(memory)
    return Kernel(telemetry or {}, preamble, budget, timeout, working(isolation))


def value(kernel, code):
    result = kernel.run(code)
    assert result.status == "ok", result
    return result.output.strip()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def keepers(host=None):
    """Each keeper under a process, with the folder that it keeps."""
    found = {}
    for child in psutil.Process(host).children():
        with suppress(psutil.Error):
            words = child.cmdline()
            if len(words) > 5 and words[0] == sys.executable and words[3].endswith("keeper.py"):
                found[child] = words[5]
    return found


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living
