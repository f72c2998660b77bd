"""As root: `unshare --mount python -m tests.support.plain_user ARGUMENTS` runs Python as nobody.

Python or the checkout may lie in a folder that only root can enter. In the new mount namespace,
and only there, that folder is replaced by an empty one that holds just what is needed.
"""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

NOBODY = 65534


def open_the_way(paths):
    handles = {path: os.open(path, os.O_PATH) for path in sorted(paths)}
    for path, handle in handles.items():
        closed = [up for up in path.parents if up.exists() and not up.stat().st_mode & stat.S_IXOTH]
        if closed:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "x", closed[-1]], check=True)
        if not path.exists():
            path.mkdir(parents=True)
            bind = ["mount", "--no-canonicalize", "--bind", f"/proc/self/fd/{handle}", path]
            subprocess.run(bind, check=True, pass_fds=[handle])


if __name__ == "__main__":
    parents = Path(f"/proc/{os.getppid()}/ns/mnt").readlink()
    assert Path("/proc/self/ns/mnt").readlink() != parents, "run this under `unshare --mount`"
    os.umask(0o022)
    open_the_way({Path(sys.base_prefix), Path(sys.prefix), Path.cwd()})
    home = tempfile.mkdtemp(dir="/tmp")
    os.chown(home, NOBODY, NOBODY)
    environment = {"PATH": "/usr/bin:/bin", "HOME": home, "TMPDIR": home}
    environment["HYPOTHESIS_STORAGE_DIRECTORY"] = home
    done = subprocess.run(
        [sys.executable, *sys.argv[1:]], env=environment, user=NOBODY, group=NOBODY, extra_groups=[]
    )
    shutil.rmtree(home)
    sys.exit(done.returncode)
