"""One reading against its baseline: drawn by matplotlib, coloured by the page's style sheet."""

import io
import statistics
from datetime import datetime, timedelta
from itertools import pairwise
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import dates, rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rca_agents.report import wording
from rca_agents.report.story import Points, Story
from rca_agents.schema.evidence import Reading

_SIZE = (4.7, 2.05)
"""In inches. At a phone's width, one point of the drawing is about one pixel."""
_GAP = 3.5
"""The line breaks where samples are this many usual intervals apart: a gap is evidence too."""
_FEW_POINTS = 25
"""Up to this many, each sample gets a dot, so that nobody reads more into the line."""
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))

# Each part is drawn in a stand-in colour, which `_inline` turns into a class.
_SERIES, _BASELINE, _WINDOW, _ONSET, _GRID, _LABEL = (f"#01010{n}" for n in range(6))
_CLASSES = {
    _SERIES: "series",
    _BASELINE: "baseline",
    _WINDOW: "window",
    _ONSET: "onset",
    _GRID: "grid",
    _LABEL: "label",
}
_KEPT_STYLES = ("stroke-width", "stroke-dasharray", "stroke-linejoin", "text-anchor")


def chart(story: Story, reading: Reading) -> Markup:
    """Inline SVG, or nothing for a reading whose points the run did not keep."""
    points, incident = story.points(reading), story.incident
    if not points:
        return Markup()
    with rc_context({"svg.fonttype": "none", "font.size": 11, "text.parse_math": False}):
        figure = Figure(figsize=_SIZE)
        axes = figure.add_axes((0.135, 0.145, 0.835, 0.735))
        axes.axvspan(_x(incident.start), _x(incident.end), color=_WINDOW, linewidth=0, zorder=0)
        _draw_series(axes, points)
        if reading.baseline is not None:
            axes.axhline(reading.baseline, color=_BASELINE, linewidth=1.2, dashes=(4, 3), zorder=3)
        first, last = min(points[0][0], incident.start), max(points[-1][0], incident.end)
        _draw_axes(axes, story, reading.unit, first, last)
        if reading.onset and reading.direction != "flat" and first <= reading.onset <= last:
            axes.axvline(_x(reading.onset), color=_ONSET, linewidth=1.2)
            share = min(max((reading.onset - first) / (last - first), 0.18), 0.85)
            text = f"onset {reading.onset.astimezone(story.clock.zone):%H:%M:%S}"
            axes.text(share, 1.04, text, color=_ONSET, ha="center", transform=axes.transAxes)
        drawing = io.StringIO()
        figure.savefig(drawing, format="svg", transparent=True)
    return _inline(drawing.getvalue())


def _x(time: datetime) -> float:
    return float(dates.date2num(time))  # type: ignore[no-untyped-call]


def _draw_series(axes: Axes, points: Points) -> None:
    steps = [later[0] - earlier[0] for earlier, later in pairwise(points)]
    usual = timedelta(seconds=statistics.median([s.total_seconds() for s in steps] or [0]))
    breaks = [True, *(step > _GAP * usual for step in steps), True]
    xs: list[float] = []
    ys: list[float] = []
    dots = []
    for index, (time, value) in enumerate(points):
        if breaks[index]:
            xs, ys = [*xs, _x(time)], [*ys, float("nan")]
        if len(points) <= _FEW_POINTS or (breaks[index] and breaks[index + 1]):
            dots.append(len(xs))
        xs.append(_x(time))
        ys.append(value)
    axes.plot(xs, ys, "o-", color=_SERIES, lw=1.7, ms=2.6, markevery=dots, zorder=4, clip_on=False)


def _draw_axes(axes: Axes, story: Story, unit: str, first: datetime, last: datetime) -> None:
    axes.set_xlim(_x(first), _x(last))
    # From zero, so that the size of a change is not overstated.
    low, high = min(axes.dataLim.ymin, 0.0), max(axes.dataLim.ymax, 0.0)
    axes.set_ylim(low * 1.08, high * 1.08 if high or low else 1.0)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    suffix = "%" if unit == "%" else ""
    axes.yaxis.set_major_formatter(lambda value, _: _compact(value) + suffix)
    if unit and not suffix:
        spelt = wording.one_line(unit, 12).encode("ascii", "replace").decode()
        axes.text(-0.135 / 0.835, 1.04, spelt, color=_LABEL, transform=axes.transAxes)

    length, zone = last - first, story.clock.zone
    shape = "%b %d %H:%M" if length > timedelta(days=1) else "%H:%M"
    shape += ":%S" if length < timedelta(minutes=3) else ""
    ticks = 4 if len(shape) > len("%H:%M") else 7
    axes.xaxis.set_major_locator(dates.AutoDateLocator(zone, minticks=2, maxticks=ticks))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(dates.DateFormatter(shape, zone))  # type: ignore[no-untyped-call]
    axes.tick_params(length=0, pad=6, labelcolor=_LABEL)
    axes.grid(axis="y", color=_GRID, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)


def _compact(value: float) -> str:
    for size, prefix in _PREFIXES:
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.3g}{prefix}"
    return f"{value:.3g}"


def _inline(document: str) -> Markup:
    """The page's policy forbids style attributes, and ids would clash between charts."""
    root = ElementTree.fromstring(document)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    shapes = {f"#{path.get('id')}": path.get("d", "") for path in root.iter("path")}
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag not in ("metadata", "defs")]
    for element in root.iter():
        if element.tag == "use":
            at = f"translate({element.attrib.pop('x')} {element.attrib.pop('y')})"
            shape = shapes[element.attrib.pop("{http://www.w3.org/1999/xlink}href")]
            element.tag = "path"
            element.attrib |= {"d": shape, "transform": at}
        pairs = (rule.partition(":") for rule in element.attrib.pop("style", "").split(";"))
        style = {name.strip(): value.strip() for name, _, value in pairs}
        kept = {name: element.attrib[name] for name in ("x", "y", "transform") if element.get(name)}
        kept |= {name: style[name] for name in _KEPT_STYLES if name in style}
        paints = [
            f"{p}-{_CLASSES[style[p]]}" for p in ("fill", "stroke") if style.get(p) in _CLASSES
        ]
        kept |= {"class": " ".join(paints)} if paints else {}
        kept |= {"d": " ".join(element.attrib["d"].split())} if element.get("d") else {}
        if element is root:
            kept = {"viewBox": root.attrib["viewBox"], "class": "chart", "aria-hidden": "true"}
        element.attrib, element.tail = kept, None
        element.text = element.text if element.tag == "text" else None
    return Markup(ElementTree.tostring(root, encoding="unicode"))
