"""The investigation.

    survey ─► (consult ─► follow) ─► decide ─► write ─► execute ─► (summarise) ─► decide ...
                                        └─► review ─► finish
    a spent budget or a failure ─► salvage ─► review

The state is the record. Each node adds one event, and the last event says which node is next.
So the log on disk is also the checkpoint: a run resumes by entering the graph with it.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypedDict, get_args

from langgraph.graph import START, StateGraph
from langsmith import tracing_context

from rca_agents.agents import budget, runbook
from rca_agents.agents.answer import finish
from rca_agents.agents.facts import Facts
from rca_agents.agents.fallback import fall_back
from rca_agents.agents.guards import repetition
from rca_agents.agents.guards.review import review
from rca_agents.agents.kernels import Kernels
from rca_agents.agents.roles import Controller, Executor, Summariser
from rca_agents.models.failures import CallFailedError
from rca_agents.schema.event import (
    Coded,
    Concluded,
    Consulted,
    Event,
    Executed,
    Finished,
    Instructed,
    Reviewed,
    Started,
    Stopped,
    Summarised,
)
from rca_agents.schema.record import Record

if TYPE_CHECKING:
    from rca_agents.runbooks.library import Library

Node = Literal[
    "survey",
    "consult",
    "follow",
    "decide",
    "write",
    "execute",
    "summarise",
    "review",
    "salvage",
    "finish",
]
NODES: tuple[Node, ...] = get_args(Node)


class State(TypedDict):
    record: Record


def next_node(state: State) -> Node | Literal["__end__"]:
    record = state["record"]
    settings = record.started.settings
    match record.events[-1]:
        case Started() if settings.controller is None or (
            settings.guards.survey and settings.toolkit
        ):
            return "survey"
        case Started() | Consulted() | Executed(opening=True):
            if settings.runbooks and record.window.last(Consulted) is None:
                return "consult"
            return "follow" if runbook.next_cell(record) else "decide"
        case Instructed():
            return "write"
        case Coded():
            return "execute"
        case Executed() as cell if _may_retry(record, cell):
            return "write"
        case Executed() if settings.uses_model and _summarises(record):
            return "summarise"
        case Executed() | Summarised():
            return "decide" if _open_task(record) is None else "write"
        case Concluded():
            return "review"
        case Reviewed(accepted=accepted):
            return "finish" if accepted else "decide"
        case Stopped():
            return "salvage"
        case Finished():
            return "__end__"


@dataclass
class Team:
    controller: Controller
    executor: Executor
    kernels: Kernels
    facts: Facts
    library: "Library | None"

    def survey(self, record: Record) -> Event:
        code = "tk.survey()"
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(self.facts.read_ahead)
            result = self.kernels.run(0, code)
        return Executed(cell=record.next_cell, code=code, result=result, opening=True)

    def consult(self, record: Record) -> Event:
        assert self.library is not None
        return runbook.consult(record, self.library, self.facts)

    def follow(self, record: Record) -> Event:
        """A runbook's cell is run as it was written, with or without a model."""
        number, code = runbook.next_cell(record) or (None, "")
        code = runbook.with_subject(code, record, self.facts)
        result = self.kernels.run(0, code)
        return Executed(
            cell=record.next_cell, code=code, result=result, opening=True, runbook_step=number
        )

    def decide(self, record: Record) -> Event:
        self.kernels.release()
        return (
            budget.out_of_steps(record)
            or budget.out_of_means(record)
            or self.controller.decide(record)
        )

    def write(self, record: Record) -> Event:
        task = _open_task(record) or 0
        return (
            repetition.of_instruction(record, task)
            or budget.out_of_means(record)
            or self.executor.write(record, task)
        )

    def execute(self, record: Record) -> Event:
        coded = record.all(Coded)[-1]
        split = len(record.all(Instructed)[-1].instructions) > 1
        kernel = coded.task + 1 if split else 0
        return repetition.of_cell(record, coded, kernel) or Executed(
            task=coded.task,
            cell=record.next_cell,
            kernel=kernel,
            code=coded.code,
            result=self.kernels.run(kernel, coded.code),
        )

    def summarise(self, record: Record) -> Event:
        assert isinstance(self.executor, Summariser)
        task = record.all(Executed)[-1].task
        return budget.out_of_means(record) or self.executor.summarise(record, task)

    def review(self, record: Record) -> Event:
        return review(record, self.facts)

    def salvage(self, record: Record) -> Event:
        if record.started.settings.fallback:
            return fall_back(record, self.facts)
        if record.all(Stopped)[-1].reason == "max_steps":
            # As in the baseline agent, the controller is asked once more, for its answer alone.
            return self.controller.decide(record)
        return self.finish(record)

    def finish(self, record: Record) -> Event:
        return finish(record, self.facts)


def investigate(team: Team, record: Record, append: Callable[[Event], Record]) -> None:
    """Run until the latest question has its answer. `append` stores an event."""
    graph = StateGraph(State)
    for name in NODES:
        graph.add_node(name, _Recorded(getattr(team, name), append))
        graph.add_conditional_edges(name, next_node)
    graph.add_conditional_edges(START, next_node)
    # LangSmith's environment variables would upload the unmasked record. Budgets end the run.
    with tracing_context(enabled=False):
        graph.compile().invoke(State(record=record), {"recursion_limit": sys.maxsize})


@dataclass
class _Recorded:
    """A node whose event is timed and stored, and whose expected failures are events too."""

    node: Callable[[Record], Event]
    append: Callable[[Event], Record]

    def __call__(self, state: State) -> State:
        record, began = state["record"], time.monotonic()
        try:
            event = _unwatched_death(record) or self.node(record)
        except CallFailedError as failure:
            event = _stopped_by(failure, record, time.monotonic() - began)
        timed = event.model_copy(update={"seconds": time.monotonic() - began})
        return State(record=self.append(timed))


def _stopped_by(failure: CallFailedError, record: Record, seconds: float) -> Stopped:
    left = budget.seconds_left(record)
    if left is not None and seconds >= left:
        return Stopped(reason="time_budget", detail="The time ran out.", usage=failure.usage)
    if not record.usage.calls and failure.cause not in ("invalid_output", "context_overflow"):
        raise failure  # a model that never answered is the user's to mend, and nothing is lost
    return Stopped(
        reason="model_failed", detail=str(failure), cause=failure.cause, usage=failure.usage
    )


def _unwatched_death(record: Record) -> Stopped | None:
    """Without the watcher the limit stands for the machine's memory, and reaching it is fatal."""
    last = record.events[-1]
    exhausted = isinstance(last, Executed) and last.result.status == "out_of_memory"
    if exhausted and not record.started.settings.watcher:
        return Stopped(reason="out_of_memory", detail="A cell used up the memory.")
    return None


def _summarises(record: Record) -> bool:
    return record.started.protocol.controller.summary > 0


def _may_retry(record: Record, cell: Executed) -> bool:
    """Only an exception is the executor's to mend: the controller hears of a restart at once."""
    if cell.result.status != "error" or cell.repeat_of or not record.started.settings.uses_model:
        return False
    attempts = sum((e.step, e.task) == (cell.step, cell.task) for e in record.all(Executed))
    return attempts <= record.started.protocol.retries


def _open_task(record: Record) -> int | None:
    """Which of the step's instructions still needs a cell."""
    last, instructed = record.events[-1], record.turn.last(Instructed)
    if instructed is None or not isinstance(last, Executed | Summarised):
        return None if instructed is None else 0
    if isinstance(last, Executed) and _may_retry(record, last):
        return last.task
    return last.task + 1 if last.task + 1 < len(instructed.instructions) else None
