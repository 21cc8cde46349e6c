"""Text, numbers and tables for a terminal, with the overview and the alarms of all models."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from rich import box
from rich.table import Table
from rich.text import Text

from streameval.drift.alarm import SHIFT_KINDS, Alarm
from streameval.engine.snapshot import Snapshot
from streameval.export.alarm_text import describe
from streameval.export.terms import HEADLINE
from streameval.metrics.report import overall


def plain(text: str) -> Text:
    """Escape a user's text, so that it is taken neither for markup nor for terminal commands."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text))


def number(value: float, places: int = 3) -> str:
    return "-" if math.isnan(value) else f"{value:.{places}f}"


def moment(time: float, timed: bool) -> str:
    """Format a time. Where events have no times, an event's number stands for one."""
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}" if timed else f"{time:.0f}"


def grid(text: Sequence[str], numbers: Sequence[str | Text]) -> Table:
    """Make an empty table with these headings for columns of text, and then of numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in text:
        table.add_column(plain(heading), overflow="fold")
    for other in numbers:
        table.add_column(other, justify="right", overflow="fold")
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
                *(number(overall(report)[metric.name]) for metric in metrics),
                plain("{:.2f} {}".format(*min(recalls)) if recalls else "-"),
                end_section=row == len(model.windows) - 1,
            )
    return table


def _state(alarm: Alarm) -> tuple[str, str]:
    if alarm.cleared is not None:
        return "cleared ", "green"
    if alarm.signal in SHIFT_KINDS:
        return ("FROZEN  ", "bold red") if alarm.frozen else ("SHIFT   ", "bold yellow")
    return "ALARM   ", "bold red"


def alarm_lines(snapshot: Snapshot, most: int, timed: bool = True) -> list[Text]:
    """List the active alarms, and then the newest of those that cleared."""
    alarms = [(n, a) for n, m in snapshot.models.items() if m.drift for a in m.drift.every_alarm]
    alarms.sort(key=lambda pair: (pair[1].cleared is not None, -(pair[1].cleared or 0)))
    lines = [
        Text.assemble(_state(alarm), plain(f"{name}: {describe(alarm, timed)}"))
        for name, alarm in alarms[:most]
    ]
    return lines + [Text(f"and {len(alarms) - most} more")] * (len(alarms) > most)
