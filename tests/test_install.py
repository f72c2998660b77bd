"""The product as users get it: installed outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.full
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_has_its_protocols_manifests_and_prompts(origin, tmp_path):
    uv = shutil.which("uv") or shutil.which(ROOT / ".tools/uv/bin/uv")
    if not uv:
        pytest.skip("uv is not on PATH")
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(uv, "build", "--out-dir", tmp_path / "dist", ROOT, cwd=tmp_path)  # through the sdist
        (requirement,) = tmp_path.glob("dist/*.whl")
    programs = tmp_path / "environment/bin"
    run(uv, "venv", "--python", sys.executable, "environment", cwd=tmp_path)
    run(uv, "pip", "install", "--python", programs / "python", requirement, cwd=tmp_path)
    rca = programs / "rca"

    demo = run(rca, "demo", "--protocol", "enriched", "--out", "run", "--json", cwd=tmp_path)
    run(rca, "report", "run", "--html", "run.html", cwd=tmp_path)
    run(rca, "simulate", "--layout", "bank", "--count", "1", "--out", "bank", cwd=tmp_path)
    scores = run(rca, "run", "bank", "--out", "batch", "--json", cwd=tmp_path)

    assert json.loads(demo)["answered_by"] == "statistical"
    assert json.loads(demo)["causes"][0]["service"] == "cart"
    assert json.loads(scores)["cases"] == 1
    (package,) = tmp_path.glob("environment/lib/*/site-packages/rca_agents")
    for shipped in ("py.typed", "agents/prompts/controller.md", "_builtin/runners/protocols.toml"):
        assert (package / shipped).is_file()
