import json

from tests.support.files import write


def test_it_takes_the_flag_that_settles_an_ambiguous_date(rca, tmp_path):
    metrics = "time,component,metric,value\n03/05/2026 06:40,db,cpu,1\n03/05/2026 06:41,api,cpu,1\n"
    write(tmp_path, {"m.csv": metrics, "calls.csv": "caller,callee\napi,db\n"})

    assert "--date-order" in rca("impact", tmp_path, "db").stderr
    done = rca("impact", tmp_path, "db", "--date-order", "dmy", "--json")
    assert json.loads(done.stdout)["components"] == ["db", "api"]
