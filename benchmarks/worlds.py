"""Small made-up systems, for the situations that the recordings lack.

They teach the scorer what any engineer knows, such as that a fault which goes on comes before one
that has ended. No figure is measured on them.
"""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from rca_agents.schema.incident import Incident

_START = datetime(2026, 3, 5, 12, tzinfo=UTC)
_FAULTS = ("cpu", "memory", "leak", "disk", "slow", "slow", "errors", "errors", "silent", "surge")
_FAULTS += (
    "exception",
    "mute",
    "missing line",
    "full disk",
    "saturated",
    "odd",
    "link",
    "old",
    "traceback",
    "traceback",
    "busy",
    "busy",
    "relapse",
    "relapse",
) + ("none",) * 5


class World:
    def __init__(self, seed: int) -> None:
        self._random = random = np.random.default_rng(seed)
        self.fault = _FAULTS[seed % len(_FAULTS)]
        size = int(random.choice([2, 3, 4, 6, 10, 25])) + 3 * (self.fault in ("relapse", "busy"))
        self._names = [
            f"{'bcdfghjklmnpqrstvwxyzaeiou'[n % 26]}{'ea'[n // 26]}rvice"
            for n in random.permutation(size)
        ]
        self._caller = {n: int(random.integers(n)) for n in range(1, size)}
        self._step, self._length = int(random.choice([15, 60, 60])), int(random.integers(20, 40))
        self._step = 60 if self.fault == "relapse" else self._step
        self._ticks = np.arange(-int(random.choice([12, 30, 60, 120])), self._length)
        self._series: dict[tuple[int, str], np.ndarray] = {}
        self._lines: list[tuple[float, int, str, str]] = []
        self._changes: list[tuple[float, int, str, str, str]] = []
        self._graph = random.random() < 0.6 or self.fault == "surge"
        self._logged = self.fault in ("exception", "mute", "missing line", "full disk", "traceback")
        self._logged |= self.fault == "none" and seed % 2 == 0
        self._healthy()
        self.cause = 0 if self.fault == "surge" else int(random.integers(1, size))
        onset = int(random.integers(2, self._length - 8))
        self._distract(onset)
        if self.fault == "relapse":
            # One fault is over, and another goes on.
            self._strike(
                str(random.choice(["cpu", "errors"])),
                1 + self.cause % (size - 1),
                2,
                self._length // 3,
            )
            self._strike(
                str(random.choice(["cpu", "slow"])), self.cause, 2 * self._length // 3, self._length
            )
        elif self.fault == "old":
            self._strike(
                str(random.choice(["slow", "errors"])), self.cause, self._ticks[0] // 3, 99
            )
        elif self.fault != "none":
            self._strike(
                self.fault, self.cause, onset, self._length if random.random() < 0.6 else onset + 6
            )

    def _healthy(self) -> None:
        random, usual = self._random, {"latency_ms": 40, "cpu_percent": 20, "memory_bytes": 3e8}
        usual |= {"requests_per_second": 50, "error_percent": 0.2, "widgets": 100}
        usual |= {"memory_cache_bytes": 1e7, "network_bytes": 1e4}
        spread = random.choice([0.01, 0.03, 0.1, 0.25])
        for n in range(len(self._names)):
            for name, level in usual.items():
                noise = random.lognormal(
                    0, spread / (5 if "memory" in name else 1), len(self._ticks)
                )
                self._series[n, name] = level * random.lognormal(0, 0.3) * noise
            for name in ("disk_read", "cpu_throttled_ratio"):
                self._series[n, name] = np.zeros(len(self._ticks))
            for tick in np.arange(self._ticks[0], self._length, 0.25) if self._logged else ():
                self._lines += [(tick, n, "INFO", text) for text in ("request came", "reply sent")]
                if random.random() < 0.005:
                    self._lines.append((tick, n, "ERROR", "KeyError: 'locale' in the cache"))

    def _between(self, first: float, stop: float) -> np.ndarray:
        return (self._ticks >= first) & (self._ticks < stop)

    def _path(self, n: int) -> list[int]:
        return [n, *self._path(self._caller[n])] if n else [n]

    def _distract(self, onset: int) -> None:
        """Trifles, spikes and innocent changes, and now and then a fault that is over."""
        random = self._random
        for _ in range(random.integers(4)):
            n, at = int(random.integers(len(self._names))), int(random.integers(self._length))
            when, what = self._between(at, at + random.integers(2, 6)), random.integers(6)
            if what < 2:
                self._series[n, ("disk_read", "cpu_throttled_ratio")[what]][when] = (0.1, 0.003)[
                    what
                ]
            elif what == 2:
                self._series[n, random.choice(["latency_ms", "cpu_percent"])][
                    self._ticks == at
                ] *= 3
            elif what == 3:
                name = random.choice(["memory_cache_bytes", "network_bytes"])
                self._series[n, name][self._ticks >= at] *= random.uniform(1.3, 3)
            elif n != self.cause or abs(at - onset) * self._step > 300:
                self._changes.append((at - 0.5, n, "version", "1.0", "1.1"))
        for number in range(random.integers(6) * self._logged):
            n, at = int(random.integers(len(self._names))), int(random.integers(self._length))
            ticks = np.arange(
                at, min(self._length, at + random.integers(2, 30)), random.uniform(0.1, 1)
            )
            self._lines += [(tick, n, "INFO", f"job {'abcdef'[number]} went on") for tick in ticks]

    def _strike(self, fault: str, n: int, onset: int, stop: int) -> None:
        random, series, when = self._random, self._series, self._between(onset, stop)
        gain = np.median(series[n, "latency_ms"]) * random.choice([2, 4, 10, 100])
        slow, failing = fault in ("cpu", "disk", "slow", "link"), fault in ("errors", "silent")
        if fault in ("cpu", "saturated"):
            when = self._between(self._ticks[0] // 2, 99) if fault == "saturated" else when
            series[n, "cpu_percent"][when] = random.normal(
                97 if fault == "saturated" else random.uniform(60, 97), 1, when.sum()
            )
        elif fault in ("memory", "odd"):
            series[n, "widgets" if fault == "odd" else "memory_bytes"][when] *= random.uniform(2, 8)
        elif fault == "leak":
            series[n, "memory_bytes"] *= 1 + (self._ticks - onset).clip(0) * random.uniform(
                0.1, 0.5
            )
        elif fault == "disk":
            series[n, "disk_read"][when] = random.normal(500, 50, when.sum())
        elif fault == "busy":
            # An idle system gets its load, and one service also does what no other does.
            for (_, name), values in series.items():
                values[~when] /= 30 if name in ("cpu_percent", "memory_bytes") else 1
            series[n, "disk_read"][when] = random.normal(500, 50, when.sum())
        elif fault == "surge":
            for (_, name), values in series.items():
                values[when] *= (
                    3 if name in ("requests_per_second", "cpu_percent", "latency_ms") else 1
                )
        elif fault == "link":
            for m, caller in self._caller.items():
                own = series[m, "latency_ms"] + gain * when * (m in self._path(n))
                series[caller, f"call_latency_ms{{destination={self._names[m]}}}"] = own
        elif self._logged:
            self._in_logs(fault, n, onset, stop)
        for m in self._path(n)[fault in ("link", "old", "silent") :]:
            series[m, "latency_ms"][when] += slow * gain * random.uniform(0.8, 1.1)
            series[m, "error_percent"][when] += failing * random.uniform(15, 40) / (1 + (m != n))
        if fault == "silent":
            for name in [name for m, name in series if m == n]:
                series[n, name][self._ticks >= onset] = np.nan
        if (slow or failing) and onset > 0 and stop > self._length // 2 and random.random() < 0.35:
            self._changes.append((onset - random.uniform(0.1, 2), n, "version", "2.0", "2.1"))

    def _in_logs(self, fault: str, n: int, onset: int, stop: int) -> None:
        random, name = self._random, self._names[n]
        ticks = np.arange(onset, stop, 0.2)
        if fault in ("mute", "missing line"):
            gone = ("reply sent", "request came" if fault == "mute" else "")
            self._lines = [
                x for x in self._lines if not (x[1] == n and x[0] >= onset and x[3] in gone)
            ]
        else:
            said = "write: Too many open files" if fault == "full disk" else "TypeError: no quota"
            ticks = onset + np.arange(30) / 1000 if fault == "traceback" else ticks
            few = fault == "exception" and random.random() < 0.6
            self._lines += [(tick, n, "ERROR", said) for tick in ticks[: 1 if few else None]]
        if fault == "mute" or (
            fault not in ("missing line", "traceback") and random.random() < 0.7
        ):
            about = name if fault == "mute" or random.random() < 0.7 else "the backend"
            self._lines += [
                (t + 0.01, self._caller[n], "ERROR", f"no luck with {about}") for t in ticks
            ]

    def _time(self, tick: float) -> datetime:
        return _START + timedelta(seconds=float(tick) * self._step)

    @property
    def incident(self) -> Incident:
        return Incident(start=_START, end=self._time(self._length))

    @property
    def services(self) -> frozenset[str]:
        return frozenset([] if self.fault == "none" else [self._names[self.cause]])

    def tables(self) -> dict[str, pl.DataFrame]:
        names, times = self._names, [self._time(tick) for tick in self._ticks]
        metrics = pl.concat(
            pl.DataFrame({"time": times, "component": names[n], "name": name, "value": values})
            for (n, name), values in self._series.items()
        )
        rows = {
            "logs": (
                [(self._time(t), names[n], *x) for t, n, *x in self._lines],
                "time component level message",
            ),
            "changes": (
                [(self._time(t), names[n], *x) for t, n, *x in self._changes],
                "time component field old new",
            ),
            "calls": (
                [(names[a], names[b]) for b, a in self._caller.items()] * self._graph,
                "caller callee",
            ),
        }
        tables = {
            k: pl.DataFrame(r, columns.split(), orient="row")
            for k, (r, columns) in rows.items()
            if r
        }
        return tables | {"metrics": metrics.drop_nans("value")}
