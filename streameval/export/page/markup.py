"""Writing HTML elements, and numbers as the page's script does. All text but `Html` is escaped."""

import math
from collections.abc import Container, Iterable, Sequence
from datetime import UTC, datetime
from html import escape

from streameval.metrics.percent import fixed, percent

UNDEFINED = "\N{EN DASH}"


class Html(str):
    """Markup that is safe as it stands."""

    __slots__ = ()


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(part) for part in parts))


def element(tag: str, *children: str) -> Html:
    """Write an element. `tag` may carry classes, as in "td.number"."""
    name, *classes = tag.split(".")
    attribute = f' class="{" ".join(classes)}"' if classes else ""
    return Html(f"<{name}{attribute}>{joined(children)}</{name}>")


def named(name: str) -> Html:
    """Write a user's name for something, isolated so that right-to-left text can't move others."""
    return element("bdi.name", name)


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    texts: int = 1,
    minor: Container[str] = (),
) -> Html:
    """Write a table. The first `texts` columns hold words, and the others numbers.

    A phone leaves out the columns whose headings are in `minor`.
    """
    kinds = [
        ("prose" if index < texts else "number") + (".minor" if heading in minor else "")
        for index, heading in enumerate(headings)
    ]

    def line(cell: str, contents: Sequence[str]) -> Html:
        cells = zip(kinds, contents, strict=True)
        return element("tr", *(element(f"{cell}.{kind}", text) for kind, text in cells))

    head = element("thead", line("th", headings))
    body = element("tbody", *(line("td", row) for row in rows))
    return element("div.scroller", element("table.rows", head, body))


def ratio(value: float | None) -> str:
    """Format with three decimals, but don't let rounding turn 0.9999 into 1, or 0.0001 into 0."""
    if value is None or math.isnan(value):
        return UNDEFINED
    if 0.9995 < value < 1 - 1e-12:
        return ">0.999"
    return "<0.001" if 1e-12 < value < 0.0005 else fixed(value, 3)


def rate(share: float | None) -> str:
    return UNDEFINED if share is None or math.isnan(share) else percent(share)


def points(change: float) -> str:
    """Format a difference of rates, without its sign."""
    return f"{fixed(100 * abs(change), 1)} points"


def count(value: float) -> str:
    """Format a count. It need not be whole, since it may be a sum of weights."""
    return f"{value:,.0f}" if value % 1 == 0 or value >= 100 else f"{value:.3g}"


def moment(time: float, timed: bool) -> str:
    """Format a time. If the input has no times, an event's number stands for one."""
    if not timed:
        return f"event {time:,.0f}"
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"
