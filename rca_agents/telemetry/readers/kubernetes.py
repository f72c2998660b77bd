"""Kubernetes events (`kubectl get events -o json`) and audit logs, as changes."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from rca_agents.telemetry.limits import MAX_NESTING
from rca_agents.telemetry.readers.layout import Layout, Reading, Tables
from rca_agents.telemetry.tabular.objects import Objects, text_series

_Object = dict[str, Any]
_Row = tuple[str, dict[str, Any]]  # a table's name, and a row of it

# A pod's ordinary life follows from changes, and is not one. With warnings, it goes to the logs.
_CHANGE_REASONS = re.compile(
    r"(?i).*(scal|roll|deploy|upgrad|updat|config|patch|reload|resiz|cordon|drain|schedulable|sync"
    r"|install|promot|evict|preempt|reboot).*"
)
_SCALED = re.compile(r"Scaled (up|down) replica set (\S+)")
_WRITES = ("create", "update", "patch", "delete")
# The cluster's own bookkeeping, which fills an audit log and changes nothing.
_BOOKKEEPING = re.compile(
    r"leases|events|endpoints|endpointslices|controllerrevisions|bindings|.*reviews|"
    r"certificatesigningrequests"
)
_MADE_BY_CONTROLLERS = ("pods", "replicasets", "jobs")
_HIDDEN = "(hidden)"
_SENSITIVE = re.compile(r"(?i)secret|passw|token|credential|api_?key|private_?key")


def recognise(objects: Objects) -> Layout | None:
    if not re.search(r'"(auditID|involvedObject|regarding)"', objects.opening):
        return None
    first = next(filter(None, _items(objects)), {})
    if "auditID" in first:
        return _layout("Kubernetes audit log", objects, lambda: _Audit().rows)
    if "involvedObject" in first or "regarding" in first:
        return _layout("Kubernetes events", objects, lambda: _event_rows)
    return None


def _items(objects: Objects) -> Iterator[_Object | None]:
    for value in objects:
        items = value.get("items") if value else None
        for item in items if isinstance(items, list) else [value]:
            yield item if isinstance(item, dict) else None


def _layout(
    name: str, objects: Objects, begin: Callable[[], Callable[[_Object], Iterator[_Row]]]
) -> Layout:
    def read(reading: Reading) -> Iterator[Tables]:
        rows_of = begin()
        rows: dict[str, list[dict[str, Any]]] = {"changes": [], "logs": []}
        for item in _items(objects):
            try:
                for table, row in list(rows_of(item or {})):
                    rows[table].append(row)
                target = _target(item or {})
                if isinstance(target.get("uid"), str) and isinstance(target.get("name"), str):
                    reading.aliases[target["uid"]] = target["name"]
            except (KeyError, TypeError, AttributeError, ValueError):
                reading.skipped += 1
        for table, found in rows.items():
            if found:
                texts = [text_series(key, [_text(row[key]) for row in found]) for key in found[0]]
                frame = pl.DataFrame(texts).unique(maintain_order=True)
                yield {table: frame.with_columns(time=reading.times(frame["time"]))}

    return Layout(name, read)


def _text(value: object) -> str | None:
    return (
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )


def _target(item: _Object) -> _Object:
    return item.get("involvedObject") or item.get("regarding") or item.get("objectRef") or {}


def _change(
    time: object, component: object, actor: object, field: str, old: object, new: object
) -> _Row:
    row = {"time": time, "component": component, "actor": actor}
    return "changes", {**row, "field": field, "old": old, "new": new}


def _event_rows(event: _Object) -> Iterator[_Row]:
    name, reason = _target(event)["name"], event.get("reason") or ""
    message = event.get("message") or event.get("note") or ""
    source = event.get("source") or event.get("deprecatedSource") or {}
    actor = (
        source.get("component")
        or event.get("reportingComponent")
        or event.get("reportingController")
    )
    # Kubernetes folds repeats into one event, and keeps the times of the first and the last.
    first = (
        event.get("firstTimestamp")
        or event.get("eventTime")
        or event.get("deprecatedFirstTimestamp")
    )
    last = event.get("lastTimestamp") or (event.get("series") or {}).get("lastObservedTime")
    times = [time for time in (first, last or event.get("deprecatedLastTimestamp")) if time]
    warning = event.get("type") == "Warning"
    for time in dict.fromkeys(times or [event["metadata"]["creationTimestamp"]]):
        if warning or not _CHANGE_REASONS.fullmatch(reason):
            line = {"level": "WARN" if warning else "INFO", "message": f"{reason}: {message}"}
            yield "logs", {"time": time, "component": name, **line}
        else:
            yield _change(time, name, actor, *_what_changed(reason, message))


def _what_changed(reason: str, message: str) -> tuple[str, str | None, str]:
    old, new = re.search(r"\bfrom (\d+)", message), re.search(r"(?:\bto|New size:) (\d+)", message)
    scaled = _SCALED.search(message)
    if scaled and scaled[1] == "up" and (not old or old[1] == "0"):
        return "replica set", None, scaled[2]  # a new one comes up: a rollout
    if new and (scaled or "New size:" in message):
        return "replicas", old[1] if old else None, new[1]
    return reason, None, message


class _Audit:
    """A log holds no old values, so we remember what it last showed of each object."""

    def __init__(self) -> None:
        self._shown: dict[tuple[str, ...], dict[str, object]] = {}

    def rows(self, entry: _Object) -> Iterator[_Row]:
        verb, target = entry["verb"], _target(entry)
        resource, part = target.get("resource") or "", target.get("subresource")
        user = (entry.get("impersonatedUser") or entry.get("user") or {}).get("username") or ""
        if (
            not resource
            or _BOOKKEEPING.fullmatch(resource)
            or part not in (None, "", "scale", "eviction", "resize")
            or (
                resource in _MADE_BY_CONTROLLERS
                and not part
                and re.match("system:(node|kube|serviceaccount:kube-system)", user)
            )
            or entry.get("stage", "ResponseComplete") != "ResponseComplete"
            or (entry.get("responseStatus") or {}).get("code", 200) >= 300
            or "dryRun=" in entry.get("requestURI", "")
        ):
            return
        request, response = entry.get("requestObject"), entry.get("responseObject")
        bodies = [body for body in (response, request) if isinstance(body, dict)]
        name = target.get("name") or next(
            (b["metadata"].get("name") for b in bodies if "metadata" in b), None
        )
        if not name:
            return
        shown = self._shown.setdefault((resource, target.get("namespace") or "", name), {})
        before, result = dict(shown), _settings(response)
        asked = _settings(request) or (result if before or part else {})
        shown |= asked | result
        if verb not in _WRITES:
            return
        time = entry.get("requestReceivedTimestamp") or entry["stageTimestamp"]
        changed = {field: new for field, new in asked.items() if before.get(field) != new}
        # A whole object, with nothing to compare it to, does not tell which field changed.
        whole = verb != "patch" and part != "scale" and not before
        if verb in ("create", "delete") or not asked or (whole and len(asked) > 1):
            images = ", ".join(str(new) for field, new in asked.items() if field.endswith(".image"))
            action = part if part == "eviction" else verb
            yield _change(time, name, user, f"{action} {resource}", None, images or None)
            changed = {}
        if verb == "delete":
            shown.clear()
        for field, new in changed.items():
            old = before.get(field)
            if resource == "secrets" or _SENSITIVE.search(field):
                old, new = old and _HIDDEN, _HIDDEN
            yield _change(time, name, user, field, old, new)


def _settings(body: object) -> dict[str, object]:
    """What an object or a patch sets, under short names: `containers[cart].image`."""
    leaves: dict[str, object] = {}
    if isinstance(body, list):  # a JSON patch
        for step in body:
            if step["op"] != "test":
                path = re.sub(
                    r"\.(\d+)(?=\.|$)", r"[\1]", step["path"].strip("/").replace("/", ".")
                )
                leaves.update(_leaves(path, step.get("value"), 0))
    elif isinstance(body, dict):
        for section in ("spec", "data", "stringData"):
            if section in body:
                leaves.update(_leaves(section, body[section], 0))
    return {
        re.sub(r"^(spec\.(template\.(spec\.)?)?|data\.)", "", path): value
        for path, value in leaves.items()
    }


def _leaves(path: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
    if depth > MAX_NESTING:
        raise ValueError(path)
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("$"):  # a directive of a strategic merge patch
                yield from _leaves(f"{path}.{key}", inner, depth + 1)
    elif (
        isinstance(value, list)
        and value
        and all(isinstance(v, dict) and "name" in v for v in value)
    ):
        for item in value:
            rest = {key: inner for key, inner in item.items() if key != "name"}
            inner = rest["value"] if set(rest) == {"value"} else rest
            yield from _leaves(f"{path}[{item['name']}]", inner, depth + 1)
    else:
        yield path, value
