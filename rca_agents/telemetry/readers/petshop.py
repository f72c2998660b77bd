"""PetShop's metrics, under three header rows, and its call graph, an adjacency matrix."""

import polars as pl

from rca_agents.telemetry.readers.layout import Layout, Reading, Tables, by_chunk
from rca_agents.telemetry.readers.wide import melt
from rca_agents.telemetry.tabular.delimited import as_written
from rca_agents.telemetry.tabular.headers import key
from rca_agents.telemetry.tabular.table import Table

_HEADER_ROWS = ("metric", "statistic", "unixtimestamp")


def recognise(table: Table) -> Layout | None:
    first = table.sample.to_series(0).fill_null("").to_list()
    if tuple(map(key, first[:2])) == _HEADER_ROWS[:2]:
        return _metrics(table)
    callees = {name.casefold() for name in table.columns[1:] if any(map(str.isalpha, name))}
    is_matrix = sum(name.casefold() in callees for name in first) * 2 > len(first)
    return _graph(table) if is_matrix else None


def _metrics(table: Table) -> Layout:
    metrics, statistics = table.sample.row(0, named=True), table.sample.row(1, named=True)
    names = {
        column: f"{metrics[column]}_{statistics[column]}"
        for column in table.columns[1:]
        if as_written(column) and metrics[column]
    }

    def convert(frame: pl.DataFrame, reading: Reading) -> Tables:
        label = frame.to_series(0).fill_null("").str.to_lowercase().str.replace_all("[ _-]", "")
        frame = frame.filter(~label.is_in(_HEADER_ROWS))
        if not (frame.height and names):
            return {}
        times = reading.times(frame.to_series(0))
        return {"metrics": melt(frame, times, names, list(map(as_written, names)), reading)}

    return Layout("PetShop", by_chunk(table, names, convert))


def _graph(table: Table) -> Layout:
    callees = [column for column in table.columns[1:] if as_written(column)]

    def convert(frame: pl.DataFrame, reading: Reading) -> Tables:
        callers = frame.to_series(0)
        names = {name.casefold(): name for name in callers.drop_nulls()}
        cells = frame.rename({table.columns[0]: "\0"}).unpivot(callees, index="\0")
        weights = reading.numbers(cells["value"]).fill_nan(0)
        reading.skipped += cells.filter(weights.is_null())["\0"].n_unique()
        spelt = {c: c if c in callers else names.get(c.casefold(), c) for c in callees}
        called = cells.filter(
            weights != 0, pl.col("\0").str.to_lowercase().is_in([c.lower() for c in callees])
        )
        return {"calls": called.select(caller="\0", callee=pl.col("variable").replace(spelt))}

    return Layout("PetShop", by_chunk(table, callees, convert))
