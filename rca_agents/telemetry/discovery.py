"""Finds the files under a path that may be telemetry, and sets labels aside unopened."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rca_agents.errors import InputError
from rca_agents.schema.source import FileSource
from rca_agents.telemetry.cache import cache_folder
from rca_agents.telemetry.limits import MAX_FILES, LimitError
from rca_agents.telemetry.recognition import LABELS
from rca_agents.telemetry.snapshot import INFO_FILE

_LABEL_FILE = re.compile(
    r"(?i)(query|record|predictions?|scores|labels?|cases|answers?|(.*[-_])?ground[-_]?truth.*"
    r"|root[-_]?causes?.*|.*fault[-_]list|faults|inject[-_]time|target)\.\w+(\.gz)?"
)
_NOT_DATA = re.compile(
    r"(?i).*\.(md|rst|html?|pdf|png|jpe?g|svg|py|ipynb|sh|toml|ya?ml|js|css|lock)"
    r"|licen[cs]e(\.txt)?|makefile"
)
_OUR_OUTPUT = (INFO_FILE, "run.json", "batch.json", "ablation.json")


def discover(source: FileSource) -> tuple[dict[str, Path], dict[str, str]]:
    """The files to look into, and the reason for each that is not; both by path under the root."""
    root = source.root
    starts = [root] if source.files is None else [root / name for name in source.files]
    for start in starts:
        if not start.exists():
            raise InputError(f"{start}: no such file or folder. Check the path.")
    found: dict[str, Path] = {}
    ignored: dict[str, str] = {}
    seen: set[tuple[int, int]] = set()
    for start in starts:
        for path, reason in _walk(start, seen):
            name = path.name if path == root else Path(os.path.relpath(path, root)).as_posix()
            name = name.encode(errors="replace").decode()
            if reason:
                ignored[name] = reason
            else:
                found[name] = path
            if len(found) + len(ignored) > MAX_FILES:
                raise LimitError(
                    f"{root}: over the limit of {MAX_FILES:,} files. "
                    "Give the folder of the telemetry itself."
                )
    return dict(sorted(found.items())), ignored


def _is_ours(folder: Path) -> bool:
    with suppress(OSError):
        return any((folder / name).exists() for name in _OUR_OUTPUT) or folder.samefile(
            cache_folder()
        )
    return False


def _walk(path: Path, seen: set[tuple[int, int]]) -> Iterator[tuple[Path, str | None]]:
    """Links are followed, and whatever they lead to is visited once."""
    try:
        status = path.stat()
    except OSError as error:
        yield path, f"cannot be opened: {error.strerror}"
        return
    if (status.st_dev, status.st_ino) in seen:
        return
    seen.add((status.st_dev, status.st_ino))
    if path.is_dir():
        for child in sorted(path.iterdir()):
            if child.name.startswith((".", "~$")) or child.name in ("__MACOSX", "__pycache__"):
                continue
            if _is_ours(child):
                yield child, "a folder that rca wrote"
            else:
                yield from _walk(child, seen)
    elif not path.is_file():
        yield path, "not a regular file; save the data to one"
    elif _LABEL_FILE.fullmatch(path.name):
        yield path, LABELS
    else:
        yield path, "not a data file" if _NOT_DATA.fullmatch(path.name) else None
