"""The report of some files, for a terminal."""

import math
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from streameval.counts.windows.span import ALL
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.export import terms
from streameval.export.confusions import worst_confusions
from streameval.export.digits import amount, threshold
from streameval.export.guesses import guess_lines
from streameval.export.terminal.money import money
from streameval.export.terminal.table import alarm_lines, grid, moment, number, plain
from streameval.export.terminal.worst_segments import worst_segments
from streameval.metrics.report import ClassReport, Report
from streameval.releases.verdict import Comparison

_MAX_CLASSES = 20
_WORST = 10
_SCORES = {
    "estimated_accuracy": "estimated accuracy",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "brier_score": "Brier score",
    "calibration_error": "calibration error",
    "best_f1": "best F1",
}


def show(snapshot: Snapshot, console: Console) -> None:
    for name, model in snapshot.models.items():
        if model.is_withheld:
            console.print(plain(f"{name}: its numbers are withheld\n"))
            continue
        for part in _model(name, model, snapshot.timed, console):
            console.print(part)
    for line in alarm_lines(snapshot, 50, snapshot.timed):
        console.print(line)
    for text in guess_lines(snapshot):
        console.print(plain(text), style="dim", soft_wrap=True)
    for caveat in snapshot.warnings:
        console.print(
            Text.assemble(("WARNING ", "bold yellow"), plain(str(caveat))), soft_wrap=True
        )


def count(value: float) -> str:
    """A sum of weights need not be whole."""
    return f"{value:,.0f}" if value % 1 == 0 or value >= 100_000 else f"{value:,.6g}"


def _model(
    name: str, model: ModelSnapshot, timed: bool, console: Console
) -> Iterator[RenderableType]:
    counts = model.windows[ALL]
    report = counts.report()
    events, classes = report.events, len(report.classes)
    size = f": {events:,} event{'s' * (events != 1)}, {classes:,} {_noun(report, classes)}"
    yield Text.assemble("model ", plain(name), size, style="bold")
    if not report.events and (made := counts.predictions()) and made.events:
        yield f"{made.events:,} predictions, and none has a label"
        return
    yield _overall(report, counts.context.confidence_level)
    if report.confusion is not None:
        yield _matrix(report, report.confusion.tolist(), console) or _worst(
            report, counts.is_weighted
        )
    yield _classes(report)
    yield _outcomes(report)
    yield from _meanings(counts.is_weighted)
    yield from money(report)
    if model.comparison:
        yield from _comparison(name, model.comparison, counts.context.confidence_level)
    for segment in counts.segments:
        yield _series(f"{segment}, worst first", worst_segments(counts, segment)[:_MAX_CLASSES])
    if rolling := [(w, own.report(0)) for w, own in model.windows.items() if w != ALL]:
        yield _series("window at the end", rolling)
    if periods := [(moment(period.start, timed), own) for period, own in counts.trend()]:
        yield _series("from" if timed else "from event", periods)


def _noun(report: Report, how_many: int = 1) -> str:
    return (("tag", "tags") if report.samples else ("class", "classes"))[how_many != 1]


def _overall(report: Report, level: float) -> Table:
    table = grid(["metric"], ["value"])
    table.add_column(f"{100 * level:g}% interval")
    bounds = report.accuracy_lower_bound, report.accuracy_upper_bound
    title = "accuracy (exact match)" if report.samples else "accuracy"
    table.add_row(title, number(report.accuracy, 4), " to ".join(number(b, 4) for b in bounds))
    values = {
        "balanced accuracy": report.balanced_accuracy,
        "MCC": report.mcc,
        "Cohen's kappa": report.cohen_kappa,
    }
    if report.samples:
        values = {"Hamming loss": report.hamming_loss}
    for name, value in values.items():
        table.add_row(name, number(value, 4))
    scores = {title: getattr(report, name) for name, title in _SCORES.items()}
    scores |= {f"top-{k} accuracy": value for k, value in (report.top_k_accuracy or {}).items()}
    for name, value in scores.items():
        if not math.isnan(value):
            table.add_row(name, number(value, 4) if not 0 < value < 0.001 else f"{value:.2g}")
            if name == _SCORES["best_f1"]:
                table.add_row("... at the threshold", threshold(report.best_f1_threshold))
    return table


def _comparison(name: str, found: Comparison, level: float) -> Iterator[RenderableType]:
    how = f"{found.wins:,} wins, {found.losses:,} losses" if found.paired else "unpaired"
    yield Text.assemble(
        "against ", plain(found.champion), f": {found.verdict} ({how})", style="bold"
    )
    if math.isnan(found.accuracy_difference):
        yield "no step has events of both; a longer --drift-step may help"
        return
    table = grid([""], [plain(found.champion), plain(name), "difference"])
    table.add_column(f"{100 * level:g}% interval")
    table.add_row("events", f"{found.champion_events:,}", f"{found.events:,}")
    bounds = found.accuracy_difference_lower_bound, found.accuracy_difference_upper_bound
    sides = (number(own, 4) for own in (found.champion_accuracy, found.accuracy))
    interval = " to ".join(f"{bound:+.4f}" for bound in bounds)
    table.add_row("accuracy", *sides, f"{found.accuracy_difference:+.4f}", interval)
    for own in found.classes:
        sides = (number(each, 4) for each in (own.champion_recall, own.recall))
        table.add_row(plain(f"recall of {own.class_name}"), *sides, f"{own.recall_difference:+.4f}")
    yield table


def _matrix(report: Report, cells: list[list[float]], console: Console) -> Table | None:
    """None if it is too large to read."""
    if len(cells) > _MAX_CLASSES:
        return None
    table = grid(["true \\ predicted"], [plain(name) for name in report.classes])
    for row, (name, values) in enumerate(zip(report.classes, cells, strict=True)):
        styles = ("bold" if n == row else "" if value else "dim" for n, value in enumerate(values))
        table.add_row(plain(name), *map(Text, map(count, values), styles))
    natural = console.measure(table, options=console.options.update_width(100_000)).maximum
    return table if natural <= console.width else None


def _worst(report: Report, is_weighted: bool) -> Table:
    table = grid(["worst confusions: true", "predicted"], ["weight" if is_weighted else "count"])
    assert report.confusion is not None
    for *sides, value in worst_confusions(report.confusion, _WORST):
        table.add_row(*(plain(report.classes[int(side)]) for side in sides), count(value))
    return table


def _shown_classes(report: Report) -> tuple[str, list[tuple[str, ClassReport]]]:
    """A heading for them, and all of them or else the worst."""
    rows = list(report.per_class.items())
    if len(rows) <= _MAX_CLASSES:
        return _noun(report), rows
    seen = (pair for pair in rows if pair[1].support or pair[1].fp)
    worst = sorted(seen, key=lambda pair: pair[1].f1)[:_WORST]
    return f"{_noun(report, _WORST)} of lowest F1", worst


def _classes(report: Report) -> Table:
    heading, rows = _shown_classes(report)
    table = grid([heading], ["precision", "recall", "F1", "support"])
    for name, row in rows:
        rates = (number(rate, 4) for rate in (row.precision, row.recall, row.f1))
        table.add_row(plain(name), *rates, count(row.support))
    table.add_section()
    for name in (
        ("micro", "macro", "weighted", "samples") if report.samples else ("macro", "weighted")
    ):
        averages = vars(getattr(report, name)).values()
        table.add_row(f"{name} average", *(number(rate, 4) for rate in averages))
    return table


def _outcomes(report: Report) -> Table:
    """The four counts, and the rates that `_classes` has no room for."""
    _, rows = _shown_classes(report)
    table = grid(
        [_noun(report)], [*(own.short for own in terms.COUNTS), "specificity", "FPR", "FNR"]
    )
    for name, row in rows:
        counts = (count(getattr(row, own.key)) for own in terms.COUNTS)
        rates = row.specificity, row.false_positive_rate, row.false_negative_rate
        table.add_row(plain(name), *counts, *(number(rate, 4) for rate in rates))
    return table


def _meanings(is_weighted: bool) -> Iterator[Text]:
    for term in (*terms.COUNTS, *terms.RATES):
        name = "" if term.name == term.short else f"{term.name.lower()}: "
        short = term.short if term.short.isupper() else term.short.lower()
        yield Text(f" {short:<13}{name}{term.meaning}", "dim")
    if is_weighted:
        yield Text(f" {terms.WEIGHTED}", "dim")
    yield Text()


def _series(heading: str, reports: list[tuple[str, Report]]) -> Table:
    has_costs = any(not math.isnan(report.cost) for _, report in reports)
    has_tags = any(report.samples for _, report in reports)
    third = "Hamming loss" if has_tags else "MCC"
    table = grid([heading], ["events", "accuracy", "macro F1", third, *["cost"] * has_costs])
    for name, report in reports:
        values = report.accuracy, report.macro.f1, report.hamming_loss if has_tags else report.mcc
        cells = [number(value, 4) for value in values]
        table.add_row(plain(name), f"{report.events:,}", *cells, *[amount(report.cost)] * has_costs)
    return table
