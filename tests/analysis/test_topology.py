import json
import random
import re
import shutil

import pytest

from rca_agents.analysis.topology import Topology
from tests.support.clusters import App, manifest, node
from tests.support.files import EPOCH, loaded, minute, rows

PLACES = [
    *((name, None, None) for name in ("db", "web", "api", "n1")),
    *((f"cart-{n}", "cart", "n1") for n in (0, 1)),
]
ADDRESSES = {
    "db": "10.1.2.3 fd00::3 127.0.0.1:5432 10.0.0.9:5432 10.0.0.8",
    "web": "10.1.2.30 127.0.0.1 10.0.0.9:80 10.0.0.8",
    "cart-0": "10.0.0.5 10.0.0.1",
    "cart-1": "10.0.0.5",
    "n1": "10.0.0.1",
    "gone": "10.0.0.7",
}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("failed to connect to10.1.2.3:50010", ["db"]),
        ("peer /10.1.2.30:80, then API, then 10.1.2.3.", ["web", "api", "db"]),
        ("110.1.2.3 10.1.2.31 10.1.2.3.4 1.10.1.2.3 10.1.2.300", []),
        ("dial tcp [FD00:0::3]:5432: refused", ["db"]),
        ("at 12:00:01 from ::ffff:10.1.2.3", ["db"]),
        ("127.0.0.1 127.0.0.1:80", []),
        ("127.0.0.1:5432", ["db"]),
        ("10.0.0.8 10.0.0.9 10.0.0.9:22 10.0.0.7", []),
        ("10.0.0.9:80", ["web"]),
        ("10.0.0.5 10.0.0.1", ["cart", "n1"]),
    ],
)
def test_an_address_names_its_owner(text, named):
    pairs = [(name, one) for name, own in ADDRESSES.items() for one in own.split()]
    assert Topology(PLACES, [], pairs).named_in(text) == named


def test_the_longest_name_that_no_word_adjoins_is_found():
    draw = random.Random(1)

    def words(most):
        return "".join(draw.choices("ab-_.: é", k=draw.randint(2, most)))

    for _ in range(300):
        names = sorted({words(4) for _ in range(40)}, key=len, reverse=True)
        pattern = rf"(?<![\w-])(?:{'|'.join(map(re.escape, names))})(?![\w-])"
        text, topology = words(60), Topology([(name, None, None) for name in names], [])
        assert topology.named_in(text) == list(dict.fromkeys(re.findall(pattern, text)))


def table(header, row, address):
    lines = (
        f"{minute(n).isoformat()},{name},{row.format(n=n, name=name)},{address(number, n)}\n"
        for n in range(10)
        for number, name in enumerate(("db", "web"), 1)
    )
    return f"time,service,{header}\n{''.join(lines)}"


OWN = [("db", "10.0.0.1"), ("web", "10.0.0.2")]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("trace_id,span_id,duration_ms,address", "t{n},{name}{n},5"),
        ("message,ip", "hello"),
        ("metric,value,pod_ip", "cpu,{n}"),
        ("cpu,host_ip", "{n}"),
    ],
)
def test_a_table_gives_its_rows_own_addresses(tmp_path, header, row):
    snapshot = loaded(tmp_path, {"a.csv": table(header, row, lambda who, _: f"10.0.0.{who}")})
    assert rows(snapshot, "addresses") == OWN
    assert not snapshot.info.holes
    assert not any("not read" in note for note in snapshot.info.notes)


@pytest.mark.parametrize(
    ("column", "address"),
    [
        ("ip", lambda who, n: f"10.0.{who}.{n % 3}"),
        ("ip", lambda *_: "10.0.0.1"),
        ("client_ip", lambda who, _: f"10.0.0.{who}"),
        ("address", lambda who, _: f"{who} High Street"),
    ],
)
def test_a_clients_address_is_nobodys(tmp_path, column, address):
    logs = table(f"message,{column}", "hello", address)
    assert rows(loaded(tmp_path, {"a.csv": logs}), "addresses") == []


@pytest.mark.parametrize(
    ("key", "values", "expected"), [("ip", 1, OWN), ("pod_ip", 1, OWN), ("ip", 3, [])]
)
def test_a_log_in_json_gives_addresses_as_a_table_does(tmp_path, key, values, expected):
    lines = (
        {"time": minute(n).isoformat(), "service": name, "level": "info", "message": "hello"}
        | {key: f"10.0.{n % values}.{number}"}
        for n in range(10)
        for number, name in enumerate(("db", "web"), 1)
    )
    snapshot = loaded(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, lines))})
    assert rows(snapshot, "addresses") == expected


def test_listed_addresses_follow_a_name_and_outlive_a_merge(tmp_path):
    logs = table("message,x", "hello", lambda *_: "")
    files = {"a.csv": logs, "b.csv": logs, "hosts.csv": "name,ip\nDB,10.0.0.1:5432\n"}
    shutil.copytree(loaded(tmp_path / "first", files).path, tmp_path / "both" / "kept")
    merged = loaded(tmp_path / "both", {"more.csv": "name,address\nweb,10.0.0.2\n", "a.csv": logs})
    assert Topology.of(merged).named_in("10.0.0.1:5432 10.0.0.2") == ["db", "web"]


def otlp(signal, leaf, record):
    own = {"service.name": {"stringValue": "db"}}
    own["host.ip"] = {"arrayValue": {"values": [{"stringValue": "10.0.0.1"}]}}
    resource = {"attributes": [{"key": key, "value": value} for key, value in own.items()]}
    return {f"resource{signal}": [{"resource": resource, f"scope{signal}": [{leaf: [record]}]}]}


def jaeger(ip):
    span = {"traceID": "a1", "spanID": "b1", "startTime": EPOCH * 10**6, "processID": "p"}
    span["tags"] = [{"key": "span.kind", "value": "client"}, {"key": "peer.service", "value": "s3"}]
    process = {"serviceName": "db", "tags": [{"key": "ip", "value": ip}]}
    return {"data": [{"traceID": "a1", "spans": [span], "processes": {"p": process}}]}


NANOS = dict.fromkeys(("timeUnixNano", "startTimeUnixNano", "endTimeUnixNano"), EPOCH * 10**9)
ENDPOINTS = {
    "localEndpoint": {"serviceName": "db", "ipv4": "10.0.0.1"},
    "remoteEndpoint": {"ipv4": "10.0.0.2"},
}


@pytest.mark.parametrize(
    "document",
    [
        otlp("Spans", "spans", {"traceId": "a1", "spanId": "b1", **NANOS}),
        otlp("Logs", "logRecords", {"body": {"stringValue": "hello"}, **NANOS}),
        jaeger("10.0.0.1"),
        jaeger(0x0A000001),
        [{"traceId": "a1", "id": "b1", "timestamp": EPOCH * 10**6, **ENDPOINTS}],
    ],
)
def test_a_process_states_its_address(tmp_path, document):
    assert rows(loaded(tmp_path, {"a.json": json.dumps(document)}), "addresses") == OWN[:1]


def test_pods_services_and_nodes_have_addresses(tmp_path):
    db, ended, host = App("db"), App("job").running(phase="Succeeded"), node("n1")
    db.pod["status"]["podIP"] = ended.pod["status"]["podIP"] = "10.0.0.1"
    db.service["spec"]["clusterIP"], ended.service["spec"]["clusterIP"] = "10.96.0.1", "None"
    host["status"]["addresses"] = [{"type": "InternalIP", "address": "192.168.0.1"}]
    topology = Topology.of(loaded(tmp_path, {"state.json": manifest(db, ended, host)}))
    assert topology.named_in("10.0.0.1 10.96.0.1 192.168.0.1") == [
        "db-5c66d57d58-x7k2p",
        "db",
        "n1",
    ]
