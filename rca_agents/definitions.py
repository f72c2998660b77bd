"""TOML definitions: where the built-in ones lie, and how any of them is read."""

import codecs
import difflib
import tomllib
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from rca_agents.errors import InputError

_Model = TypeVar("_Model", bound=BaseModel)
_PACKAGE = Path(__file__).parent
MAX_DEFINITION_BYTES = 2**20


def builtin(folder: Literal["protocols", "datasets", "runners"]) -> Path:
    """A wheel carries the folder inside the package; a checkout has it at the top."""
    packaged = _PACKAGE / "_builtin" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def read_toml(path: Path, model: type[_Model]) -> _Model:
    """Read and validate a file, as editors on any system save it."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_DEFINITION_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    if len(raw) > MAX_DEFINITION_BYTES:
        raise InputError(f"{path}: over 1 MiB, too large for a definition. Check the path.")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return model.model_validate(tomllib.loads(raw.decode("utf-16" if wide else "utf-8-sig")))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}. Correct that line.") from error
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, model)}") from error


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Every problem on one line, with the nearest known key for a misspelt one."""
    schema = model.model_json_schema()
    tables = (schema, *schema.get("$defs", {}).values())
    known = {key for table in tables for key in table.get("properties", {})}
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            name = str(problem["loc"][-1])
            near = difflib.get_close_matches(name.lower(), known - {name}, n=1)
            message = "unknown key; " + (f"did you mean '{near[0]}'?" if near else "remove it")
        problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)
