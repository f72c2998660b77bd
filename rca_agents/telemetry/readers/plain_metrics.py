"""Ordinary metrics: long, with a row for each point, or wide, with a column for each series."""

import re
from collections.abc import Iterable
from functools import cached_property

import polars as pl

from rca_agents.telemetry.readers.fields import OWNERS, Fields
from rca_agents.telemetry.readers.layout import Reading, Tables
from rca_agents.telemetry.readers.wide import melt, split_series
from rca_agents.telemetry.tabular.headers import key
from rca_agents.telemetry.tabular.table import REPEAT, as_written

# What pandas and databases add; and `time.1`, a second copy of the time column.
_BOOKKEEPING = re.compile(r"|index|id|row|rowid|no|unnamed\d+|indexlevel\d+|time(stamp)?\d")
_NUMBER = r"(?i)^(?:[-+−]?[.,]?\d[\d.,\s'’]*(?:e[-+]?\d+)?[a-zµμ%/ ]{0,6}|true|false)$"
_GAP = r"(?i)^(?:-+|#?n/?a|nan|null|none|undefined|no data|[-+]?inf(?:inity)?)$"


class Metrics:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._labels: list[str] | None = None

    def long(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        fields = self._fields
        times, names = fields.times(frame, reading), fields.text(frame, "name")
        if fields.owned:
            owners = fields.owners(frame, reading)
            names = names if fields.has("name") else names.fill_null(fields.title)
        else:  # each name is what the header of a wide column would be
            headers = names.unique(maintain_order=True).drop_nulls()
            series = self._split(headers.to_list(), reading)
            owners, names = (
                names.replace(headers, pl.Series([pair[half] for pair in series], dtype=pl.String))
                for half in (0, 1)
            )
        points = pl.DataFrame({"time": times, "component": owners, "name": names})
        others = (column for column in frame.columns if column != fields.columns.find("value"))
        metrics = points.with_columns(
            name=names + self._labelled(frame, points, others),
            value=reading.numbers(fields.text(frame, "value")),
        )
        return {"metrics": metrics, **fields.stated(frame, owners, times)}

    def names_tell_components(self) -> bool:
        fields = self._fields
        names = fields.text(fields.table.sample, "name").drop_nulls().to_list()
        return all(
            c != fields.title for c, _ in split_series(names, fields.title, fields.rule.series)
        )

    def is_wide(self) -> bool:
        fields, sample = self._fields, self._fields.table.sample
        # A title row has no names above columns that hold data.
        if any(sample[c].count() for c in sample.columns[1:] if c.startswith(REPEAT)):
            return False
        words = self._words - {*fields.clock, *map(fields.columns.find, OWNERS)}
        if words and not fields.owned:
            # Several rows for one time belong to several components, in a column unknown to us.
            distinct = sample.unique()
            if distinct.n_unique(list(fields.clock)) < distinct.height:
                return False
        return len(self.series(sample)) >= max(1, len(words))

    def series(self, frame: pl.DataFrame) -> list[str]:
        """The columns that are neither keys nor words."""
        columns = self._fields.columns
        keys = {*columns.candidates("time"), columns.find("date"), *map(columns.find, OWNERS)}
        others = (c for c in frame.columns if c not in keys and c not in self._words)
        return [column for column in others if not _BOOKKEEPING.fullmatch(key(as_written(column)))]

    def wide(self, frame: pl.DataFrame, reading: Reading) -> Tables:
        fields, columns = self._fields, self.series(frame)
        times, headers = fields.times(frame, reading), list(map(as_written, columns))
        if len(set(headers)) < len(headers):
            reading.notes.add("Columns with the same header were kept as separate series.")
        marks = [f" #{column.partition(REPEAT)[2]}" * (REPEAT in column) for column in columns]
        if not fields.owned:
            components, headers = map(list, zip(*self._split(headers, reading), strict=True))
        names = {c: header + mark for c, header, mark in zip(columns, headers, marks, strict=True)}
        if not fields.owned:
            return {"metrics": melt(frame, times, names, components, reading)}
        owners = fields.owners(frame, reading)
        points = pl.DataFrame({"time": times, "component": owners})
        labels = self._labelled(frame, points, sorted(self._words))
        metrics = melt(frame, times, names, owners, reading, labels)
        return {"metrics": metrics, **fields.stated(frame, owners, times)}

    def _split(self, headers: list[str], reading: Reading) -> list[tuple[str, str]]:
        series = split_series(headers, self._fields.title, self._fields.rule.series)
        if any(self._fields.title in pair for pair in series):
            reading.notes.add(
                "Some series name only a component or only a metric; the file's name was taken "
                "for the other. If that is wrong, set `series` or `component` in a mapping file."
            )
        return series

    def _labelled(
        self, frame: pl.DataFrame, points: pl.DataFrame, candidates: Iterable[str]
    ) -> pl.Series | str:
        """`{device=sda}`, where further columns tell apart points that would else coincide."""
        if self._labels is None:
            self._labels = []
            distinct = points.n_unique()
            for column in map(frame.get_column, candidates if distinct < frame.height else ()):
                labelled = points.with_columns(column.alias(str(points.width)))
                # A row number tells rows apart too, but does not recur as a label does.
                recurs = column.n_unique() * 2 <= frame.height
                if recurs and labelled.n_unique() > distinct:
                    self._labels.append(column.name)
                    points, distinct = labelled, labelled.n_unique()
        if not self._labels:
            return ""
        pairs = [f"{as_written(label)}=" + frame[label] for label in self._labels if label in frame]
        labels = pl.concat_str(*pairs, pl.lit(None, pl.String), separator=",", ignore_nulls=True)
        return pl.select(
            pl.when(labels != "").then("{" + labels + "}").otherwise(pl.lit(""))
        ).to_series()

    @cached_property
    def _words(self) -> set[str]:
        """The columns that hold more words than numbers."""
        sample = self._fields.table.sample
        cells = pl.concat(sample.get_columns(), rechunk=True).str.normalize("NFKC")
        number, gap = cells.str.contains(_NUMBER), cells.str.contains(_GAP)
        lead = ((~number & ~gap).cast(pl.Int32) - number.cast(pl.Int32)).fill_null(0)
        leads = lead.reshape((sample.width, sample.height)).arr.sum()
        return {column for column, words in zip(sample.columns, leads, strict=True) if words > 0}
