"""Both roles, played by a model."""

import re
from typing import Self, TypeVar

from pydantic import BaseModel, Field, model_validator

from rca_agents.agents import prompting
from rca_agents.agents.budget import seconds_left
from rca_agents.agents.facts import Facts
from rca_agents.agents.prompting import Prompt
from rca_agents.models.client import ModelClient
from rca_agents.models.failures import CallFailedError
from rca_agents.schema.event import Coded, Concluded, Instructed, Stopped, Summarised, Usage
from rca_agents.schema.message import Conclusion, Hypothesis, Instruction
from rca_agents.schema.record import Record

MAX_SUB_QUESTIONS = 3
"""Each takes a kernel, and a kernel takes about 200 MiB of the memory budget before it works."""
MAX_HYPOTHESES = 12
"""They stand in every prompt and are never trimmed. The oldest rejected ones go first."""
OVERFLOW_RETRIES = 2
OVERFLOW_SHRINK = 0.6

_Output = TypeVar("_Output", bound=BaseModel)
_FENCED = re.compile(r"\A\s*```\w*\n(.*?)\n?```\s*\Z", re.DOTALL)


class _Turn(BaseModel):
    reasoning: str


class _Tracked(BaseModel):
    hypotheses: tuple[Hypothesis, ...] = Field((), description="Only new or changed ones.")


class _Choice(BaseModel):
    instructions: tuple[Instruction, ...] = ()
    conclusion: Conclusion | None = None

    @model_validator(mode="after")
    def _acts(self) -> Self:
        if not self.instructions and self.conclusion is None:
            raise ValueError("give an instruction or a conclusion")
        return self


# Fields are written in the order of the bases, last first: a model reasons before it chooses.
class Decision(_Choice, _Turn):
    pass


class TrackedDecision(_Choice, _Tracked, _Turn):
    pass


class FinalDecision(_Turn):
    conclusion: Conclusion


class Cell(BaseModel):
    code: str


class Summary(BaseModel):
    summary: str


class _Voice:
    """One role's model, with prompts that shrink when its context turns out to be smaller."""

    def __init__(self, client: ModelClient) -> None:
        self._client = client
        self._tokens = client.settings.context_tokens

    def ask(self, record: Record, prompt: Prompt, output: type[_Output]) -> tuple[_Output, Usage]:
        spent = Usage()
        for attempts_left in range(OVERFLOW_RETRIES, -1, -1):
            parts = prompt.fit(self._tokens, output)
            try:
                reply = self._client.ask(prompt.system, parts, output, seconds=seconds_left(record))
            except CallFailedError as failure:
                spent = failure.usage = spent + failure.usage
                if failure.cause != "context_overflow" or not attempts_left:
                    raise
                self._tokens = int(prompt.tokens(parts, output) * OVERFLOW_SHRINK)
            else:
                break
        return reply.output, spent + reply.usage


class ModelController:
    def __init__(self, client: ModelClient, facts: Facts) -> None:
        self._voice = _Voice(client)
        self._facts = facts

    def decide(self, record: Record) -> Instructed | Concluded:
        prompt = prompting.for_controller(record, self._facts)
        if record.turn.last(Stopped):
            final, usage = self._voice.ask(record, prompt, FinalDecision)
            return Concluded(
                reasoning=final.reasoning, conclusion=final.conclusion, by="model", usage=usage
            )
        protocol = record.started.protocol
        decision: Decision | TrackedDecision
        if protocol.controller.hypotheses or protocol.executor.hypotheses:
            decision, usage = self._voice.ask(record, prompt, TrackedDecision)
            hypotheses = _merged(record.hypotheses, decision.hypotheses)
        else:
            (decision, usage), hypotheses = self._voice.ask(record, prompt, Decision), ()
        if decision.conclusion:
            return Concluded(
                reasoning=decision.reasoning,
                hypotheses=hypotheses,
                conclusion=decision.conclusion,
                by="model",
                usage=usage,
            )
        most = MAX_SUB_QUESTIONS if record.started.settings.guards.decomposition else 1
        return Instructed(
            reasoning=decision.reasoning,
            hypotheses=hypotheses,
            instructions=decision.instructions[:most],
            usage=usage,
        )


class ModelExecutor:
    def __init__(self, client: ModelClient, manual: str) -> None:
        self._voice = _Voice(client)
        self._manual = manual

    def write(self, record: Record, task: int) -> Coded:
        prompt = prompting.for_executor(record, task, self._manual, "write")
        cell, usage = self._voice.ask(record, prompt, Cell)
        fenced = _FENCED.match(cell.code)
        return Coded(task=task, code=fenced[1] if fenced else cell.code, usage=usage)

    def summarise(self, record: Record, task: int) -> Summarised:
        prompt = prompting.for_executor(record, task, self._manual, "summarise")
        summary, usage = self._voice.ask(record, prompt, Summary)
        return Summarised(task=task, text=summary.summary, usage=usage)


def _merged(known: tuple[Hypothesis, ...], news: tuple[Hypothesis, ...]) -> tuple[Hypothesis, ...]:
    merged = list({hypothesis.id: hypothesis for hypothesis in (*known, *news)}.values())
    while len(merged) > MAX_HYPOTHESES:
        merged.remove(next((h for h in merged if h.status == "rejected"), merged[0]))
    return tuple(merged)
