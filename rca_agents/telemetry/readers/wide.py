"""Metrics with a column for each series."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from rca_agents.telemetry.readers.layout import Reading

# Words with which a metric's name begins, and which a component's name seldom holds.
_METRIC_WORD = re.compile(
    r"(?i)(?:cpu|mem|memory|rss|heap|jvm|gc|disk|diskio|fs|io|net|network|socket|tcp|http|grpc|"
    r"latency|lat|duration|response|p\d\d+|errors?|err|requests?|req|rps|qps|throughput|workload|"
    r"load|success|availability|restarts?|threads?|connections?|container|istio|packets?)(?![a-z])"
)
_LABEL = re.compile(r'([\w.]+) ?= ?"([^"]*)"')
_OWNER_LABELS = (
    "pod", "pod_name", "k8s_pod_name", "service", "service_name", "app", "deployment", "container",
    "component", "node", "instance", "job",
)  # fmt: skip


def melt(
    frame: pl.DataFrame,
    times: pl.Series,
    names: Mapping[str, str],
    components: pl.Series | Sequence[str],
    reading: Reading,
    labels: pl.Series | str = "",
) -> pl.DataFrame:
    """Long rows of the named columns. `components` goes by row if a Series, else by column."""
    by_row = isinstance(components, pl.Series)
    cell = pl.int_range(frame.height * len(names), eager=True, dtype=pl.UInt32)
    row, column = cell % frame.height, cell // frame.height
    name = pl.Series(list(names.values()), dtype=pl.String).gather(column)
    long = pl.DataFrame(
        {
            "time": times.gather(row),
            "component": pl.Series(components, dtype=pl.String).gather(row if by_row else column),
            "name": name if isinstance(labels, str) else name + labels.gather(row),
            "value": reading.numbers(pl.concat(map(frame.get_column, names), rechunk=True)),
        }
    )
    if not any(part.has_nulls() for part in long):
        return long
    # A column without one number holds remarks, and does not make its rows malformed.
    numeric = column.is_in(column.filter(long["value"].is_finite()).unique().implode())
    keyless = long["time"].is_null() | long["component"].is_null()
    reading.skipped += row.filter(keyless | (long["value"].is_null() & numeric)).n_unique()
    return long.drop_nulls()


def split_series(headers: Sequence[str], title: str, pattern: str | None) -> list[tuple[str, str]]:
    """The component and metric of each header. The file's title stands in for a missing half."""
    certain = [_certain(header, title, pattern) for header in headers]
    known = {pair[0] for pair in certain if pair}
    return [
        pair or _guessed(header, title, known)
        for header, pair in zip(headers, certain, strict=True)
    ]


def _certain(header: str, title: str, pattern: str | None) -> tuple[str, str] | None:
    if pattern and (cut := re.fullmatch(pattern, header)):
        return cut["component"] or title, cut["name"] or title
    if labels := dict(_LABEL.findall(header)):
        owner = next((label for label in _OWNER_LABELS if labels.get(label)), None)
        component = labels.pop(owner) if owner else title
        name = labels.pop("__name__", None) or header.partition("{")[0].strip() or title
        rest = ",".join(f"{label}={value}" for label, value in sorted(labels.items()))
        return component, f"{name}{{{rest}}}" if rest else name
    for joint in re.finditer(r"\s*[_.:/|]\s*|\s+-\s+|\s+", header):
        component, name = header[: joint.start()], header[joint.end() :]
        if component and _METRIC_WORD.match(name) and not _METRIC_WORD.fullmatch(component):
            return component, name
    return None


def _guessed(header: str, title: str, known: set[str]) -> tuple[str, str]:
    joints = [
        joint for joint in re.finditer(r"\s*[_:/|]\s*|\s+-\s+|[\s.-]", header) if joint.start()
    ]
    for joint in reversed(joints):
        if header[: joint.start()] in known and joint.end() < len(header):
            return header[: joint.start()], header[joint.end() :]
    if _METRIC_WORD.search(title) and not _METRIC_WORD.fullmatch(header) and not known:
        return header, title  # a panel about one metric, with a line for each component
    if _METRIC_WORD.match(header) and "-" not in header.partition("_")[0]:
        return title, header
    if cut := re.fullmatch(r"(.+?(?:_\d+)?)(?:_|: | - |/)(\D.*)", header):
        return cut[1], cut[2]
    if cut := re.fullmatch(rf"(.+?)-({_METRIC_WORD.pattern.removeprefix('(?i)')}.*)", header, re.I):
        return cut[1], cut[2]
    return header, title
