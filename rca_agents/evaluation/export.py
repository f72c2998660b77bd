"""Oracle traces, and real runs that were right and verified, as conversations for fine-tuning."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from rca_agents.datasets.case import Case
from rca_agents.datasets.native import CASES_FILE, read_cases
from rca_agents.errors import InputError
from rca_agents.evaluation.ablation import is_ablation, read_ablation
from rca_agents.evaluation.batch import read_batch
from rca_agents.evaluation.batch_folder import is_batch
from rca_agents.evaluation.results import CaseResult
from rca_agents.masking import mask
from rca_agents.protocols.view import cut, quoted
from rca_agents.sandbox.isolation import available, require
from rca_agents.sandbox.kernel import Kernel
from rca_agents.sandbox.watcher import MemoryBudget
from rca_agents.schema.cell import CellResult
from rca_agents.schema.event import Consulted, Executed, Instructed, Reviewed
from rca_agents.schema.incident import Incident
from rca_agents.schema.record import Record
from rca_agents.schema.settings import Settings
from rca_agents.schema.vocabulary import Frozen, Isolation
from rca_agents.simulator.suite.oracle import ORACLES_FILE, Oracle, Step, read_reply
from rca_agents.store.run import read_run
from rca_agents.telemetry.files import load
from rca_agents.telemetry.tabular.headers import read_text
from rca_agents.toolkit.preamble import MANUAL, preamble

_SYSTEM = f"""\
You investigate an incident. In each turn, say what you will look at and give one Python cell. \
When the evidence is enough, give the answer as JSON.

{MANUAL}"""
_LONGEST_OUTPUT = 6_000
"""In characters, so that one careless print does not fill a training example."""
_NOT_THE_AGENTS = {"run", "answered_by", "stop_reason", "ranking"}
_Turn = tuple[Step, CellResult]


class Message(Frozen):
    role: str
    content: str


class Conversation(Frozen):
    messages: tuple[Message, ...]


def conversations(folder: Path, *, unsafe: bool = False) -> Iterator[Conversation | str]:
    """For each oracle or run in the folder: its conversation, or why it is left out."""
    if is_ablation(folder):
        batches = [batch for arm in read_ablation(folder).arms for batch in arm.repeats]
        return (_of_run(result) for batch in batches for result in batch.cases)
    if is_batch(folder):
        return map(_of_run, read_batch(folder).cases)
    if not (folder / CASES_FILE).is_file() or not (folder / ORACLES_FILE).is_file():
        raise InputError(
            f"{folder}: no oracles and no batch here. "
            "Name a task suite from rca simulate, or the --out of rca run or rca ablate."
        )
    isolation = available()
    require(isolation, unsafe)  # anyone may have written the file of oracles
    steps = {oracle.case: oracle.steps for oracle in _read_oracles(folder / ORACLES_FILE)}
    cases = read_cases(folder)
    return (_of_oracle(case, steps[case.id], isolation) for case in cases if case.id in steps)


def _read_oracles(path: Path) -> Iterator[Oracle]:
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        try:
            yield from [Oracle.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise InputError(f"{path}: line {number} is damaged. Simulate it again.") from error


def _of_oracle(case: Case, steps: Sequence[Step], isolation: Isolation) -> Conversation | str:
    snapshot, limits = load(case.source), Settings()
    code, memory = preamble("telemetry/snapshot", case.incident), MemoryBudget(limits.memory_limit)
    with Kernel(
        {"snapshot": snapshot.path}, code, memory, limits.cell_timeout, isolation
    ) as kernel:
        turns = [(step, kernel.run(step.code)) for step in steps]
    if any(result.status != "ok" for _, result in turns):
        return "a cell failed"
    try:
        reply = read_reply(turns[-1][1].output)
    except ValidationError:
        return "no answer"
    if not reply.agrees_with(case.label):
        return "not right"
    task = _task(case.incident)
    if case.runbooks and reply.runbook:  # as a search would have put it before the agents
        text = read_text(case.runbooks / Path(reply.runbook).name)
        task += f"\nThe runbook {reply.runbook}:\n{quoted('runbook', text)}"
    return _conversation(task, turns, reply.model_dump_json(exclude_none=True))


def _of_run(result: CaseResult) -> Conversation | str:
    answer = result.answer
    if not (answer and result.run):
        return "no answer"
    if result.score < 1:
        return "not right"
    record = read_run(result.run)
    review = record.last(Reviewed)
    accepted = bool(review and review.accepted) and answer.answered_by != "fallback"
    proven = all(
        cause.established and all(evidence.verified for evidence in cause.evidence)
        for cause in answer.causes
    )
    if not (accepted and proven and answer.stop_reason == "answered"):
        return "not verified"
    if not record.started.settings.toolkit:
        return "run without the toolkit"
    turns = [
        (Step(instruction=_instruction(record, cell), code=cell.code), cell.result)
        for cell in record.all(Executed)
    ]
    said = answer.model_dump_json(exclude=_NOT_THE_AGENTS, exclude_defaults=True)
    return _conversation(_task(record.started.incident), turns, said)


def _instruction(record: Record, cell: Executed) -> str:
    consulted = record.last(Consulted)
    if cell.runbook_step and consulted and (runbook := consulted.runbook):
        number = cell.runbook_step
        return f"Step {number} of {runbook.name}: {runbook.steps[number - 1].text}"
    if cell.opening:
        return "Survey the window."
    told = next(event for event in record.all(Instructed) if event.step == cell.step)
    return told.instructions[cell.task].text


def _task(incident: Incident) -> str:
    question = incident.question or "Find what went wrong in the window, if anything did."
    return f"{question}\n{incident.model_dump_json(exclude={'question'}, exclude_defaults=True)}"


def _conversation(task: str, turns: Sequence[_Turn], answer: str) -> Conversation:
    said = [("system", _SYSTEM), ("user", task)]
    for step, result in turns:
        output = "\n".join(filter(None, (result.output, result.traceback, result.notice)))
        said.append(("assistant", f"{step.instruction}\n```python\n{step.code}\n```"))
        said.append(("user", quoted("output", cut(output, _LONGEST_OUTPUT))))
    said.append(("assistant", answer))
    return Conversation(messages=tuple(Message(role=r, content=mask(text)) for r, text in said))
