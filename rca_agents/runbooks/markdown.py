"""A Markdown file as a runbook: its title, its steps, and their Python cells."""

import re
from pathlib import PurePath

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from rca_agents.schema.runbook import Runbook, Step

_FRONT_MATTER = re.compile(r"\A---\n(.*?)\n---\n", re.DOTALL)
_STEP_HEADING = re.compile(r"(step\s*)?\d\d?\b", re.IGNORECASE)  # "503 errors" is not one
_PYTHON = ("python", "python3", "py")


def parse_runbook(name: str, text: str) -> Runbook:
    """Steps are the numbered items or headings; failing those, the bullets. A cell outside any
    step is a step of its own, named by the text before it."""
    text = text.replace("\r\n", "\n")
    front = _FRONT_MATTER.match(text)
    blocks = SyntaxTreeNode(MarkdownIt().parse(text[front.end() if front else 0 :])).children
    headed = any(_is_step_heading(block) for block in blocks)
    numbered = headed or any(block.type == "ordered_list" for block in blocks)
    title, about = "", [front[1]] if front else []
    steps: list[list[SyntaxTreeNode]] = []
    open_step = False
    for index, block in enumerate(blocks):
        if _is_step_heading(block):
            steps.append([block])
            open_step = True
        elif not headed and block.type == ("ordered_list" if numbered else "bullet_list"):
            steps += [[item] for item in block.children]
            open_step = True
        elif headed and open_step and block.type == "heading" and block.tag > steps[-1][0].tag:
            steps[-1].append(block)  # a lower heading, within the step
        elif block.type == "heading" and not title:
            title = _words([block])
        elif open_step and block.type != "heading" and (headed or block.type == "fence"):
            steps[-1].append(block)
        elif _code([block]):
            steps.append(
                blocks[max(index - 1, 0) : index + 1]
                if not _code(blocks[index - 1 : index])
                else [block]
            )
        else:
            about.append(_words([block]))
            open_step = False
    return Runbook(
        name=name,
        title=title or PurePath(name).stem,
        about=" ".join(filter(None, about)),
        steps=tuple(Step(text=_words(step) or "Run its cell.", code=_code(step)) for step in steps),
    )


def _is_step_heading(block: SyntaxTreeNode) -> bool:
    return (
        block.type == "heading" and block.tag != "h1" and bool(_STEP_HEADING.match(_words([block])))
    )


def _words(blocks: list[SyntaxTreeNode]) -> str:
    """With the commands in other languages, which are for a person to run."""
    nodes = (node for block in blocks for node in block.walk())
    texts = (
        n.content for n in nodes if n.type == "inline" or (n.type == "fence" and not _is_cell(n))
    )
    return " ".join(" ".join(texts).split())


def _code(blocks: list[SyntaxTreeNode]) -> str | None:
    cells = (node.content for block in blocks for node in block.walk() if _is_cell(node))
    return "".join(cells).strip() or None


def _is_cell(node: SyntaxTreeNode) -> bool:
    return node.type == "fence" and node.info.strip().lower().split(" ")[0] in _PYTHON
