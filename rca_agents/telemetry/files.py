"""Telemetry on disk becomes a snapshot, through the cache."""

import os
import re
import weakref
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from rca_agents.errors import InputError
from rca_agents.schema.source import FileSource, SnapshotInfo
from rca_agents.schema.vocabulary import Frozen
from rca_agents.telemetry import cache
from rca_agents.telemetry.assembly import assemble
from rca_agents.telemetry.conversion import Conversion
from rca_agents.telemetry.selection import Selection, Window, select
from rca_agents.telemetry.snapshot import INFO_FILE, Snapshot

# A folder named for a day or a signal keeps its name; any other may be named for its fault.
_NEUTRAL = re.compile(r"\d{4}[-_]\d\d[-_]\d\d|telemetry|history|(metric|log|trace|span|change)s?")


class _Summary(Frozen):
    conversions: list[Conversion]


def load(source: FileSource, window: Window | None = None) -> Snapshot:
    """The cache keeps the snapshot for as long as the returned object lives."""
    return understand(source, window)[0]


def understand(
    source: FileSource, window: Window | None = None
) -> tuple[Snapshot, list[tuple[str, Conversion]]]:
    """The snapshot, and what was made of each file."""
    if kept := _kept_snapshot(source.root):
        return kept, []
    selection = select(source, window)
    pieces = list(selection.pieces(window))
    built = False

    def build(folder: Path) -> str:
        nonlocal built
        built = True
        return _Summary(conversions=assemble(selection, pieces, folder)).model_dump_json()

    key = cache.key_of([piece.key for piece in pieces], selection.mapping.aliases)
    with ExitStack() as holding:
        folder, summary = holding.enter_context(cache.entry(key, build))
        if built:
            cache.trim()
        conversions = _Summary.model_validate_json(summary).conversions
        named = [(piece.name, one) for piece, one in zip(pieces, conversions, strict=True)]
        snapshot = Snapshot(folder)
        snapshot.info = _with_file_names(snapshot.info, selection, named)
        weakref.finalize(snapshot, holding.pop_all().close)
    return snapshot, named


def raw_files(source: FileSource, window: Window | None = None) -> dict[str, Path]:
    """The telemetry files themselves, never a label, under names that give nothing away."""
    if kept := _kept_snapshot(source.root):
        parts = sorted(kept.path.glob("*/*.parquet"))
        return {part.relative_to(kept.path).as_posix(): part for part in parts}
    numbered: dict[Path, str] = {}

    def neutral(folder: Path) -> str:
        if _NEUTRAL.fullmatch(folder.name):
            return folder.name
        return numbered.setdefault(folder, f"part{len(numbered) + 1}")

    return {
        "/".join((*map(neutral, reversed(Path(name).parents[:-1])), path.name)): path.resolve()
        for name, (path, _) in select(source, window).files.items()
    }


def _kept_snapshot(root: Path) -> Snapshot | None:
    """A snapshot folder, or the latest one in the folder of a live run."""
    infos = [root / INFO_FILE]
    if (root / "run.json").is_file():
        infos += sorted(root.glob(f"snapshot*/**/{INFO_FILE}"), key=os.path.getmtime, reverse=True)
    info = next(filter(Path.is_file, infos), None)
    # Other programs have a snapshot.json too.
    if not (info and (info.parent / "components").is_dir()):
        return None
    snapshot = Snapshot(info.parent.resolve())
    try:
        intact = all(
            snapshot.table(signal).select(pl.len()).collect().item() == stated.rows
            for signal, stated in snapshot.info.signals.items()
        )
    except (ValueError, pl.exceptions.PolarsError):
        intact = False
    if not intact:
        raise InputError(f"{info.parent}: the snapshot is damaged. Fetch or copy it again.")
    return snapshot


def _with_file_names(
    info: SnapshotInfo, selection: Selection, conversions: list[tuple[str, Conversion]]
) -> SnapshotInfo:
    """A file's name may tell the fault, so names stay out of the folder that kernels see."""
    skipped: Counter[str] = Counter()
    for name, conversion in conversions:
        skipped[name] += conversion.skipped
    notes = info.notes
    if unread := len(selection.not_understood):
        notes += (f"Files not understood, and left out: {unread}. `rca inspect` says why.",)
    ignored = dict(sorted(selection.ignored.items()))
    return info.model_copy(
        update={"skipped_rows": dict(+skipped), "ignored_files": ignored, "notes": notes}
    )
