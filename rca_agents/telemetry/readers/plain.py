"""Ordinary tables, whose columns are found by their usual names or by the mapping file."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import polars as pl

from rca_agents.errors import InputError
from rca_agents.telemetry.components import without_generated_suffix
from rca_agents.telemetry.mapping import Field, Rule
from rca_agents.telemetry.readers import values
from rca_agents.telemetry.readers.columns import Columns, unit_of
from rca_agents.telemetry.readers.layout import Layout, Reading, Tables, by_chunk
from rca_agents.telemetry.readers.wide import melt, split_series
from rca_agents.telemetry.tabular.delimited import REPEAT, as_written
from rca_agents.telemetry.tabular.headers import key
from rca_agents.telemetry.tabular.numbers import MILLISECONDS, Numbers
from rca_agents.telemetry.tabular.table import Table

_OWNERS: tuple[Field, ...] = ("component", "service", "node")
_FIELDS: dict[str, tuple[Field, ...]] = {
    "spans": (
        "trace_id",
        "span_id",
        "parent_id",
        "operation",
        "end",
        "duration",
        "error",
        "success",
    ),
    "metrics": ("name", "value"),
    "changes": ("id", "actor", "field", "old", "new"),
    "logs": ("level", "message", "trace_id", "span_id"),
    "wide metrics": (),
    "calls": ("caller", "callee"),
    "components": ("id",),
}
_ESSENTIAL = {"component", "service", "name", "value", "message", "duration", "span_id", "callee"}
_ROW_NUMBERS = re.compile(r"|index|id|row|rowid|no|unnamed\d+|indexlevel\d+")


def recognise(table: Table, rule: Rule, title: str) -> Layout | None:
    """`title` is the file's name, which stands in for a component that no column gives."""
    file = _File(table, rule, title)
    signal = file.signal()
    if not signal:
        return None
    chosen = file.chosen(signal)
    required = [
        column for field, column in chosen if field in _ESSENTIAL or field in ("time", "start")
    ]
    read = by_chunk(
        table, file.series if signal == "wide metrics" else required, file.converter(signal)
    )
    return Layout(f"plain {signal}", read, chosen)


class _File:
    def __init__(self, table: Table, rule: Rule, title: str) -> None:
        self._table, self._rule, self._title = table, rule, rule.component or title
        self._columns = Columns(table.columns, rule.columns)
        self._labels: list[str] | None = None
        self._clock: tuple[str, ...] = ()

    def signal(self) -> str | None:
        has, stated = self._columns.find, self._rule.signal
        if not all(map(has, self._rule.columns)):
            return None
        owned = bool(any(map(has, _OWNERS)) or self._rule.component)
        if has("trace_id") and has("span_id") and (has("duration") or has("end")):
            if stated == "spans" or (not stated and (has("parent_id") or not has("message"))):
                return "spans" if self._find_clock("start") else None
        if not self._columns.candidates("time"):
            if has("caller") and has("callee") and stated in (None, "calls"):
                return "calls"
            listed = sum(map(bool, (self._listed_name(), *map(has, ("service", "node", "id")))))
            small = len(self._table.columns) <= listed + 1 or "component" in self._title.lower()
            return "components" if listed > 1 and (stated == "components" or small) else None
        if not self._find_clock("time"):
            return None
        called_changes = re.search(r"(?i)change|deploy|release|audit", self._title)
        evident = (has("old") and has("new")) or self._columns.named(
            "field", "change", "new", "new_value"
        )
        fits = {
            "changes": (owned or has("id") or self._target())
            and (
                evident or ((called_changes or stated) and any(map(has, ("field", "new", "actor"))))
            ),
            "metrics": has("value") and (has("name") or owned),
            "logs": has("message"),
        }
        if called_changes is None and has("name") and has("value"):
            fits = {"metrics": True, **fits}
        for signal, fit in fits.items():
            if fit and stated in (None, signal):
                return signal
        return "wide metrics" if stated in (None, "metrics") and self._is_wide() else None

    def chosen(self, signal: str) -> tuple[tuple[str, str], ...]:
        found = [(field, self._columns.find(field)) for field in (*_OWNERS, *_FIELDS[signal])]
        clock = [("start" if signal == "spans" else "time", column) for column in self._clock]
        return (*clock, *((field, column) for field, column in found if column))

    def converter(self, signal: str) -> Callable[[pl.DataFrame, Reading], Tables]:
        convert = {
            "spans": self._spans,
            "metrics": self._metrics,
            "wide metrics": self._wide,
            "logs": self._logs,
            "changes": self._changes,
            "calls": self._calls,
            "components": self._components,
        }[signal]

        def afresh(frame: pl.DataFrame, reading: Reading) -> Tables:
            # In JSON, a later row may bring a key that the first ones lacked.
            self._columns = Columns(frame.columns, self._rule.columns)
            return convert(frame, reading)

        return afresh

    def _find_clock(self, field: Field) -> bool:
        """Choose the time column: the first that holds times, alone or after a column of dates."""
        date = self._columns.find("date")
        columns = self._columns.candidates(field) or self._columns.candidates("time")
        clocks = [(c,) for c in columns if c != date]
        clocks += [(date, c) for c in columns if date and c != date] + [(date,)] * bool(date)
        for self._clock in clocks:
            try:
                if self._times(self._table.sample, Reading(self._rule)).is_not_null().any():
                    return True
            except InputError:
                return True  # times they are, and the whole file may show how to read them
        return False

    def _times(self, frame: pl.DataFrame, reading: Reading) -> pl.Series:
        first, *rest = map(frame.get_column, self._clock)
        return reading.times(first + " " + rest[0] if rest else first)

    def _text(self, frame: pl.DataFrame, *fields: Field) -> pl.Series:
        """Row by row, the first of these fields that has a value."""
        text = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        for column in filter(None, map(self._columns.find, fields)):
            text = text.fill_null(frame[column])
        return text

    def _texts(self, frame: pl.DataFrame, *fields: Field) -> dict[str, pl.Series]:
        return {field: self._text(frame, field) for field in fields}

    def _owned(
        self, signal: str, frame: pl.DataFrame, reading: Reading, **columns: pl.Series
    ) -> Tables:
        """The rows with their component, and what they state about components."""
        owners = self._owners(frame, reading)
        return {
            signal: pl.DataFrame({"component": owners, **columns}),
            "components": self._stated(frame, owners),
        }

    def _owners(self, frame: pl.DataFrame, reading: Reading) -> pl.Series:
        if self._rule.component or not any(map(self._columns.find, _OWNERS)):
            if not self._rule.component:
                reading.notes.add("A file names no component, so the file's name was taken for it.")
            return pl.repeat(self._title, frame.height, eager=True)
        return self._text(frame, *_OWNERS)

    def _stated(self, frame: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
        stated = pl.DataFrame({"name": names, **self._texts(frame, "service", "node")}).unique(
            maintain_order=True
        )
        return stated.with_columns(
            pl.col("service").map_elements(without_generated_suffix, pl.String),
            pl.when(pl.col("node") != pl.col("name")).then("node"),
        ).filter(pl.col("service").is_not_null() | pl.col("node").is_not_null())

    def _metrics(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        names = self._text(frame, "name") if self._columns.find("name") else None
        tables = self._owned(
            "metrics", frame, reading,
            time=self._times(frame, reading),
            name=names if names is not None else pl.repeat(self._title, frame.height, eager=True),
            value=reading.numbers(self._text(frame, "value")),
        )  # fmt: skip
        if self._labels is None:
            self._labels = self._find_labels(frame, tables["metrics"].drop("value"))
        if self._labels:
            pairs = [
                pl.lit(f"{as_written(label)}=") + pl.lit(frame[label]) for label in self._labels
            ]
            labels = pl.concat_str(pairs, separator=",", ignore_nulls=True)
            name = pl.when(labels != "").then(pl.col("name") + "{" + labels + "}").otherwise("name")
            tables["metrics"] = tables["metrics"].with_columns(name=name)
        return tables

    def _find_labels(self, frame: pl.DataFrame, points: pl.DataFrame) -> list[str]:
        """Further columns that tell apart series of one name, such as `device` or `quantile`."""
        labels: list[str] = []
        for column in frame:
            distinct = points.n_unique()
            if distinct == frame.height:
                break
            labelled = points.with_columns(column.alias(str(points.width)))
            if column.name != self._columns.find("value") and column.n_unique() * 2 <= frame.height:
                if labelled.n_unique() > distinct:
                    labels, points = [*labels, column.name], labelled
        return labels

    @cached_property
    def series(self) -> list[str]:
        return self._series_in(self._table.sample)

    def _series_in(self, frame: pl.DataFrame) -> list[str]:
        """The columns that are neither keys nor words."""
        keys = {*self._columns.candidates("time"), *map(self._columns.find, (*_OWNERS, "date"))}
        others = [
            c
            for c in frame.columns
            if c not in keys and not _ROW_NUMBERS.fullmatch(key(as_written(c)))
        ]
        others = [c for c in others if not re.fullmatch(r"(?i)time(stamp)?\.\d", c)]
        return [c for c in others if c not in self._words]

    @cached_property
    def _words(self) -> set[str]:
        sample, words = self._table.sample, set()
        cells = pl.concat(sample.get_columns(), rechunk=True)
        with suppress(InputError):
            unread = Numbers(self._rule.decimal).read(cells).is_null() & ~cells.str.contains(
                r"^[-+\d.,]+$"
            )
            counts = unread.reshape((sample.width, sample.height)).arr.sum()
            filled = cells.is_not_null().reshape((sample.width, sample.height)).arr.sum()
            words = {
                c for c, bad, n in zip(sample.columns, counts, filled, strict=True) if bad * 2 > n
            }
        return words

    def _is_wide(self) -> bool:
        sample = self._table.sample
        # A title row has no names above columns that hold data.
        unnamed = (c for c in sample.columns[1:] if c.startswith(REPEAT))
        words = self._words - {*self._clock, *map(self._columns.find, _OWNERS)}
        return len(self.series) >= max(1, len(words)) and not any(
            sample[c].count() for c in unnamed
        )

    def _wide(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        times, columns = self._times(frame, reading), self._series_in(frame)
        headers = list(map(as_written, columns))
        if len(set(headers)) < len(headers):
            reading.notes.add("Columns with the same header were kept as separate series.")
        marks = [
            f" #{column.partition(REPEAT)[2]}" if REPEAT in column else "" for column in columns
        ]
        if self._rule.component or any(map(self._columns.find, _OWNERS)):
            owners = self._owners(frame, reading)
            names = {c: h + mark for c, h, mark in zip(columns, headers, marks, strict=True)}
            return {
                "metrics": melt(frame, times, names, owners, reading),
                "components": self._stated(frame, owners),
            }
        series = split_series(headers, self._title, self._rule.series)
        names = {c: name + mark for c, (_, name), mark in zip(columns, series, marks, strict=True)}
        return {
            "metrics": melt(frame, times, names, [component for component, _ in series], reading)
        }

    def _logs(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        message = self._text(frame, "message")
        return self._owned(
            "logs", frame, reading,
            time=self._times(frame, reading),
            level=values.log_level(message, self._text(frame, "level")),
            message=message,
            **self._texts(frame, "trace_id", "span_id"),
        )  # fmt: skip

    def _spans(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        start = self._times(frame, reading)
        return self._owned(
            "spans", frame, reading,
            **self._texts(frame, "trace_id", "span_id", "operation"),
            parent_id=values.parent(self._text(frame, "parent_id"), self._text(frame, "span_id")),
            start=start,
            duration=self._durations(frame, start, reading),
            error=values.failed(self._text(frame, "error")) | values.not_succeeded(self._text(frame, "success")),
        )  # fmt: skip

    def _durations(self, frame: pl.DataFrame, start: pl.Series, reading: Reading) -> pl.Series:
        column = self._columns.find("duration")
        unit = self._rule.duration_unit or (unit_of(column) if column else None)
        if not unit and self._columns.named("startTimeMillis") and self._columns.named("startTime"):
            unit = "us"  # Jaeger's fields, as RCAEval keeps them
        if not unit and self._columns.find("end"):
            return (reading.times(self._text(frame, "end")) - start).dt.total_microseconds() / 1000
        if not unit:
            reading.notes.add(
                "Span durations without a unit were read as milliseconds. "
                "If they are not, set duration_unit in a mapping file."
            )
        return reading.numbers(self._text(frame, "duration"), MILLISECONDS[unit or "ms"])

    def _target(self) -> str | None:
        return self._columns.named("target", "resource", "object", "entity", "name")

    def _changes(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        names, ids = self._text(frame, *_OWNERS), self._text(frame, "id")
        if target := self._target():
            names = names.fill_null(frame[target])
        reading.aliases |= dict(pl.DataFrame({"id": ids, "name": names}).drop_nulls().iter_rows())
        changes = pl.DataFrame(self._texts(frame, "actor", "field", "old", "new")).with_columns(
            time=self._times(frame, reading),
            component=pl.lit(self._rule.component)
            if self._rule.component
            else names.fill_null(ids),
        )
        return {"changes": changes}

    def _calls(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        return {"calls": pl.DataFrame(self._texts(frame, "caller", "callee"))}

    def _listed_name(self) -> str | None:
        return self._columns.find("component") or self._columns.named("name")

    def _components(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        listed = self._listed_name()
        names = frame[listed] if listed else self._text(frame, *_OWNERS)
        for column in filter(None, (*self._columns.candidates("id"), self._columns.named("id"))):
            pairs = pl.DataFrame({"id": frame[column], "name": names})
            reading.aliases |= dict(pairs.drop_nulls().iter_rows())
        return {
            "components": pl.DataFrame({"name": names, **self._texts(frame, "service", "node")})
        }
