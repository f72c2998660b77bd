"""Time to a first result: each isolation against a stock Jupyter kernel with no sandbox."""

import statistics
import tempfile
import time

from jupyter_client import KernelManager

from rca_agents.sandbox.isolation import STRONGEST_FIRST, obstacle
from rca_agents.sandbox.kernel import Kernel
from rca_agents.sandbox.watcher import MemoryBudget
from rca_agents.schema.vocabulary import Isolation

ROUNDS = 5


def stock() -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
        manager.start_kernel()
        client = manager.client()
        client.start_channels()
        client.wait_for_ready(60)
        client.execute_interactive("pass")
        seconds = time.perf_counter() - began
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    return seconds


def ours(isolation: Isolation) -> float:
    began = time.perf_counter()
    with Kernel({}, "", MemoryBudget(2**30), 60, isolation) as kernel:
        assert kernel.run("pass").status == "ok"
        return time.perf_counter() - began


if __name__ == "__main__":
    isolations = [each for each in STRONGEST_FIRST if obstacle(each) is None]
    rounds = [[stock(), *map(ours, isolations)] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, seconds in zip(("stock", *isolations), medians, strict=True):
        print(f"{name:<11}{seconds:.2f} s  {seconds / medians[0]:.2f} of stock")
