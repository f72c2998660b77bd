"""One kernel's folder on the host. It writes only in `writable`, where the host opens no file."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from rca_agents.errors import RcaError
from rca_agents.sandbox.keeper import remove
from rca_agents.sandbox.limits import MIB

_PREFIX = "rca-kernel-"
_LONGEST_PARENT = 70
"""A socket's path has about 100 bytes, and ours add 26 to the folder for temporary files."""
COPIED_BYTES = 128 * MIB
"""Telemetry is copied up to here, since a mount or a link shows its source's path, and in some
datasets that path is the label. Those datasets are small; copying a large one would be slow."""
_UNCLAIMED_SECONDS = 60
"""An empty folder younger than this may be about to be locked by its maker."""


class Scratch:
    def __init__(self) -> None:
        parent = Path(tempfile.gettempdir()).resolve()
        if len(bytes(parent)) > _LONGEST_PARENT:
            parent = Path("/tmp").resolve()
        _remove_abandoned(parent)
        self.root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        self._lock = os.open(self.root, os.O_RDONLY)
        with suppress(OSError):  # where folders cannot be locked, none is taken for abandoned
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.writable = self.root / "scratch"
        self.home = self.writable / "home"
        self.tmp = self.writable / "tmp"
        self.telemetry = self.root / "telemetry"
        self.uncopied: dict[str, Path] = {}
        for folder in (self.home, self.tmp, self.telemetry):
            folder.mkdir(parents=True)

    def stage(self, telemetry: Mapping[str, Path], *, copy: bool, link: bool) -> None:
        """Put in `telemetry` a copy of each entry, else a link to it or a place to mount it on."""
        room = COPIED_BYTES if copy else -1
        for key, given in telemetry.items():
            name = PurePosixPath(key)
            if name.is_absolute() or ".." in name.parts or not name.parts:
                raise RcaError(f"{key!r} is not a relative name for telemetry.")
            source, target = given.resolve(strict=True), self.telemetry / name
            target.parent.mkdir(parents=True, exist_ok=True)
            files = _files(source) if copy else []
            size = sum(file.stat().st_size for file in files)
            if source.is_dir() and (size <= room or not link):
                target.mkdir()
            if size <= room:
                room -= size
                for file in files:
                    copied = target / file.relative_to(source)
                    copied.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copied)
                continue
            self.uncopied[key] = source
            if link:
                target.symlink_to(source)
            elif not source.is_dir():
                target.touch()
        if link:
            (self.home / "telemetry").symlink_to(self.telemetry)

    def remove(self) -> None:
        remove(str(self.root))
        os.close(self._lock)


def _files(source: Path) -> list[Path]:
    """Links inside a folder are left out: they may lead to a label."""
    if not source.is_dir():
        return [source]
    found = (Path(folder, name) for folder, _, names in os.walk(source) for name in names)
    return [path for path in found if path.is_file() and not path.is_symlink()]


def _remove_abandoned(parent: Path) -> None:
    """A folder outlives its lock only if the keeper was killed along with the host."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                status = os.fstat(handle)
                claimed = (
                    any(folder.iterdir()) or time.time() - status.st_mtime > _UNCLAIMED_SECONDS
                )
                if claimed and status.st_uid == os.geteuid():
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove(str(folder))
            finally:
                os.close(handle)
