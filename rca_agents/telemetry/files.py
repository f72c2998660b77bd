"""Telemetry on disk becomes a snapshot, through the cache."""

import os
import shutil
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache as memoised
from functools import partial
from pathlib import Path

import polars as pl

from rca_agents.errors import InputError
from rca_agents.schema.source import FileSource, SnapshotInfo
from rca_agents.schema.vocabulary import Frozen
from rca_agents.telemetry import cache
from rca_agents.telemetry.conversion import Conversion, check_series, convert
from rca_agents.telemetry.discovery import discover
from rca_agents.telemetry.mapping import Mapping, Rule, mapping_of
from rca_agents.telemetry.readers.layout import NotTelemetryError, Reading
from rca_agents.telemetry.recognition import NotUnderstoodError, Recognised, recognise
from rca_agents.telemetry.reconciliation import drop_repeats, unify_names
from rca_agents.telemetry.snapshot import INFO_FILE, Snapshot
from rca_agents.telemetry.tabular.delimited import Delimited
from rca_agents.telemetry.writer import complete

Window = tuple[datetime, datetime]

# Where there are files for each day, those this near to the window give its baseline.
BASELINE_MARGIN = timedelta(hours=2)
_MAPPING_HINT = "Name the columns in a file given with --mapping (see docs/files.md)."


class _Converted(Frozen):
    files: dict[str, Conversion]


@dataclass
class _Plan:
    root: Path
    mapping: Mapping
    files: dict[str, Path] = field(default_factory=dict)
    recognised: dict[str, Recognised] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    not_understood: list[str] = field(default_factory=list)


def load(source: FileSource, window: Window | None = None) -> Snapshot:
    """The cache keeps the snapshot for as long as the returned object lives."""
    return understand(source, window)[0]


def understand(
    source: FileSource, window: Window | None = None
) -> tuple[Snapshot, dict[str, Conversion]]:
    """The snapshot, and what was made of each file."""
    if kept := _kept_snapshot(source.root):
        return kept, {}
    plan = _plan(source, window)
    keys = {name: _file_key(path, plan.mapping.rule(name)) for name, path in plan.files.items()}
    built = []

    def build(folder: Path) -> str:
        built.append(folder)
        return _assemble(plan, keys, folder).model_dump_json()

    with ExitStack() as holding:
        key = cache.key_of(keys, plan.mapping.aliases)
        folder, summary = holding.enter_context(cache.entry(key, build))
        if built:
            cache.trim()
        snapshot, conversions = Snapshot(folder), _Converted.model_validate_json(summary).files
        snapshot.info = _with_file_names(snapshot.info, plan, conversions)
        weakref.finalize(snapshot, holding.pop_all().close)
    return snapshot, conversions


def raw_files(source: FileSource, window: Window | None = None) -> dict[str, Path]:
    """The telemetry files themselves, never a label, under names that give nothing away."""
    if kept := _kept_snapshot(source.root):
        return {
            part.relative_to(kept.path).as_posix(): part
            for part in sorted(kept.path.glob("*/*.parquet"))
        }
    named: dict[str, Path] = {}
    numbers: dict[Path, str] = {}
    for name, path in _plan(source, window).files.items():
        parts = [_neutral(parent, numbers) for parent in reversed(Path(name).parents[:-1])]
        named["/".join((*parts, path.name))] = path.resolve()
    return named


def _neutral(folder: Path, numbers: dict[Path, str]) -> str:
    """A folder named for a day or a signal keeps its name; any other may be named for its fault."""
    signals = (
        "telemetry",
        "metric",
        "metrics",
        "log",
        "logs",
        "trace",
        "traces",
        "spans",
        "history",
    )
    if folder.name in signals or (len(folder.name) == 10 and not folder.name.strip("0123456789_-")):
        return folder.name
    return numbers.setdefault(folder, f"part{len(numbers) + 1}")


def _kept_snapshot(root: Path) -> Snapshot | None:
    """A snapshot folder, or the latest one in the folder of a live run."""
    inside = (
        sorted(root.glob(f"snapshot*/**/{INFO_FILE}"), key=os.path.getmtime)
        if (root / "run.json").is_file()
        else []
    )
    for info in (root / INFO_FILE, *reversed(inside)):
        if info.is_file():
            snapshot = Snapshot(info.parent.resolve())
            try:
                for signal in (*snapshot.info.signals, "components"):
                    snapshot.table(signal).select(pl.len()).collect()
            except (ValueError, pl.exceptions.PolarsError) as error:
                raise InputError(
                    f"{info.parent}: the snapshot is damaged. Fetch or copy it again."
                ) from error
            return snapshot
    return None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Readers of values do not know which file they are in."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except PermissionError as error:
        raise InputError(
            f"{error.filename or path}: {error.strerror}. Check its permissions."
        ) from error


def _plan(source: FileSource, window: Window | None) -> _Plan:
    with _naming(source.root):
        found, ignored = discover(source)
    plan = _Plan(source.root, mapping_of(source), ignored=ignored)
    elsewhen: list[datetime] = []
    for name, path in found.items():
        rule = plan.mapping.rule(name)
        try:
            if rule.signal == "ignore":
                raise NotTelemetryError("the mapping says to ignore it")
            with _naming(path):
                recognised = recognise(path, rule)
                extent = _extent(recognised, rule) if window else None
            if (
                window
                and extent
                and not (
                    extent[0] - BASELINE_MARGIN < window[1]
                    and window[0] < extent[1] + BASELINE_MARGIN
                )
            ):
                elsewhen += extent
                raise NotTelemetryError("far from the window")
        except NotTelemetryError as reason:
            plan.ignored[name] = str(reason)
            plan.not_understood += [name] * isinstance(reason, NotUnderstoodError)
        else:
            plan.files[name], plan.recognised[name] = path, recognised
    if elsewhen and not plan.files:
        raise InputError(
            f"{source.root}: no telemetry in the window; it runs from {min(elsewhen):%Y-%m-%d %H:%M} "
            f"to {max(elsewhen):%Y-%m-%d %H:%M} UTC. Check --start, --end and --timezone."
        )
    if not plan.files:
        raise InputError(_nothing_found(plan))
    return plan


def _nothing_found(plan: _Plan) -> str:
    name = next(iter(plan.not_understood or plan.ignored), None)
    why = f" ({name}: {plan.ignored[name]})" if name else ""
    remedy = (
        _MAPPING_HINT
        if plan.not_understood
        else "Give CSV, TSV, JSON Lines or Parquet files of metrics, logs, spans or changes."
    )
    return f"{plan.root}: no telemetry in a known format{why}. {remedy}"


def _extent(recognised: Recognised, rule: Rule) -> Window | None:
    """The times that a daily file covers, from rows all over it."""
    column, table = recognised.layout.daily, recognised.table
    if not column or not isinstance(table, Delimited) or (rows := table.probe()) is None:
        return None
    times = Reading(rule).times(rows[column]).drop_nulls().sort()
    return (times[0], times[-1]) if len(times) else None


@memoised
def _reader_version() -> str:
    """Any edit to a reader makes what the cache holds stale."""
    package = Path(__file__).parent
    return cache.key_of(
        pl.__version__, *(path.read_bytes() for path in sorted(package.rglob("*.py")))
    )


def _file_key(path: Path, rule: Rule) -> str:
    status = path.stat()
    # ctime also moves when a tool restores the old mtime after writing.
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return cache.key_of(
        _reader_version(), str(path.resolve()), path.name, stamp, rule.model_dump_json()
    )


def _assemble(plan: _Plan, keys: dict[str, str], folder: Path) -> _Converted:
    conversions = {}
    for number, (name, path) in enumerate(plan.files.items()):
        build = partial(_convert, path, plan.recognised[name], plan.mapping.rule(name))
        with cache.entry(keys[name], build) as (parts, summary):
            conversions[name] = Conversion.model_validate_json(summary)
            for part in parts.glob("*/*.parquet"):
                _share(part, folder / part.parent.name / f"{number:05}-{part.name}")
    each = conversions.values()
    aliases = {alias: name for one in each for alias, name in one.aliases.items()}
    unify_names(folder, aliases | plan.mapping.aliases)
    repeated = drop_repeats(folder) + sum(one.repeated for one in each)
    skipped = sum(one.skipped for one in each)
    notes = sorted({note for one in each for note in one.notes})
    notes += [f"Malformed rows were skipped: {skipped:,}."] * bool(skipped)
    notes += [f"Repeated rows were counted once: {repeated:,}."] * bool(repeated)
    formats = {one.format for one in each}
    info = SnapshotInfo(
        formats=tuple(
            sorted(f for f in formats if not any(other.startswith(f"{f} ") for other in formats))
        ),
        fingerprint=cache.key_of([(one.checksum, one.rows, one.notes) for one in each])[:16],
        notes=tuple(notes),
    )
    if sum(one.rows.get("metrics", 0) > 0 for one in each) > 1:
        series = (
            Snapshot(folder).table("metrics").select("component", "name").unique().select(pl.len())
        )
        check_series(plan.root, series.collect(engine="streaming").item())
    if not complete(folder, info).info.signals:
        why = (
            f"all {skipped:,} rows are malformed"
            if skipped
            else "the files hold no metrics, logs, spans or changes"
        )
        raise InputError(f"{plan.root}: {why}. Check the times and values. {_MAPPING_HINT}")
    return _Converted(files=conversions)


def _convert(path: Path, recognised: Recognised, rule: Rule, folder: Path) -> str:
    with _naming(path):
        return convert(path, recognised.layout, rule, folder).model_dump_json()


def _share(part: Path, link: Path) -> None:
    link.parent.mkdir(exist_ok=True)
    try:
        link.hardlink_to(part)
    except OSError:  # a file system without hard links
        shutil.copyfile(part, link)


def _with_file_names(
    info: SnapshotInfo, plan: _Plan, conversions: dict[str, Conversion]
) -> SnapshotInfo:
    """A file's name may tell the fault, so names stay out of the folder that kernels see."""
    notes = info.notes
    if plan.not_understood:
        notes += (
            f"Files left out because they were not understood: {len(plan.not_understood)}. `rca inspect` says why.",
        )
    return info.model_copy(
        update={
            "skipped_rows": {name: one.skipped for name, one in conversions.items() if one.skipped},
            "ignored_files": dict(sorted(plan.ignored.items())),
            "notes": notes,
        }
    )
