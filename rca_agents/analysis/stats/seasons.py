"""Whether a change is one that comes by the clock."""

import numpy as np

from rca_agents.analysis.stats.shift import DAY, Times, Values, Window, median

DAYS = 7
"""The earlier days on which the same hour is looked at."""
_ECHO = 0.3
"""Another rise is like this one from this share of its height."""


def usual_for_the_hour(times: Times, values: Values, first: int, stop: int) -> float:
    """What most earlier days read at the time of these samples, or 0 if there are none."""
    start, end = int(times[first]), int(times[stop - 1])
    slack = (start - int(times[max(0, first - 1)])) // 2
    days = range(1, min(DAYS, (end - int(times[0])) // DAY) + 1)
    slices = (Window(start - d * DAY - slack, end - d * DAY + slack).bounds(times) for d in days)
    levels = [median(values[low:high]) for low, high in slices if high > low]
    return median(np.array(levels)) if levels else 0.0


def is_periodic(times: Times, values: Values, height: float, first: int, stop: int) -> bool:
    """Whether the like happens at every multiple of some period that the data covers. That takes
    two other times, or one if the period is a day."""
    raised = np.concatenate(([False], values >= _ECHO * height, [False]))
    edges = np.flatnonzero(raised[1:] != raised[:-1])
    begins, ends = edges[::2], edges[1::2]
    others = ((ends <= first) | (begins >= stop)) & (2 * (ends - begins) >= stop - first)
    echoes = times[begins[others]] - times[first]
    if not len(echoes):
        return False
    slack = 1.5 * median(np.diff(times[max(0, first - 30) : stop + 1]).astype(float))
    for period in np.sort(np.abs(echoes))[:3].tolist():
        if period < 6 * slack:
            continue
        due = period * np.array([-3, -2, -1, 1, 2, 3])
        # The period is itself known only to a sample.
        margins = slack * np.maximum(1, np.abs(due) / period - 0.5)
        nearest = np.minimum(times.searchsorted(times[first] + due), len(times) - 1)
        covered = np.abs(times[nearest] - times[first] - due) <= slack
        kept = np.abs(echoes[:, None] - due).min(axis=0) <= margins
        if kept[covered].all() and covered.sum() >= (1 if abs(period - DAY) <= slack else 2):
            return True
    return False
