"""The report of `streameval evaluate` for a terminal: each model's tables, alarms and warnings."""

import math
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from streameval.counts.windows.span import ALL
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.export import terms
from streameval.export.digits import amount, threshold
from streameval.export.guesses import guess_lines
from streameval.export.terminal.table import alarm_lines, grid, moment, number, plain
from streameval.export.terminal.worst_segments import worst_segments
from streameval.metrics.families.confusion import ClassReport, worst_confusions
from streameval.metrics.family import Metric
from streameval.metrics.report import Report, overall
from streameval.releases.verdict import Comparison

_MAX_CLASSES = 20
_WORST = 10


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
    """Format a count. It need not be whole, since it may be a sum of weights."""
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
    if not math.isnan(report.cost):
        yield _costs(report)
    if not math.isnan(report.events_without_value):
        yield _values(report)
    if report.recall_at_fpr or report.recall_at_precision:
        yield _points(report)
    if model.comparison:
        yield from _comparison(name, model.comparison, counts.context.confidence_level)
    for segment in counts.segments:
        yield _series(f"{segment}, worst first", worst_segments(counts, segment)[:_MAX_CLASSES])
    if rolling := [(w, part.report(0)) for w, part in model.windows.items() if w != ALL]:
        yield _series("window at the end", rolling)
    if periods := [(moment(period.start, timed), part) for period, part in counts.trend()]:
        yield _series("from" if timed else "from event", periods)


def _noun(report: Report, how_many: int = 1) -> str:
    return (("tag", "tags") if report.samples else ("class", "classes"))[how_many != 1]


def _overall(report: Report, level: float) -> Table:
    table = grid(["metric"], ["value"])
    table.add_column(f"{100 * level:g}% interval")
    bounds = report.accuracy_lower_bound, report.accuracy_upper_bound
    title = "accuracy (exact match)" if report.samples else "accuracy"
    table.add_row(title, number(report.accuracy, 4), " to ".join(number(b, 4) for b in bounds))
    for metric in terms.OF_TAGS if report.samples else terms.OF_LABELS:
        table.add_row(metric.words, _shown(metric, getattr(report, metric.name)))
    for metric in terms.OF_SCORES:
        if not math.isnan(value := getattr(report, metric.name)):
            table.add_row(metric.words, _score(value))
            _add_threshold(table, metric, report)
    for k, value in (report.top_k_accuracy or {}).items():
        if not math.isnan(value):
            table.add_row(f"top-{k} accuracy", _score(value))
    return table


def _shown(metric: Metric, value: float) -> str:
    return amount(value) if metric.unit == "amount" else number(value, 4)


def _score(value: float) -> str:
    return f"{value:.2g}" if 0 < value < 0.001 else number(value, 4)


def _add_threshold(table: Table, metric: Metric, report: Report) -> None:
    if name := terms.threshold_of(metric):
        table.add_row("... at the threshold", threshold(getattr(report, name)))


def _costs(report: Report) -> Table:
    table = grid(["cost"], ["value"])
    for metric in terms.OF_COSTS:
        value = getattr(report, metric.name)
        if not (terms.threshold_of(metric) and math.isnan(value)):
            table.add_row(terms.under_cost(metric), _shown(metric, value))
            _add_threshold(table, metric, report)
    return table


def _values(report: Report) -> Table:
    rows, heading = list(report.per_class.items()), "class"
    if len(rows) > _MAX_CLASSES:
        rows = sorted(rows, key=lambda pair: -pair[1].missed_value)[:_MAX_CLASSES]
        heading = "classes of most missed value"
    table = grid([heading], ["total value", "missed value", "wrongly flagged value"])
    for name, row in rows:
        values = row.total_value, row.missed_value, row.false_positive_value
        table.add_row(plain(name), *map(amount, values))
    if report.events_without_value:
        table.caption = f"events without a usable value: {report.events_without_value:,}"
    return table


def _points(report: Report) -> Table:
    table = grid(["operating point"], ["recall", "threshold", "precision", "false positive rate"])
    for name, points in (
        ("false positive rate up to", report.recall_at_fpr),
        ("precision at least", report.recall_at_precision),
    ):
        for text, point in (points or {}).items():
            rate = point.false_positive_rate
            cells = number(point.recall, 4), threshold(point.threshold), number(point.precision, 4)
            table.add_row(f"{name} {text}", *cells, "-" if math.isnan(rate) else f"{rate:.3g}")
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
    sides = (number(side, 4) for side in (found.champion_accuracy, found.accuracy))
    interval = " to ".join(f"{bound:+.4f}" for bound in bounds)
    table.add_row("accuracy", *sides, f"{found.accuracy_difference:+.4f}", interval)
    for row in found.classes:
        sides = (number(each, 4) for each in (row.champion_recall, row.recall))
        table.add_row(plain(f"recall of {row.class_name}"), *sides, f"{row.recall_difference:+.4f}")
    yield table


def _matrix(report: Report, cells: list[list[float]], console: Console) -> Table | None:
    """Make the table of the confusion matrix, or return None if it is too large to read."""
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
    """Return a heading and all classes, or only the worst classes if there are many."""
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
    """Make the table of the four counts, and of the rates that `_classes` has no room for."""
    _, rows = _shown_classes(report)
    table = grid(
        [_noun(report)], [*(term.short for term in terms.COUNTS), "specificity", "FPR", "FNR"]
    )
    for name, row in rows:
        counts = (count(getattr(row, term.key)) for term in terms.COUNTS)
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
    """Make a table with a row of the key metrics for each segment value, window or period."""
    metrics = terms.HEADLINE
    if any(report.samples for _, report in reports):
        metrics = [terms.ACCURACY, terms.MACRO_F1, *terms.OF_TAGS]
    if any(not math.isnan(report.cost) for _, report in reports):
        metrics = [*metrics, *terms.OF_COSTS]
    metrics = [metric for metric in metrics if metric.is_key]
    table = grid([heading], ["events", *(metric.words for metric in metrics)])
    for name, report in reports:
        values = overall(report)
        cells = (_shown(metric, values[metric.name]) for metric in metrics)
        table.add_row(plain(name), f"{report.events:,}", *cells)
    return table
