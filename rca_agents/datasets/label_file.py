"""A dataset's own JSON file of labels."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from rca_agents.definitions import explain
from rca_agents.errors import InputError
from rca_agents.telemetry.tabular.headers import read_text

_Model = TypeVar("_Model", bound=BaseModel)


def read_json(path: Path, model: type[_Model]) -> _Model:
    try:
        return model.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, model)}. Restore the file.") from error
