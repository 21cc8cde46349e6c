"""Shows the demo's live table in the terminal."""

import threading
from collections.abc import Callable
from dataclasses import replace

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streameval.export.status import Status
from streameval.export.terminal.table import alarm_lines, overview, plain


def show(latest: Callable[[], Status], url: str, stop: threading.Event) -> None:
    console = Console(highlight=False)
    console.print(
        "[bold]streameval demo[/]: simulated models, an embedded broker, the real service"
    )
    console.print(
        Text(f"Open   {url}\nScrape {url}/metrics\nRead   {url}/api/v1/report\nCtrl-C stops it.")
    )
    console.print(
        'Watch the class "cat" of pets: it degrades after 20 seconds, and recovers after 40.\n'
        'That shifts its predictions too, and meanwhile sentiment breaks in the region "asia".\n'
        "The labels of returns take days: its page has five weeks, with one bad day among them.\n"
        "A canary of triage is compared with the version that it should replace."
    )
    if not console.is_terminal:  # A pipe can't be redrawn, so print a table now and then.
        while not stop.wait(2):
            console.print(_view(latest()))
        return
    with Live(console=console, auto_refresh=False) as live:
        while not stop.wait(0.5):
            live.update(_view(latest()), refresh=True)


def _view(status: Status) -> Group:
    """Give the versions of a model no rows, which would push the alarms off a small screen."""
    snapshot = status.snapshot
    verdicts = [
        plain(f"{name} against {result.champion}: {result.verdict}. {result.reason}")
        for name, model in snapshot.models.items()
        if (result := model.comparison)
    ]
    others = {name: model for name, model in snapshot.counted.items() if not model.version}
    table = overview(replace(snapshot, counted=others))
    return Group(*verdicts, table, *alarm_lines(snapshot, most=10))
