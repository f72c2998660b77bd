"""Answers a repeated instruction or cell with the earlier result, and runs nothing."""

import ast

from rca_agents.schema.event import Coded, Executed, Instructed
from rca_agents.schema.record import Record


def of_instruction(record: Record, task: int) -> Executed | None:
    *earlier, current = record.window.all(Instructed)
    wanted = _words(current.instructions[task].text)
    same = {
        (step.step, number)
        for step in earlier
        for number, instruction in enumerate(step.instructions)
        if _words(instruction.text) == wanted
    }
    cells = [c for c in _reusable(record) if (c.step, c.task) in same and c.result.status == "ok"]
    return _again(cells[-1], record, task) if cells else None


def of_cell(record: Record, coded: Coded, kernel: int) -> Executed | None:
    cells = _reusable(record)
    same = [i for i, cell in enumerate(cells) if _syntax(cell.code) == _syntax(coded.code)]
    if not same:
        return None
    original, since = cells[same[-1]], cells[same[-1] + 1 :]
    # The same text is a new question when a name that it reads has another value by now.
    reads = _names(coded.code, ast.Load) - _names(coded.code, ast.Store)
    moved = kernel != original.kernel or kernel
    rebound = any(reads & _names(cell.code, ast.Store) for cell in (cells if moved else since))
    mended = original.result.status != "ok" and since
    return None if rebound or mended else _again(original, record, coded.task)


def _reusable(record: Record) -> list[Executed]:
    """The cells since the last restart, after which earlier ones must be run again."""
    if not (record.started.settings.guards.repetition and record.started.settings.uses_model):
        return []
    cells = [cell for cell in record.window.all(Executed) if not cell.repeat_of]
    restarts = [i for i, cell in enumerate(cells) if cell.result.restarted]
    return cells[restarts[-1] :] if restarts else cells


def _again(original: Executed, record: Record, task: int) -> Executed:
    forgotten = {"restarted": False, "lost_variables": (), "figures": (), "seconds": 0.0}
    return Executed(
        task=task,
        cell=record.next_cell,
        code=original.code,
        result=original.result.model_copy(update=forgotten),
        repeat_of=original.cell,
    )


def _words(text: str) -> list[str]:
    return text.casefold().strip(" .!?\n").split()


def _parse(code: str) -> ast.AST | None:
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _syntax(code: str) -> str:
    """The cell without its comments and spacing."""
    tree = _parse(code)
    return ast.dump(tree) if tree else code.strip()


def _names(code: str, use: type[ast.expr_context]) -> set[str]:
    """The names that a cell reads or binds. Assigning to `table["x"]` binds `table`."""
    tree, names = _parse(code), set()
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and use is ast.Store:
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), use):
            while isinstance(node, ast.Subscript | ast.Attribute):
                node = node.value
            if isinstance(node, ast.Name):
                names.add(node.id)
    return names
