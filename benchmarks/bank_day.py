"""Generates a day of telemetry in the layout of OpenRCA's Bank, with two faults in it.

At scale 1 it has 10M spans, 2M log lines and 1.4M metric points.

    python benchmarks/bank_day.py FOLDER [--scale 0.1]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

DAY = datetime(2021, 3, 4, tzinfo=timezone(timedelta(hours=8)))
SPANS, LOG_LINES, METRIC_POINTS = 10_000_000, 2_000_000, 1_400_000
_SLICE = 600  # seconds generated at once
_Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Fault:
    """A busy CPU, which slows the host's own work."""

    host: str
    start: datetime
    length: timedelta = timedelta(minutes=10)

    @property
    def window(self) -> tuple[datetime, datetime]:
        start = self.start.replace(minute=self.start.minute // 30 * 30)
        return start, start + timedelta(minutes=30)


FAULTS = (
    Fault("Tomcat02", DAY.replace(hour=14, minute=42)),
    Fault("MG01", DAY.replace(hour=19, minute=11)),
)

_TIERS = {
    "IG": ["IG01", "IG02"],
    "Tomcat": ["Tomcat01", "Tomcat02", "Tomcat03", "Tomcat04"],
    "MG": ["MG01", "MG02"],
    "docker": ["dockerA1", "dockerA2", "dockerB1", "dockerB2"],
}
_UNTRACED = ["apache01", "apache02", "Mysql01", "Mysql02", "Redis01", "Redis02"]
_HOSTS = [host for hosts in (*_TIERS.values(), _UNTRACED) for host in hosts]
# One request: each span's tier, and its parent's place in this list.
_TRACE = (
    ("IG", 0), ("IG", 0), ("Tomcat", 1), ("Tomcat", 2), ("Tomcat", 2),
    ("MG", 4), ("MG", 5), ("docker", 6), ("docker", 7), ("docker", 7),
)  # fmt: skip
_CPU = "OSLinux-CPU_CPU_CPUCpuUtil"
_KPIS = (
    "OSLinux-OSLinux_MEMORY_MEMORY_MEMUsedMemPerc{}",
    "OSLinux-OSLinux_LOCALDISK_LOCALDISK-sd{}_DSKRead",
    "OSLinux-OSLinux_FILESYSTEM_-app{}_FSCapacity",
    "OSLinux-OSLinux_NETWORK_ens{}_NETKBTotalPerSec",
    "JVM-Memory_77{}_JVM_Memory_HeapMemoryUsage",
    'Tomcat-Requests_7441-"http-nio-80{}"_RequestCountRequestInfo',
)


def write_day(
    folder: Path, scale: float, start: datetime = DAY, end: datetime | None = None
) -> None:
    """`scale` multiplies the traffic and the number of series."""
    day = folder / "telemetry" / f"{DAY:%Y_%m_%d}"
    seconds = range(
        int(start.timestamp()), int((end or DAY + timedelta(days=1)).timestamp()), _SLICE
    )
    random = np.random.default_rng(0)
    files = {
        "trace/trace_span.csv": (_spans(random, at, scale) for at in seconds),
        "log/log_service.csv": (_logs(random, at, scale) for at in seconds),
        "metric/metric_container.csv": _metrics(random, seconds, scale),
        "metric/metric_app.csv": (_golden_signals(random, at) for at in seconds),
    }
    for name, frames in files.items():
        (day / name).parent.mkdir(parents=True, exist_ok=True)
        with (day / name).open("wb") as file:
            for number, frame in enumerate(frames):
                frame.write_csv(file, include_header=not number)


def _faulty(hosts: pl.Series | None, seconds: _Floats) -> NDArray[np.bool_]:
    hit = np.zeros(len(seconds), bool)
    for fault in FAULTS:
        during = (seconds >= fault.start.timestamp()) & (
            seconds < (fault.start + fault.length).timestamp()
        )
        hit |= during if hosts is None else during & (hosts == fault.host).to_numpy()
    return hit


def _arrivals(random: np.random.Generator, at: int, per_day: float) -> _Floats:
    return np.sort(random.uniform(at, at + _SLICE, max(1, round(per_day * _SLICE / 86400))))


def _pick(random: np.random.Generator, names: list[str], count: int) -> pl.Series:
    return pl.Series(names).gather(random.integers(len(names), size=count))


def _digits(random: np.random.Generator, count: int, length: int) -> pl.Series:
    return pl.Series(random.integers(10 ** (length - 1), 10**length, count)).cast(pl.String)


def _spans(random: np.random.Generator, at: int, scale: float) -> pl.DataFrame:
    arrivals = _arrivals(random, at, SPANS * scale / len(_TRACE))
    count = len(arrivals)
    hosts = {tier: _pick(random, names, count) for tier, names in _TIERS.items()}
    own = [
        random.lognormal(2, 0.4, count) * np.where(_faulty(hosts[tier], arrivals), 8, 1)
        for tier, _ in _TRACE
    ]
    durations = [time.copy() for time in own]
    for place in range(len(_TRACE) - 1, 0, -1):
        durations[_TRACE[place][1]] += durations[place]
    starts = [arrivals * 1000]
    next_call = [starts[0] + own[0] / 2]
    for place, (_, parent) in enumerate(_TRACE[1:], 1):
        starts.append(next_call[parent].copy())
        next_call[parent] += durations[place]
        next_call.append(starts[place] + own[place] / 2)
    trace_ids = f"gw0120{DAY:%y%m%d}" + _digits(random, count, 14)
    # Bank's ids are digits on some hosts and text on others.
    prefixes = [f"{DAY:%y%m%d}" if tier != "docker" else "bcou-1" for tier, _ in _TRACE]
    ids = [prefix + _digits(random, count, 14) for prefix in prefixes]
    spans = (
        pl.DataFrame(
            {
                "timestamp": starts[place].astype(np.int64),
                "cmdb_id": hosts[tier],
                "parent_id": ids[parent],
                "span_id": ids[place],
                "trace_id": trace_ids,
                "duration": durations[place].round().astype(np.int64),
            }
        )
        for place, (tier, parent) in enumerate(_TRACE)
    )
    # Spans are written as they end, so the file is only roughly in order of time.
    return pl.concat(spans).sort(pl.col("timestamp") + pl.col("duration"))


def _logs(random: np.random.Generator, at: int, scale: float) -> pl.DataFrame:
    seconds = _arrivals(random, at, LOG_LINES * scale)
    count = len(seconds)
    hosts = _pick(random, [*_TIERS["Tomcat"], "apache01", "apache02"], count)
    took = pl.Series(
        (random.lognormal(4, 0.4, count) * np.where(_faulty(hosts, seconds), 4, 1)).astype(int)
    )
    request = pl.format(
        "IPAddress POST /UOCP/person/ServiceTest{}.json HTTP/1.1 200 {} "
        "k6/0.29.0 (https://k6.io/) {}",
        *(_digits(random, count, length) for length in (1, 4)),
        took,
    )
    collection = pl.format(
        "{}.115: [GC (Allocation Failure) [ParNew: {}K->{}K(943744K), 0.0{} secs]",
        *(_digits(random, count, length) for length in (7, 6, 4, 6)),
    )
    is_gc = pl.Series(random.random(count) < 0.05)
    return pl.select(
        log_id=pl.Series([random.bytes(16 * count)]).bin.encode("hex").str.extract_all(".{32}")[0],
        timestamp=pl.Series(seconds.astype(np.int64)),
        cmdb_id=hosts,
        log_name=pl.when(is_gc).then(pl.lit("gc")).otherwise(pl.lit("localhost_access_log")),
        value=pl.when(is_gc).then(collection).otherwise(request),
    )


def _metrics(random: np.random.Generator, slices: range, scale: float) -> Iterator[pl.DataFrame]:
    per_host = max(2, round(METRIC_POINTS * scale / 1440 / len(_HOSTS)))
    names = [
        _CPU,
        *(_KPIS[n % len(_KPIS)].format(n // len(_KPIS) or "") for n in range(per_host - 1)),
    ]
    series = pl.DataFrame({"cmdb_id": _HOSTS}).join(pl.DataFrame({"kpi_name": names}), how="cross")
    series = series.with_columns(level=random.uniform(15, 40, series.height))
    for at in slices:
        points = pl.DataFrame({"timestamp": range(at, at + _SLICE, 60)}).join(series, how="cross")
        seconds = points["timestamp"].to_numpy().astype(float)
        usual = points["level"].to_numpy() * (1 + 0.1 * np.sin(seconds * 2 * np.pi / 86400))
        busy = _faulty(points["cmdb_id"], seconds) & (points["kpi_name"] == _CPU).to_numpy()
        values = np.where(busy, 92, usual) * random.normal(1, 0.02, points.height)
        yield points.drop("level").with_columns(value=values.round(4))


def _golden_signals(random: np.random.Generator, at: int) -> pl.DataFrame:
    services = pl.DataFrame({"tc": [f"ServiceTest{n}" for n in range(1, 10)]})
    points = pl.DataFrame({"timestamp": range(at, at + _SLICE, 60)}).join(services, how="cross")
    slowed = np.where(_faulty(None, points["timestamp"].to_numpy().astype(float)), 1.5, 1)
    mean_time = (random.normal(80, 3, points.height) * slowed).round(2)
    requests = random.poisson(77, points.height)
    return points.select("timestamp", rr=100.0, sr=100.0, cnt=requests, mrt=mean_time, tc="tc")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    write_day(arguments.folder, arguments.scale)
