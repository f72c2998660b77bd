"""Logs: error lines, templates that appear, burst or vanish, and broken sequences."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
import polars as pl

from rca_agents.telemetry.snapshot import Snapshot
from rca_agents.toolkit import traits
from rca_agents.toolkit.columns import Codes, Rows, encode, groups, largest
from rca_agents.toolkit.events import MIN_EVENTS, Slots
from rca_agents.toolkit.excerpt import excerpt, one_in
from rca_agents.toolkit.observation import Observation
from rca_agents.toolkit.shifts import Marks, Times, Window
from rca_agents.toolkit.streams import Streams, coverage, usual_rows
from rca_agents.toolkit.topology import Topology
from rca_agents.toolkit.traits import Trait

ERROR_LINES = Trait("error lines", "errors", "code", 0.8, relative=2, relayed=True)
SEQUENCE = Trait("broken log sequences", "errors", "code", 0.85, points=10, relayed=True)
_WARNINGS = replace(ERROR_LINES, label="warnings", weight=0.55)
_LINES = Trait("log lines", "other", "other", 0.3, inside=False, harmful=0, relative=2)
_TELLING: tuple[tuple[str, Trait], ...] = (
    (r"OutOfMemoryError|heap space|GC overhead", replace(traits.HEAP, label="heap errors")),
    (r"out of memory|\boom|cannot allocate memory", traits.OUT_OF_MEMORY),
    (r"full gc", replace(traits.COLLECTION, weight=0.8)),
    (r"no space left|disk (is )?full", replace(traits.DISK_SPACE, label="disk-full errors")),
    (r"too many (connections|clients)|max\w* (number of )?(connections|processes|sessions)",
     replace(traits.CONNECTIONS, label="refusals at the connection limit", weight=0.9)),
    (r"sigkill|sigterm|segfault|segmentation fault|crashloop|shutting down|core dumped",
     replace(traits.RESTART, label="shutdown messages", weight=0.85)),
)  # fmt: skip
_FAILURE = re.compile(r"error|exception|fatal|panic|\bfail|timed? ?out|refused", re.IGNORECASE)

_BASELINE_LINES = 50_000
_MOST_LINES = 120_000
"""Beyond this many, lines are sampled, by trace where they have one. Errors are kept apart."""
_TEMPLATES = 30
"""The most frequent templates of a component are followed, and as many of its error templates."""
_HEAD_CHARACTERS = 240
_HEAD_WORDS = 10
"""A statement is known by its first words. What follows is mostly its payload."""
_VARIABLE = r"[\w.:/+-]*\d[\w.:/+-]*"
_RARE = 0.05
"""A successor that follows a statement less often than this is not its usual one."""


@dataclass(frozen=True)
class _Lines:
    time: Times
    component: Codes
    components: list[str]
    template: Codes
    templates: list[str]
    level: Codes
    """2 for an error, 1 for a warning, 0 for less, and -1 if the line does not say."""
    successor: Codes
    """The template of the span's next line; -1 at its last line, and -2 outside any span."""
    message: pl.Series
    step: int


def template(message: pl.Expr) -> pl.Expr:
    """The first words of a line, with each word that holds a digit masked."""
    masked = message.str.slice(0, _HEAD_CHARACTERS).str.replace_all(_VARIABLE, "*")
    head = masked.str.extract(rf"^\W*((?:\w+\W*?){{1,{_HEAD_WORDS}}}(?:\b|$))")
    return head.fill_null("*").str.replace_all(r"\s+", " ")


def _read(snapshot: Snapshot, window: Window) -> _Lines:
    info = snapshot.info.signals.get("logs")
    part = excerpt(
        snapshot.table("logs"), "time", info.rows if info else 0, window, _BASELINE_LINES
    )
    step = max(1, ceil(part.size / _MOST_LINES))
    rows = part.rows
    if step > 1:
        line = pl.concat_str(pl.col("time").dt.epoch("us"), "message")
        rows = rows.filter(one_in(step, pl.col("trace_id").fill_null(line)))
    span = pl.struct("trace_id", "span_id", "component").hash()
    frame = (
        rows.select(
            "component",
            time=pl.col("time").dt.epoch("us"),
            message=pl.col("message").str.slice(0, _HEAD_CHARACTERS),
            template=template(pl.col("message")),
            level=pl.col("level").replace_strict(
                {"ERROR": 2, "WARN": 1, "INFO": 0, "DEBUG": 0}, default=-1, return_dtype=pl.Int64
            ),
            span=pl.when(pl.coalesce("span_id", "trace_id").is_not_null()).then(span),
        )
        .collect(engine="streaming")
        .sort("time", maintain_order=True)
    )
    codes, templates = encode(frame["template"])
    spans = frame["span"].fill_null(0).to_numpy()
    order = spans.argsort(kind="stable")
    successor = np.full(len(codes), -1)
    same = spans[order[1:]] == spans[order[:-1]]
    successor[order[:-1][same]] = codes[order[1:][same]]
    successor[spans == 0] = -2
    return _Lines(
        frame["time"].to_numpy(),
        *encode(frame["component"]),
        codes,
        templates,
        frame["level"].fill_null(-1).to_numpy(),
        successor,
        frame["message"],
        step,
    )


class Logs:
    def __init__(self, snapshot: Snapshot, window: Window, topology: Topology) -> None:
        self._snapshot = snapshot
        self._window = window
        self._topology = topology

    @cached_property
    def _lines(self) -> _Lines:
        return _read(self._snapshot, self._window)

    @cached_property
    def _rows(self) -> dict[str, Rows]:
        lines = self._lines
        return {lines.components[code]: rows for code, rows in groups(lines.component).items()}

    @cached_property
    def _slots(self) -> Slots:
        return Slots.of(self._lines.time, self._window)

    @cached_property
    def _usual(self) -> Marks:
        return usual_rows(self._lines.time, self._window)

    @cached_property
    def _severity(self) -> Codes:
        """A line that states no level is an error if it reads like one."""
        lines = self._lines
        failing = np.array([bool(_FAILURE.search(text)) for text in lines.templates], dtype=bool)
        return np.where(lines.level < 0, 2 * failing[lines.template], lines.level)

    @property
    def components(self) -> list[str]:
        return list(self._rows)

    @property
    def notes(self) -> list[str]:
        step = self._lines.step
        return [f"Logs were sampled: one line in {step} was read."] if step > 1 else []

    def coverage(self) -> tuple[bool, bool]:
        return coverage(self._lines.time, self._window)

    def observe(self, component: str) -> list[Observation]:
        rows = self._rows.get(component)
        if rows is None:
            return []
        lines = self._lines
        streams = Streams(component, "logs", self._window, self._slots, lines.step)
        severity = self._severity[rows]
        found = [
            streams.rate("lines", _LINES, lines.time[rows]),
            streams.rate("error_lines", ERROR_LINES, lines.time[rows[severity == 2]]),
        ]
        codes = lines.template[rows]
        followed = largest(groups(codes), _TEMPLATES)
        followed |= largest(groups(codes, severity > 0), _TEMPLATES)
        for picked in followed.values():
            found += self._statement(streams, rows[picked])
        return [observation for observation in found if observation]

    def _statement(self, streams: Streams, rows: Rows) -> Iterator[Observation]:
        lines = self._lines
        text = lines.templates[lines.template[rows[0]]]
        key = f"{zlib.crc32(text.encode()):08x}"[:5]
        low, high = self._window.bounds(lines.time[rows])
        example = lines.message[int(rows[max(high - 1, 0)])] or ""
        trait = (_LINES, _WARNINGS, ERROR_LINES)[round(float(self._severity[rows].mean()))]
        telling = (found for words, found in _TELLING if re.search(words, example, re.IGNORECASE))
        trait = replace(next(telling, trait), relative=trait.relative)
        rate = streams.rate(f"template[{key}]", trait, lines.time[rows])
        if rate:
            service = self._topology.service_of
            named = self._topology.named_in(example) if trait.relayed else []
            peer = next((n for n in named if service(n) != service(streams.component)), None)
            state = "new, " if low == 0 and rate.shift.direction == "up" else ""
            yield replace(rate, peer=peer, detail=f'{state}"{text}"')

        rows = rows[lines.successor[rows] > -2]
        successors = lines.successor[rows] + 1
        usual = successors[self._usual[rows]]
        if len(usual) < MIN_EVENTS or not usual.any():
            return
        known, counts = np.unique(usual, return_counts=True)
        broken = ~np.isin(successors, known[counts >= _RARE * len(usual)])
        sequence = streams.share(f"sequence[{key}]", SEQUENCE, lines.time[rows], broken)
        if sequence:
            yield replace(sequence, detail=f'the usual line no longer follows "{text}"')
