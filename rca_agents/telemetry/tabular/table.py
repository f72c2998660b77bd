"""What CSV, JSON and Parquet files have in common."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Protocol

import polars as pl

from rca_agents.telemetry.limits import MAX_COLUMNS, LimitError

SAMPLE_ROWS = 100  # enough to tell a column of times or numbers from one of words
BLOCK_BYTES = 8 * 2**20  # a block is in memory several times over while it is converted


class Table(Protocol):
    """Rows of text, without spaces around it. An empty cell is null."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names, made unique."""

    @property
    def sample(self) -> pl.DataFrame:
        """The first rows."""

    def chunks(self, required: Collection[str]) -> Iterator[tuple[pl.DataFrame, int]]:
        """Some rows, and how many beside them were malformed or ended before a required column."""


def check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"{path}: over the limit of {MAX_COLUMNS:,} columns. Split it, or export it in long "
            "form: time, service, metric, value."
        )


def tidy(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.all().str.strip_chars()
    return frame.select(pl.when(text != "").then(text).name.keep())
