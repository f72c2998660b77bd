"""The host's files that a kernel needs in order to run Python, and no others."""

import importlib.util
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

# Not the whole of /usr: container images keep their application and its data in /usr/src.
_SYSTEM = (
    *(f"{top}/{name}" for top in ("", "/usr") for name in ("bin", "sbin", "lib", "lib64")),
    "/usr/libexec",
    "/usr/local/lib",
    "/usr/share/zoneinfo",
    "/etc/alternatives",
    "/etc/fonts/fonts.conf",  # else each first figure comes with a complaint
    "/etc/ld.so.cache",
    "/nix/store",
    "/sys/devices/system/cpu",
)
# Not the whole of a prefix: `python -m venv .` makes one of a project's folder.
_IN_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg", "share/zoneinfo")


def libraries() -> list[Path]:
    """The folders of installed packages. A checkout or a working folder on `sys.path` is none."""
    folders = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    kernel = importlib.util.find_spec("ipykernel")
    if kernel and kernel.origin:
        folders.append(Path(kernel.origin).parents[1])
    return [folder.absolute() for folder in dict.fromkeys(folders) if folder.is_dir()]


def runtime() -> list[Path]:
    """The paths as Python will ask for them, which may lead through symbolic links."""
    prefixes = dict.fromkeys((sys.base_prefix, sys.base_exec_prefix, sys.prefix))
    paths = [
        *map(Path, _SYSTEM),
        *(Path(prefix, name) for prefix in prefixes for name in _IN_PREFIX),
        Path(sys.executable),
        *libraries(),
        PACKAGE,
    ]
    return [path for path in paths if path.exists()]
