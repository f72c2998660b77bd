"""A real llama-server on loopback, with the GGUF file that RCA_TEST_MODEL names."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

START_SECONDS = 120


@contextmanager
def llama_server(context_tokens=8192):
    """Yields the base URL. Skips the test if the program or the model is absent."""
    program, model = shutil.which("llama-server"), os.environ.get("RCA_TEST_MODEL", "")
    if not program:
        pytest.skip("llama-server is not on PATH")
    if not Path(model).is_file():
        pytest.skip("RCA_TEST_MODEL does not name a GGUF file")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # One thread: two collapse when the cores are busy.
    flags = f"--host 127.0.0.1 --port {port} -t 1 -c {context_tokens} -np 1 --jinja".split()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([program, "-m", model, *flags], stdout=log, stderr=log) as process,
    ):
        try:
            if not _becomes_healthy(process, port):
                log.seek(0)
                pytest.fail(f"llama-server did not start:\n{log.read()[-2000:]}")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _becomes_healthy(process, port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
        time.sleep(0.1)
    return False
