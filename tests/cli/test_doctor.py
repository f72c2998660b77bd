import json
import os
import socket

from rca_agents.sandbox.isolation import available
from tests.support.model_server import ModelServer


def test_named_servers_are_tried_and_no_secret_is_shown(rca):
    environment = os.environ | {"ANTHROPIC_API_KEY": "sk-hidden", "OPENAI_API_KEY": ""}
    with ModelServer(lambda _: {"ready": True}) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        loki = f"http://user:hidden@127.0.0.1:{closed.getsockname()[1]}"
        flags = ("--model", "openai:tiny", "--base-url", server.url, "--loki", loki)
        done = rca("doctor", "--json", *flags, env=environment)
    assert done.returncode == 0, done.stderr
    assert "hidden" not in done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report.pop("isolation") == available()
    ok = {check["name"]: check["ok"] for checks in report.values() for check in checks}
    assert (ok["kernel"], ok["anthropic"], ok["openai"]) == (True, True, False)
    assert (ok["openai:tiny"], ok["loki"], ok["jaeger"]) == (True, False, None)


def test_with_no_isolation_it_says_what_still_runs(rca):
    done = rca("doctor", env=os.environ | {"RCA_ISOLATION": "none", "COLUMNS": "200"})
    assert "only the statistical roles run. Unset RCA_ISOLATION." in done.stdout
