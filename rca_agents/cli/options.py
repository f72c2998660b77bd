"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rca_agents.errors import InputError

if TYPE_CHECKING:
    from rca_agents.schema.settings import Settings

Command = Callable[..., Any]

Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
RunFolder = Annotated[
    Path | None,
    typer.Option(
        "--out",
        metavar="RUN_DIR",
        help="Where to keep the run. Name an unfinished run's folder to resume it.",
        show_default="a new folder in ~/.local/state/rca-agents",
    ),
]


def option_group(name: str, build: Callable[..., object]) -> Callable[[Command], Command]:
    """A decorator: the command gains `build`'s flags, and gets its result as parameter `name`."""
    flags = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        parameters = [p for p in own.values() if p.name != name] + list(flags.values())

        @functools.wraps(command)
        def with_group(**arguments: Any) -> Any:
            group = build(**{flag: arguments.pop(flag) for flag in flags})
            return command(**arguments, **{name: group})

        keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
        with_group.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        with_group.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_group

    return decorate


def parse_size(text: str) -> int:
    from rca_agents.schema.settings import size_in_bytes

    try:
        return size_in_bytes(text)
    except ValueError as error:
        raise InputError(f"--memory-limit: {error}") from error


def _flag(panel: str, text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


def _settings(
    model: Annotated[
        str | None,
        _flag("Model", "Plays both roles. Without it, no model is used.", "PROVIDER:NAME"),
    ] = None,
    base_url: Annotated[str | None, _flag("Model", "A compatible server.", "URL")] = None,
    executor_model: Annotated[
        str | None, _flag("Model", "Another model for the executor.", "PROVIDER:NAME")
    ] = None,
    temperature: Annotated[float | None, _flag("Model", "Sampling temperature.")] = None,
    seed: Annotated[int | None, _flag("Model", "Sampling seed.")] = None,
    reasoning_effort: Annotated[
        str | None, _flag("Model", "none, minimal, low, medium or high.", "LEVEL")
    ] = None,
    context_tokens: Annotated[
        int | None, _flag("Model", "The largest prompt to send (12000).")
    ] = None,
    max_output_tokens: Annotated[int | None, _flag("Model", "The longest reply.")] = None,
    model_timeout: Annotated[float | None, _flag("Model", "Seconds for one reply (300).")] = None,
    protocol: Annotated[
        str | None, _flag("Model", "What each role sees (structured).", "NAME_OR_FILE")
    ] = None,
    max_steps: Annotated[int | None, _flag("Limits", "The controller's turns (25).")] = None,
    max_tokens: Annotated[int | None, _flag("Limits", "Tokens for one incident.")] = None,
    max_cost: Annotated[float | None, _flag("Limits", "US dollars for one incident.")] = None,
    max_seconds: Annotated[float | None, _flag("Limits", "Time for one incident.")] = None,
    memory_limit: Annotated[
        str | None, _flag("Limits", "Restart the kernel at this much memory (2G).", "SIZE")
    ] = None,
    cell_timeout: Annotated[float | None, _flag("Limits", "Seconds for one cell (120).")] = None,
    unsafe_no_sandbox: Annotated[
        bool,
        _flag(
            "Limits",
            "Where there is no isolation, run a model's code with your rights.",
            None,
            "--unsafe-no-sandbox",
        ),
    ] = False,
    runbooks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder of Markdown runbooks.")
    ] = None,
    settings_file: Annotated[
        Path | None,
        typer.Option("--settings", metavar="FILE", help="Settings in TOML. Flags override them."),
    ] = None,
) -> "Settings":
    from pydantic import ValidationError

    from rca_agents.definitions import explain, read_toml
    from rca_agents.schema.settings import Settings

    stored = (read_toml(settings_file, Settings) if settings_file else Settings()).model_dump()
    sampling = _given(
        base_url=base_url,
        temperature=temperature,
        seed=seed,
        reasoning_effort=reasoning_effort,
        context_tokens=context_tokens,
        max_output_tokens=max_output_tokens,
        timeout=model_timeout,
    )
    for role, name in (("controller", model), ("executor", executor_model)):
        if name or stored[role]:
            stored[role] = (stored[role] or {}) | _given(name=name) | sampling
    if sampling and not (stored["controller"] or stored["executor"]):
        given = ", ".join(name.replace("_", "-") for name in sampling)
        raise InputError(f"Setting {given} needs a model. Add --model PROVIDER:NAME.")
    stored["budget"] |= _given(
        steps=max_steps, tokens=max_tokens, cost=max_cost, seconds=max_seconds
    )
    stored |= _given(
        protocol=str(Path(protocol).resolve())
        if protocol and Path(protocol).is_file()
        else protocol,
        memory_limit=None if memory_limit is None else parse_size(memory_limit),
        cell_timeout=cell_timeout,
        unsafe_no_sandbox=unsafe_no_sandbox or None,
        runbooks=runbooks.resolve() if runbooks else None,
    )
    try:
        return Settings.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"a flag is wrong: {explain(error, Settings)}") from error


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


with_settings = option_group("settings", _settings)
