import gzip
import json
import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rca_agents.errors import InputError
from rca_agents.schema.source import FileSource
from rca_agents.telemetry import assembly, conversion, discovery
from rca_agents.telemetry.files import load, raw_files
from tests.support.files import EPOCH, METRICS, POINTS, loaded, rows, write

ANSWERS = f"level,component,timestamp,datetime,reason\npod,SECRET,{EPOCH},2026-03-15,cpu\n"


def test_no_label_reaches_the_snapshot_or_the_raw_files(tmp_path):
    labels = ("record.csv", "renamed.csv", "2026-03-15-fault_list.json", "SECRET_cpu/target.json")
    files = dict.fromkeys(labels, ANSWERS) | {"SECRET_cpu/metric/SECRET.csv": METRICS + "torn\n"}
    snapshot = loaded(tmp_path, files)

    assert all("labels" in snapshot.info.ignored_files[name] for name in labels)
    assert snapshot.info.skipped_rows == {"SECRET_cpu/metric/SECRET.csv": 1}
    for path in (snapshot.path, *snapshot.path.rglob("*")):
        assert "SECRET" not in str(path) and not path.is_symlink()
        assert path.is_dir() or b"SECRET" not in path.read_bytes()
    assert list(raw_files(FileSource(root=tmp_path))) == ["part1/metric/SECRET.csv"]


def test_other_things_in_the_folder_are_set_aside(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to("nowhere")
    others = {
        "run/run.json": "{}",
        "run/m.csv": METRICS,
        "x.bin": bytes(range(256)) * 9,
        "e.csv": "",
        "odd.csv": "a,b\n1,2\n",
    }
    snapshot = loaded(tmp_path, {"m.csv": METRICS, **others})
    assert rows(snapshot, "metrics") == POINTS
    assert set(snapshot.info.ignored_files) == {
        "pipe",
        "broken",
        "run",
        "x.bin",
        "e.csv",
        "odd.csv",
    }
    assert "not understood, and left out: 1" in snapshot.info.notes[-1]


def test_only_the_named_files_are_read(tmp_path):
    files = {"a/m.csv": METRICS, "b/m.csv": METRICS.replace("cart", "other")}
    assert rows(loaded(tmp_path, files), "components", "name") == [("café",), ("cart",), ("other",)]
    assert rows(load(FileSource(root=tmp_path, files=("a",))), "metrics") == POINTS


def test_the_fingerprint_is_of_the_content(tmp_path):
    contents = {"a": METRICS, "b": METRICS, "c": METRICS.replace("17", "18")}
    a, b, c = (
        loaded(tmp_path / n, {"m.csv": text}).info.fingerprint for n, text in contents.items()
    )
    assert a == b != c


def test_a_missing_path_and_an_empty_folder(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        load(FileSource(root=tmp_path / "absent"))
    with pytest.raises(InputError, match="no telemetry in a known format"):
        load(FileSource(root=tmp_path))


PAST_A_LIMIT = {
    "line is over": lambda: METRICS + "x" * 2**23,
    "20,000 columns": lambda: "time," + ",".join(f"s{n}_cpu" for n in range(20_000)),
    "nested past": lambda: '{"a":' * 100 + "1" + "}" * 100,
    "64 levels": lambda: "[" * 100_000,
    "decompresses past": lambda: gzip.compress(METRICS.encode() + b"\n" * 2**26),
    "gzip data is cut": lambda: gzip.compress(METRICS.encode())[:-12],
    "Parquet file is damaged": lambda: b"PAR1" + bytes(100),
}


@pytest.mark.parametrize("said", PAST_A_LIMIT)
def test_limits_and_damage(tmp_path, said):
    with pytest.raises(InputError, match=f"big: .*{said}"):
        loaded(tmp_path, {"big": PAST_A_LIMIT[said]()})


def test_limits_on_series_and_files(tmp_path, monkeypatch):
    for module in (assembly, conversion):
        monkeypatch.setattr(module, "MAX_SERIES", 2)
    with pytest.raises(InputError, match="limit of 2 series"):
        loaded(tmp_path, {"a.csv": METRICS, "b.csv": METRICS.replace("cpu", "mem")})
    monkeypatch.setattr(discovery, "MAX_FILES", 1)
    with pytest.raises(InputError, match="limit of 1 files"):
        load(FileSource(root=tmp_path))


SEEDS = [
    METRICS,
    f"time,a_cpu,b_mem\n{EPOCH},1,2\n{EPOCH + 1},3,4\n",
    f'trace_id,span_id,parent_id,service,start,duration\nt,1,,"a",{EPOCH},3\nt,2,1,b,{EPOCH},1\n',
    f"timestamp,cmdb_id,kpi_name,value\n{EPOCH},node-1.a-0,k,1\n",
    f"microservice,a,b\nmetric,m,m\nstatistic,s,s\nunix_timestamp,,\n{EPOCH},1,2\n",
    json.dumps({"time": EPOCH, "service": "a", "field": "f", "old": {"x": [1]}, "new": 2}),
    json.dumps(
        {"items": [{"involvedObject": {"name": "a"}, "reason": "Scaled", "eventTime": EPOCH}]}
    ),
    json.dumps(
        {
            "auditID": "1",
            "verb": "patch",
            "stageTimestamp": EPOCH,
            "objectRef": {"resource": "r", "name": "a"},
            "requestObject": {"spec": {"a": 1}},
        }
    ),
]
SPLINTERS = [
    b"",
    b",",
    b";",
    b'"',
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"*",
    b"{",
    b"[",
    b"9" * 30,
    b"null",
    b"\\ud800",
    b" ",
    b"time",
]


@settings(max_examples=60)
@given(
    st.sampled_from(SEEDS),
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 8), st.sampled_from(SPLINTERS)),
        min_size=1,
        max_size=3,
    ),
)
def test_a_damaged_file_loads_or_gets_one_clear_line(tmp_path_factory, seed, edits):
    content = bytearray(seed.encode())
    for place, length, splinter in edits:
        start = place % (len(content) + 1)
        content[start : start + length] = splinter
    folder = tmp_path_factory.mktemp("fuzzed")
    write(folder, {"f": bytes(content)})
    with suppress(InputError):
        snapshot = load(FileSource(root=folder))
        for signal, info in snapshot.info.signals.items():
            assert snapshot.table(signal).collect()["component"].count() == info.rows
