"""Does what is due, one step at a time, so that a storm of alerts is no storm of queries."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import NoReturn

from rca_agents.errors import InputError, RcaError
from rca_agents.masking import mask
from rca_agents.report.story import Story
from rca_agents.report.wording import one_line
from rca_agents.runners.conversation import look_up, steer
from rca_agents.runners.history import history_folder
from rca_agents.runners.incident import Investigation, Telemetry
from rca_agents.schema.incident import Incident
from rca_agents.schema.settings import Settings
from rca_agents.schema.source import FileSource
from rca_agents.server.backlog import Backlog
from rca_agents.server.channels import Channel
from rca_agents.server.summary import FAILED, failure, outcome_of, resolution, summary
from rca_agents.server.thread import Thread
from rca_agents.store.run import is_run, read_run
from rca_agents.telemetry.files import load

_INVESTIGATION_RETRIES = (5, 20)
"""Seconds. Whoever was paged should soon hear that no answer is coming."""
_POST_RETRIES = (2, 5, 15, 30, 60, 120, 300, 600, 1200, 1800)
"""About an hour in all, after which the news is stale."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Worker:
    backlog: Backlog
    telemetry: Telemetry
    settings: Settings
    runs: Path
    channel: Channel | None
    address: str
    """Where people reach the server's pages."""

    def work(self) -> NoReturn:
        while True:
            self.advance(self.backlog.next())

    def advance(self, thread: Thread) -> None:
        """One step. After a kill, a step that was under way is taken again."""
        if thread.outbox and thread.outbox[0].due <= time.time():
            self._post(thread)
        elif thread.outcome and (asked := thread.question):
            self._reply(thread, *asked)
        elif thread.outcome and thread.resolved and not thread.closed:
            self._close(thread.name)
        else:
            self._look(thread.name)

    def _look(self, name: str) -> None:
        with self.backlog.editing(name) as thread:
            if not thread.looking:
                now = datetime.fromtimestamp(time.time(), UTC)
                reached = min(now, thread.until, thread.resolved or thread.until)
                end = max(thread.incident.end, reached)
                thread.incident = thread.incident.model_copy(update={"end": end})
                thread.looking = True
        try:
            folder = self._folder(name, thread.incident)
            with self._open(thread.incident, folder) as inquiry:
                inquiry.run()
        except Exception as error:  # no alert may stop the others from being answered
            self._fail(name, error)
            return
        story = Story(inquiry.record)
        outcome = outcome_of(story, folder.name)
        first = thread.outcome is None and story.tone == "fault"
        if first and (other := self.backlog.merge(name, outcome.gist)):
            log.info("%s: it has the same cause as %s, and joins it.", name, other)
            return
        with self.backlog.editing(name) as thread:
            earlier, thread.outcome = thread.outcome, outcome
            if earlier is None or (earlier.gist, earlier.over) != (outcome.gist, outcome.over):
                _say(thread, summary(thread.title, story, earlier), loud=True)
            self._plan(thread)

    def _fail(self, name: str, error: Exception) -> None:
        cause = _describe(error)
        with self.backlog.editing(name) as thread:
            retries = () if isinstance(error, InputError) else _INVESTIGATION_RETRIES
            if thread.outcome is None and thread.failures < len(retries):
                delay = retries[thread.failures]
                log.warning("%s: %s Trying again in %d s.", name, one_line(mask(cause)), delay)
                thread.look_at, thread.failures = time.time() + delay, thread.failures + 1
                return
            if thread.outcome is None:
                thread.outcome = FAILED
                _say(thread, failure(thread, cause))
            else:
                log.warning("%s: a later look failed: %s", name, one_line(mask(cause)))
            self._plan(thread)

    def _plan(self, thread: Thread) -> None:
        """Each wait is twice the last, since each minute adds less to what is known."""
        thread.look_at = None
        if thread.incident.end < thread.until and not thread.closed:
            left = thread.until.timestamp() - time.time()
            wait = min(self.backlog.again * 2**thread.looks, max(left, self.backlog.again))
            thread.look_at = time.time() + wait
        thread.looking, thread.looks = False, thread.looks + 1

    def _close(self, name: str) -> None:
        with self.backlog.editing(name) as thread:
            if resolved := thread.resolved:
                thread.closed, thread.look_at = True, None
                _say(thread, resolution(thread, resolved), loud=True)

    def _reply(self, thread: Thread, key: str, question: str) -> None:
        story, run = None, thread.outcome and thread.outcome.run
        try:
            incident = read_run(self.runs / run).started.incident if run else thread.incident
            folder = self._folder(thread.name, incident)
            with self._open(incident, folder) as inquiry:
                inquiry.run()
                if steered := steer(inquiry, question):
                    inquiry.ask(steered)
                    story = Story(inquiry.record)
                else:
                    text = look_up(inquiry, question)
        except Exception as error:
            text = f"That failed: {one_line(mask(_describe(error)))}"
        with self.backlog.editing(thread.name) as thread:
            thread.questions[key], earlier = None, thread.outcome
            if story:  # later looks keep what was asked for
                kept = story.incident.model_dump(include={"start", "end", "ignore"})
                thread.incident = thread.incident.model_copy(update=kept)
                thread.outcome = outcome_of(story, folder.name)
                earlier = earlier if earlier and earlier.gist != thread.outcome.gist else None
                text = summary(thread.title, story, earlier)
            _say(thread, text, loud=bool(story and earlier))

    def _post(self, thread: Thread) -> None:
        post, name, sent = thread.outbox[0], thread.name, None

        def mark(left: bool) -> None:
            with self.backlog.editing(name) as marked:
                marked.outbox[0].left_at = (post.left_at or time.time()) if left else None

        try:
            if self.channel:
                link = f"{self.address}/incidents/{name}"
                sent = self.channel.send(post, link, thread.root, mark)
        except RcaError as error:
            if post.failures < len(_POST_RETRIES):
                delay = _POST_RETRIES[post.failures]
                cause = one_line(mask(str(error)))
                log.warning("%s: the post failed: %s. Trying again in %d s.", name, cause, delay)
                with self.backlog.editing(name) as thread:
                    thread.outbox[0].failures += 1
                    thread.outbox[0].due = time.time() + delay
                return
            log.error("%s: gave up posting. The message is earlier in this log.", name)
        with self.backlog.editing(name) as thread:
            del thread.outbox[0]
            thread.root = thread.root or sent

    def _open(self, incident: Incident, folder: Path) -> Investigation:
        history = history_folder()
        return Investigation(incident, self.telemetry, self.settings, folder, history=history)

    def _folder(self, name: str, incident: Incident) -> Path:
        """The run of this very question, if there is one. Any other is left as it is."""
        folders = (self.runs / (f"{name}-{n}" if n > 1 else name) for n in count(1))
        return next(f for f in folders if not is_run(f) or self._is_same(f, incident))

    def _is_same(self, folder: Path, incident: Incident) -> bool:
        started = read_run(folder).started
        if (started.incident, started.settings) != (incident, self.settings):
            return False
        if not isinstance(self.telemetry, FileSource):
            return True
        now = load(self.telemetry, (incident.start, incident.end))
        return now.info.fingerprint == started.telemetry.fingerprint


def _say(thread: Thread, text: str, *, loud: bool = False) -> None:
    for line in mask(text).split("\n"):
        log.info("%s: %s", thread.name, one_line(line))
    thread.post(text, loud=loud)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, RcaError | OSError) else repr(error)
