"""5,000 series over three hours in the real Prometheus: the answer, against plain requests.

    python -m benchmarks.live

It needs `prometheus` and `promtool` on PATH, and prints a Markdown table.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx
import numpy as np

from tests.support.servers import backfill, prometheus

PODS, SCRAPE, HOURS, WINDOW, REPEATS = 500, 15, 3, 1800, 3
END = 1_772_700_000
TIMES = np.arange(END - HOURS * 3600, END + 1, SCRAPE)
CULPRIT = 123
METRICS = {
    "container_cpu_usage_seconds_total": 0.2,
    "container_memory_working_set_bytes": 3e8,
    "container_network_receive_bytes_total": 4e4,
    "container_network_transmit_bytes_total": 4e4,
    "container_fs_writes_bytes_total": 1e4,
    "http_requests_total": 20,
    "http_latency_seconds": 0.05,
    "jvm_heap_used_bytes": 2e8,
    "db_connections": 12,
    "queue_depth": 30,
}


def simulated(pods: range) -> Iterator[tuple[str, dict[str, str], Iterator[tuple[int, float]]]]:
    """Noise around a level. One pod's CPU use is five times higher for the last 15 minutes."""
    random = np.random.default_rng(0)
    for name, level in METRICS.items():
        for pod in pods:
            values = level * random.normal(1, 0.03, len(TIMES))
            if pod == CULPRIT and "cpu" in name:
                values[TIMES > END - 900] *= 5
            values = values.cumsum() * SCRAPE if name.endswith("_total") else values
            labels = {"job": "pods", "namespace": "shop", "pod": f"app{pod}-579f59597d-wc2lz"}
            yield name, labels, zip(TIMES.tolist(), values.round(4).tolist(), strict=True)


def plain(url: str, step: int) -> None:
    """A range query for each metric, one after another, and its JSON decoded."""
    params = {"start": int(TIMES[0]), "end": END, "step": step}
    with httpx.Client(timeout=600) as client:
        replies = (
            client.get(f"{url}/api/v1/query_range", params=params | {"query": name}).json()
            for name in METRICS
        )
        assert sum(len(reply["data"]["result"]) for reply in replies) == PODS * len(METRICS)


def investigate(url: str) -> None:
    with tempfile.TemporaryDirectory() as run:
        command = [Path(sys.executable).with_name("rca"), "investigate", "--prometheus", url]
        command += ["--start", END - WINDOW, "--end", END, "--out", run, "--json"]
        command += ["--baseline", f"{HOURS * 3600 - WINDOW}s"]
        done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    assert [c["service"] for c in json.loads(done.stdout)["causes"]] == [f"app{CULPRIT}"]


def seconds(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        large, small = Path(scratch, "large"), Path(scratch, "small")
        backfill(large, simulated(range(PODS)))
        backfill(small, simulated(range(CULPRIT, CULPRIT + 1)))
        with prometheus(large) as url, prometheus(small) as tiny:
            works = {
                "answer": lambda: investigate(url),
                "start-up": lambda: investigate(tiny),
                "every sample": lambda: plain(url, SCRAPE),
                "same step": lambda: plain(url, 60),
            }
            rounds = [{name: seconds(work) for name, work in works.items()} for _ in range(REPEATS)]
    took = {name: statistics.median(times[name] for times in rounds) for name in works}
    work = took["answer"] - took["start-up"]
    print("| Median of three | Seconds | The answer less start-up, as a multiple |\n|---|---|---|")
    print(f"| `rca investigate`, 5,000 series | {took['answer']:.2f} | |")
    print(f"| Start-up: the same command, 10 series | {took['start-up']:.2f} | |")
    for name, title in (("every sample", "every sample (15 s)"), ("same step", "our step (60 s)")):
        print(f"| Plain requests, at {title} | {took[name]:.2f} | {work / took[name]:.2f} |")


if __name__ == "__main__":
    main()
