"""What only shows when files meet: rows that two of them hold, and two names for one component."""

import re
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from rca_agents.schema.vocabulary import SIGNALS
from rca_agents.telemetry.components import service_of
from rca_agents.telemetry.snapshot import Snapshot
from rca_agents.telemetry.writer import write_part

# Comparing rows across parts takes memory for all of them. Above this, only rows that lie within
# one block of one file are compared.
MAX_COMPARED_ROWS = 1_000_000
_NAMING = {
    **dict.fromkeys(SIGNALS, ("component",)),
    "calls": ("caller", "callee"),
    "components": ("name",),
}
# What people append to a workload's name for its ReplicaSet, autoscaler or configuration.
_APPENDAGE = re.compile(
    r"[-_.](?:(?=[a-z]*\d)[0-9a-z]{8,10}|[bcdfghjklmnpqrstvwxz]{8,10}|hpa|autoscaler|scaler|config|configmap|cm|conf|"
    r"settings|env|flags|secrets?|svc|service|deploy|deployment)$"
)


def drop_repeats(folder: Path) -> int:
    """Remove rows that an earlier part holds too, and count them."""
    dropped = 0
    for signal in SIGNALS:
        parts = sorted((folder / signal).glob("*.parquet"))
        table = Snapshot(folder).table(signal)
        if len(parts) < 2 or table.select(pl.len()).collect().item() > MAX_COMPARED_ROWS:
            continue
        # Log lines that one file keeps apart, by an id for instance, may be equal in our columns.
        origins = [part.name.partition("-")[0] if signal == "logs" else part.name for part in parts]
        hashes = pl.concat(
            pl.read_parquet(part, glob=False).hash_rows().to_frame("row")
            .with_columns(part=pl.lit(number, pl.Int32), origin=pl.lit(origins.index(origin), pl.Int32))
            for number, (part, origin) in enumerate(zip(parts, origins, strict=True))
        )  # fmt: skip
        if hashes["row"].n_unique() == hashes.height:
            continue
        marked = hashes.select("part", first=pl.col("origin") == pl.col("origin").min().over("row"))
        for (number,), marks in marked.group_by("part"):
            if not marks["first"].all():
                write_part(
                    parts[number], pl.read_parquet(parts[number], glob=False).filter(marks["first"])
                )
                dropped += int((~marks["first"]).sum())
    return dropped


def unify_names(folder: Path, aliases: Mapping[str, str]) -> None:
    """Apply the aliases everywhere, then give each change the name that the telemetry uses."""
    for table in _NAMING if aliases else ():
        _rename(folder, table, aliases)
    snapshot = Snapshot(folder)
    changed = _names(snapshot.table("changes"))
    if not changed:
        return
    known = {
        name for signal in SIGNALS if signal != "changes" for name in _names(snapshot.table(signal))
    }
    stated = snapshot.table("components").collect()
    known |= {
        *map(service_of, known),
        *stated["name"],
        *stated["service"].drop_nulls(),
        *stated["node"].drop_nulls(),
    }
    by_case = {name.casefold(): name for name in sorted(known)}
    _rename(
        folder,
        "changes",
        {name: name if name in known else _resolve(name, by_case) for name in changed},
    )


def _resolve(name: str, known: Mapping[str, str]) -> str:
    bare = re.split(r"[/:]", name.rstrip("/"))[-1] or name  # deployment/cart, shop/cart, an ARN
    bare = re.sub(r"\.[\w-]+\.svc(\.cluster\.local)?$", "", bare)
    for spelt in (name, bare, service_of(bare), _APPENDAGE.sub("", bare)):
        if spelt.casefold() in known:
            return known[spelt.casefold()]
    return name


def _names(table: pl.LazyFrame) -> list[str]:
    return (
        table.select(pl.col("component").unique())
        .collect(engine="streaming")["component"]
        .to_list()
    )


def _rename(folder: Path, table: str, names: Mapping[str, str]) -> None:
    columns = pl.col(_NAMING[table])
    for part in (folder / table).glob("*.parquet"):
        frame = pl.read_parquet(part, glob=False)
        if not (renamed := frame.with_columns(columns.replace(dict(names)))).equals(frame):
            write_part(part, renamed)
