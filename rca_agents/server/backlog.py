"""The accepted alerts, in SQLite. One is on disk before its sender is told so."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from rca_agents.errors import RcaError
from rca_agents.schema.incident import Incident

_FORGET_AFTER = 30 * 24 * 3600
"""Seconds since an alert was last sent. Alertmanager repeats a firing one every few hours."""
_TABLES = """
    CREATE TABLE IF NOT EXISTS jobs (
        name TEXT PRIMARY KEY, incident TEXT, summary TEXT, failures INTEGER, due REAL);
    CREATE TABLE IF NOT EXISTS seen (alert TEXT PRIMARY KEY, at REAL);
"""

Admission = Literal["accepted", "duplicate", "full"]


class Job(NamedTuple):
    name: str
    incident: Incident
    summary: str | None = None
    """Set once it is investigated, and only the post remains."""
    failures: int = 0


class Backlog:
    def __init__(self, path: Path, limit: int) -> None:
        self._path, self._limit = path, limit
        self._changed = threading.Event()
        with self._transaction() as database:
            database.executescript(_TABLES)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.Error as error:
            raise RcaError(
                f"{self._path}: {error}. Check the disk; if the file is damaged, move it away."
            ) from error

    def admit(self, group: str, alerts: Sequence[str], incident: Incident) -> Admission:
        """A group is the same firing for as long as it holds an alert that it held before."""
        keys = [hashlib.sha256(ascii((group, alert)).encode()).hexdigest() for alert in alerts]
        now = time.time()
        with self._transaction() as database:
            database.execute("DELETE FROM seen WHERE at < ?", (now - _FORGET_AFTER,))
            lookups = (database.execute("SELECT 1 FROM seen WHERE alert = ?", (k,)) for k in keys)
            known = any(lookup.fetchall() for lookup in lookups)
            if not known:
                if database.execute("SELECT count(*) FROM jobs").fetchone()[0] >= self._limit:
                    return "full"
                name = f"{incident.end:%Y%m%d-%H%M%S}-{min(keys)[:8]}"
                job = (name, incident.model_dump_json(), now)
                database.execute("INSERT OR IGNORE INTO jobs VALUES (?, ?, NULL, 0, ?)", job)
            database.executemany("REPLACE INTO seen VALUES (?, ?)", [(key, now) for key in keys])
        self._changed.set()
        return "duplicate" if known else "accepted"

    def waiting(self) -> int:
        with self._transaction() as database:
            return int(database.execute("SELECT count(*) FROM jobs").fetchone()[0])

    def next(self) -> Job:
        """Waits for a job to be due. It stays in the backlog until it is removed."""
        while True:
            self._changed.clear()
            with self._transaction() as database:
                row = database.execute("SELECT * FROM jobs ORDER BY due LIMIT 1").fetchone()
            if row and row[4] <= time.time():
                return Job(row[0], Incident.model_validate_json(row[1]), row[2], row[3])
            self._changed.wait(row[4] - time.time() if row else None)

    def update(self, job: Job, *, delay: float | None = None) -> None:
        """With no delay, the job keeps its place."""
        due = None if delay is None else time.time() + delay
        with self._transaction() as database:
            database.execute(
                "UPDATE jobs SET summary = ?, failures = ?, due = coalesce(?, due) WHERE name = ?",
                (job.summary, job.failures, due, job.name),
            )

    def remove(self, job: Job) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM jobs WHERE name = ?", (job.name,))
