"""Nothing is left behind, however the host ends."""

import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from rca_agents.sandbox.isolation import available
from rca_agents.sandbox.scratch import Scratch
from tests.support.kernels import EVERY, alive, eventually, keepers, kernel_for, value, working

STRAYS = (
    "import os, subprocess\n"
    "os.system('(setsid sleep 600 &)')\n"
    "child = subprocess.Popen(['sleep', '600'], start_new_session=True)"
)


def family(keeper):
    eventually(lambda: [p.name() for p in keeper.children(recursive=True)].count("sleep") == 2)
    return [keeper, *keeper.children(recursive=True)]


@pytest.mark.parametrize("isolation", EVERY)
def test_closing_ends_every_process_and_follows_no_link(isolation, tmp_path):
    (tmp_path / "precious").write_text("kept")
    others = keepers()
    with kernel_for(isolation, {"data": tmp_path}) as kernel:
        value(kernel, f"{STRAYS}\nos.symlink({str(tmp_path)!r}, 'link')")
        ((keeper, folder),) = keepers().items() - others.items()
        processes = family(keeper)
    assert not alive(processes)
    assert not Path(folder).exists()
    assert (tmp_path / "precious").read_text() == "kept"


@pytest.mark.parametrize("isolation", EVERY)
def test_a_killed_host_leaves_nothing(isolation):
    code = (
        "from rca_agents.sandbox.kernel import Kernel, MemoryBudget\n"
        f"with Kernel({{}}, '', MemoryBudget(2**30), 60, {working(isolation)!r}) as kernel:\n"
        f"    kernel.run({STRAYS!r}); print(flush=True); kernel.run('while True: pass')"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        ((keeper, folder),) = keepers(host.pid).items()
        processes = family(keeper)
        host.kill()
    eventually(lambda: not alive(processes))
    assert not Path(folder).exists()


@pytest.mark.parametrize("isolation", EVERY)
def test_a_killed_keeper_takes_its_kernel_along(isolation):
    others = keepers()
    with kernel_for(isolation) as kernel:
        kernel.run("mine = 1")
        (keeper,) = keepers().keys() - others.keys()
        processes = keeper.children(recursive=True)
        keeper.kill()
        eventually(lambda: not alive(processes))
        result = kernel.run("loaded")
    assert (result.output, result.lost_variables) == ("1", ("mine",))


def test_a_later_run_removes_abandoned_folders_only(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        monkeypatch.setattr(tempfile, "tempdir", parent)
        in_use = Scratch()
        abandoned = Path(parent, "rca-kernel-old")
        (abandoned / "closed" / "inner").mkdir(parents=True)
        (abandoned / "closed").chmod(0)
        Scratch().remove()
        assert list(Path(parent).iterdir()) == [in_use.root]
        in_use.remove()


def test_a_long_temporary_path_does_not_break_the_sockets(monkeypatch, tmp_path):
    (tmp_path / ("x" * 100)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("x" * 100)))
    with kernel_for(available()) as kernel:
        assert value(kernel, "loaded") == "1"


def test_a_worker_process_can_have_a_kernel():
    code = (
        "from tests.support.kernels import kernel_for, value\n"
        f"with kernel_for({available()!r}) as kernel: assert value(kernel, 'loaded') == '1'"
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(exec, code, {}).result() is None
