"""Converts one file to Parquet parts, a block at a time."""

import zlib
from collections import Counter, defaultdict
from pathlib import Path

import polars as pl

from rca_agents.schema.vocabulary import Frozen
from rca_agents.telemetry.limits import MAX_SERIES, LimitError
from rca_agents.telemetry.mapping import Rule
from rca_agents.telemetry.readers.layout import Layout, Reading
from rca_agents.telemetry.writer import conform, write_part

_PART_ROWS = 300_000  # few enough files that a scan opens them all in no time
_DUE = {
    "metrics": ("time", "component", "name", "value"),
    "spans": ("trace_id", "span_id", "component", "start", "duration"),
    "logs": ("time", "component"),
    "changes": ("time", "component"),
    "components": ("name",),
    "calls": ("caller", "callee"),
}


class Conversion(Frozen):
    format: str
    columns: tuple[tuple[str, str], ...]
    checksum: int
    rows: dict[str, int]
    skipped: int
    repeated: int
    notes: tuple[str, ...]
    aliases: dict[str, str]


def convert(path: Path, layout: Layout, rule: Rule, folder: Path) -> Conversion:
    reading = Reading(rule)
    rows: Counter[str] = Counter()
    waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
    series: set[int] = set()

    def flush(table: str) -> None:
        frame = pl.concat(waiting.pop(table))
        write_part(folder / table / f"{rows[table]:012}.parquet", frame)
        rows[table] += frame.height

    for tables in layout.read(reading):
        for table, raw in tables.items():
            frame = _sound(table, conform(table, raw), reading)
            if table == "metrics":
                series.update(frame.select("component", "name").hash_rows().unique())
                check_series(path, len(series))
            if frame.height:
                waiting[table].append(frame)
                if sum(part.height for part in waiting[table]) >= _PART_ROWS:
                    flush(table)
    for table in list(waiting):
        flush(table)
    return Conversion(
        format=layout.format,
        columns=layout.columns,
        checksum=_checksum(path),
        rows=rows,
        skipped=reading.skipped,
        repeated=reading.repeated,
        notes=tuple(sorted(reading.notes)),
        aliases=reading.aliases,
    )


def check_series(path: Path, series: int) -> None:
    if series > MAX_SERIES:
        raise LimitError(
            f"{path}: over the limit of {MAX_SERIES:,} series. Export fewer, or drop the labels "
            "that differ in every row."
        )


def _sound(table: str, frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """Without malformed rows, which are counted, and gaps in a metric, which are not."""
    if table == "components":
        return frame.drop_nulls("name").unique(maintain_order=True)
    sound = frame.drop_nulls(_DUE[table])
    if table == "spans":
        sound = sound.filter(pl.col("duration").is_finite())
    reading.skipped += frame.height - sound.height
    if table == "logs":
        return sound.with_columns(pl.col("message").fill_null(""))
    return sound.filter(pl.col("value").is_finite()) if table == "metrics" else sound


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while piece := file.read(2**20):
            checksum = zlib.crc32(piece, checksum)
    return checksum
