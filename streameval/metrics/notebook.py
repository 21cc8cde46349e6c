"""A report in a notebook: as a data frame, and as HTML. Both are made from `Report.to_dict`."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from streameval.metrics.fairness import FAIRNESS_METRICS
from streameval.metrics.families.confusion import AVERAGES
from streameval.metrics.families.operating_points import POINTS
from streameval.metrics.families.values import OF_VALUES

if TYPE_CHECKING:
    import pandas

_MAX_ROWS, _MAX_MATRIX_CLASSES = 50, 20
_CLASS_COLUMNS = (
    *("support", "tp", "fp", "fn", "tn", "precision", "recall", "f1"),
    *("specificity", "false_positive_rate", "false_negative_rate"),
)


def frame(report: Mapping[str, Any]) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError:
        raise ImportError(
            "Report.to_frame() needs pandas; install it, or use Report.to_dict()"
        ) from None
    classes = report["per_class"]
    rows = [
        {k: float("nan") if v is None else v for k, v in row.items()} for row in classes.values()
    ]
    columns = None if rows else _CLASS_COLUMNS
    return pandas.DataFrame(rows, pandas.Index(list(classes), name="class"), columns)


def html(report: Mapping[str, Any]) -> str:
    """Write a report as HTML without styles or scripts, so a notebook's own theme applies."""
    parts = [
        f"<p><strong>Warning:</strong> {escape(warning['message'])}</p>"
        for warning in report.get("warnings", ())
    ]
    numbers = {name: value for name, value in report.items() if isinstance(value, int | float)}
    numbers |= {f"top_{k}_accuracy": v for k, v in (report["top_k_accuracy"] or {}).items()}
    parts.append(_table("Overall", ["value"], ((name, [v]) for name, v in numbers.items())))
    if report["events"]:
        parts.append(_records("Averages", {name: report.get(name) for name in AVERAGES}))
        parts += [_records(name, report[name]) for name in POINTS]
        parts.append(_classes(report["per_class"]))
    by_segment = report.get("fairness", {}).items()
    figures = {segment: {key: of[key] for key in FAIRNESS_METRICS} for segment, of in by_segment}
    parts.append(_records("Fairness", figures))
    names, cells = report["classes"], report["confusion"]
    if cells and len(names) <= _MAX_MATRIX_CLASSES:
        caption = "Confusion matrix: rows are true, and columns predicted"
        parts.append(_table(caption, names, zip(names, cells, strict=True)))
    return f"<div>{''.join(parts)}</div>"


def _classes(rows: Mapping[str, Mapping[str, Any]]) -> str:
    names, caption = list(rows), "Classes"
    if len(names) > _MAX_ROWS:
        caption = f"The {_MAX_ROWS} of {len(names):,} classes with the most mistakes"
        names = sorted(names, key=lambda name: -rows[name]["fn"] - rows[name]["fp"])[:_MAX_ROWS]
    keys = *_CLASS_COLUMNS, *OF_VALUES
    shown = {name: {key: rows[name][key] for key in keys if key in rows[name]} for name in names}
    return _records(caption, shown)


def _records(caption: str, records: Mapping[str, Mapping[str, Any] | None] | None) -> str:
    """Write a table with a row for each record that isn't None. All have the same keys."""
    if not (rows := {name: row for name, row in (records or {}).items() if row}):
        return ""
    headings = list(next(iter(rows.values())))
    return _table(caption, headings, ((name, row.values()) for name, row in rows.items()))


def _table(caption: str, headings: Sequence[str], rows: Iterable[tuple[str, Iterable[Any]]]) -> str:
    head = "".join(f"<th>{_name(heading)}</th>" for heading in ("", *headings))
    body = "".join(
        f"<tr><th>{_name(name)}</th>{''.join(f'<td>{_number(cell)}</td>' for cell in cells)}</tr>"
        for name, cells in rows
    )
    # Without these classes, Jupyter would take a name between two dollar signs for a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def _name(text: str) -> str:
    return f"<bdi>{escape(text)}</bdi>"


def _number(value: float | None) -> str:
    if value is None:
        return "&ndash;"
    if value % 1 == 0 or abs(value) >= 100:
        return f"{value:,.0f}" if value % 1 == 0 else f"{value:,.2f}"
    short = f"{value:.4g}"
    return repr(value) if short == "1" else short  # rounded to 1, 0.99999 would look perfect
