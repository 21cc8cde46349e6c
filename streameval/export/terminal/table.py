"""Text, numbers and tables for a terminal, with the overview and the alarms of all models."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo

from rich import box
from rich.table import Table
from rich.text import Text

from streameval.drift.alarm import SHIFT_KINDS, Alarm
from streameval.drift.incident import Incident
from streameval.engine.snapshot import ModelSnapshot, PeriodSnapshot, Snapshot
from streameval.errors import escaped
from streameval.export.alarm_text import describe, moment_text
from streameval.export.terms import HEADLINE
from streameval.metrics.report import overall

Cell = str | Text
Row = Sequence[Cell]


def plain(text: str) -> Text:
    """Escape a user's text, so that it is taken neither for markup nor for terminal commands."""
    return Text(escaped(text))


def number(value: float, places: int = 4) -> str:
    return "-" if math.isnan(value) else f"{value:.{places}f}"


def moment(time: float, timed: bool, zone: tzinfo = UTC) -> str:
    """Format a time. Where events have no times, an event's number stands for one."""
    if not timed:
        return f"{time:.0f}"
    return datetime.fromtimestamp(time, zone).isoformat("T", "seconds").replace("+00:00", "Z")


def settled_day(model: ModelSnapshot) -> PeriodSnapshot | None:
    """Find the day that the window `settled` has, if the model has that window."""
    start = model.settled_day
    return None if start is None else next(model.history_of("1d", since=start), None)


def grid(text: Sequence[str], numbers: Sequence[Cell], rows: Iterable[Row] = ()) -> Table:
    """Make a table with these headings for columns of text, and then for columns of numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for words in text:
        table.add_column(plain(words), overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def overview(snapshot: Snapshot) -> Table:
    """Make a table with a row for each model and window."""
    metrics = [metric for metric in HEADLINE if metric.is_key]
    table = grid(["model", "window"], ["events", *(metric.words for metric in metrics)])
    table.add_column("lowest recall")
    for name, model in snapshot.models.items():
        for row, (window, counts) in enumerate(model.windows.items()):
            report = counts.report(0)
            recalls = [(c.recall, label) for label, c in report.per_class.items() if c.support]
            table.add_row(
                plain("" if row else name),
                window,
                f"{report.events:,}",
                *(number(overall(report)[metric.name], 3) for metric in metrics),
                plain("{:.2f} {}".format(*min(recalls)) if recalls else "-"),
                end_section=row == len(model.windows) - 1,
            )
    return table


def _badge(alarm: Alarm) -> tuple[str, str]:
    """Return a word for the alarm's state, and that word's style."""
    if alarm.cleared is not None:
        return "cleared ", "green"
    if alarm.signal in SHIFT_KINDS:
        return ("FROZEN  ", "bold red") if alarm.frozen else ("SHIFT   ", "bold yellow")
    return "ALARM   ", "bold red"


def alarm_lines(
    snapshot: Snapshot, most: int, timed: bool = True, zone: tzinfo = UTC
) -> list[Text]:
    """List the active incidents and then the newest that ended, with up to `most` findings."""
    drifts = {name: model.drift for name, model in snapshot.models.items() if model.drift}
    incidents = [(each, name) for name, drift in drifts.items() for each in drift.incidents]
    incidents.sort(key=lambda pair: -math.inf if pair[0].end is None else -pair[0].end)
    lines, left = [], most
    for incident, name in incidents:
        if left > 0:
            heading = plain(f"{name}: {_times(incident, timed, zone)}")
            lines.append(Text.assemble(heading, style="bold"))
        for alarm in incident.findings[: max(left, 0)]:
            sentence = plain(f"{name}: {describe(alarm, timed, zone=zone)}")
            lines.append(Text.assemble(_badge(alarm), sentence))
        left -= len(incident.findings)
    return lines if left >= 0 else [*lines, Text(f"and {-left} more")]


def _times(incident: Incident, timed: bool, zone: tzinfo) -> str:
    def at(time: float) -> str:
        return moment_text(time, None, timed, zone)

    text = f"incident from {at(incident.start)}"
    text += "".join(f" to {at(end)}, again from {at(start)}" for end, start in incident.pauses)
    return f"{text}, still going" if incident.end is None else f"{text} to {at(incident.end)}"
