"""Label, query and prediction files, as editors and spreadsheets save them."""

import codecs
from pathlib import Path

from rca_agents.errors import InputError

MAX_LABEL_BYTES = 256 * 2**20
"""OpenRCA's largest file of questions or predictions is under 1 MiB."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_LABEL_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return raw.decode("utf-16" if wide else "utf-8-sig")
