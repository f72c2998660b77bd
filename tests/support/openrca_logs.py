"""Writes runs in the form in which OpenRCA's agent logs them."""

import json

OBJECTIVE = "On March 4, 2021, from 14:30 to 15:00, there was a single failure. Identify its time."
RULER = "-" * 80
METRICS = "m = pd.read_csv('dataset/Bank/telemetry/2021_03_04/metric/metric_container.csv')"
SPANS = "s = pd.read_csv('dataset/Bank/telemetry/2021_03_04/trace/trace_span.csv')"
LOGS = "g = pd.read_csv('dataset/Bank/telemetry/2021_03_04/log/log_service.csv')"
SWEEP = "m.groupby(['cmdb_id', 'kpi_name'])['value'].quantile(0.95)"
THOROUGH = [(f"{METRICS}\n{SWEEP}", "MG01 97"), (SPANS, "MG01 slow"), (LOGS, "MG01 busy")]


def write_log(folder, steps=THOROUGH, *, name="0", time="14:40", ending=(), answered=True):
    """A step is (code, output), or (code, output, the error of a first try)."""
    entries, cells = [("INFO", f"Objective: {OBJECTIVE}")], []
    for number, (code, output, *errors) in enumerate(steps, start=1):
        turn = f"### Step[{number}]\nAnalysis: Thought {number}.\nInstruction: Do task {number}."
        entries.append(("INFO", f"{RULER}\n{turn}\n{RULER}"))
        entries += [("WARNING", f"Execution failed. Error message: {error}") for error in errors]
        if code is not None:
            result = f"Summary {number}.\n\nThe original code execution output follows:\n\n{output}"
            entries.append(
                ("INFO", f"{RULER}\nStep[{number}]\n### Observation:\n{result}\n{RULER}")
            )
            cells.append({"cell_type": "code", "source": f"# In[{number}]:\n\n{code}"})
    entries += ending
    for part in ("history", "trajectory"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    if answered:
        cause = {
            "root cause occurrence datetime": f"2021-03-04 {time}:00",
            "root cause component": "MG01",
        }
        entries.append(("INFO", f"Result: {json.dumps({'1': cause}, indent=4)}"))
        entries.append(("INFO", "Scoring Points: The only predicted component is THE-LABEL"))
        (folder / "trajectory" / f"{name}.ipynb").write_text(json.dumps({"cells": cells}))
    log = folder / "history" / f"{name}.log"
    log.write_text(
        "".join(
            f"\x1b[32m2026-01-02 03:04:05.678\x1b[0m | {level:8} | agent:run:1 - {message}\x1b[0m\n"
            for level, message in entries
        )
    )
    return log
