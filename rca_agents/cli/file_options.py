"""The flags that settle how telemetry files are read."""

from pathlib import Path
from typing import Annotated, Literal

from rca_agents.cli.options import flag

Timezone = Annotated[str | None, flag("Files", "ZONE", "Of times without a zone (UTC).")]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, flag("Files", "dmy|mdy", "Settles dates like 03/05/2026.")
]
MappingFile = Annotated[
    Path | None, flag("Files", "FILE", "Names the files' columns and units, in TOML.")
]
