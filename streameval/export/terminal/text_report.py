"""The report of `streameval evaluate` for a terminal: what is wrong, the numbers, what to do.

A *segment* is an attribute of events, such as their region. A multi-label model's classes are its
*tags*, and only its report has the average `samples`. A *challenger* is compared with a *champion*.
"""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, tzinfo
from itertools import chain

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from streameval.counts.windows.span import ALL, SETTLED
from streameval.engine.snapshot import ModelSnapshot, PeriodSnapshot, Snapshot
from streameval.export import terms
from streameval.export.comparison_text import comparison_rows
from streameval.export.digits import amount, threshold
from streameval.export.fairness_text import fairness_notes, fairness_rows
from streameval.export.guesses import guess_lines
from streameval.export.terminal.table import (
    Row,
    alarm_lines,
    grid,
    moment,
    number,
    plain,
    settled_day,
)
from streameval.export.terminal.worst_segments import worst_segments
from streameval.metrics.fairness import Fairness
from streameval.metrics.families.confusion import worst_confusions
from streameval.metrics.family import Metric
from streameval.metrics.report import Report, operating_points, overall
from streameval.releases.verdict import Comparison

#: With more classes than `_MAX_ROWS`, a table of classes or confusions has only the `_WORST`.
_MAX_ROWS, _WORST = 20, 10
_MAX_ALARMS = 50
_TAG_AVERAGES = ("micro", "macro", "weighted", "samples")


def show(
    snapshot: Snapshot, console: Console, zone: tzinfo = UTC, files: Sequence[str] = ()
) -> None:
    """Print the report. `files` are those that were read, for the command that explains them."""
    is_plain = not (console.is_terminal or console.options.ascii_only)
    if incidents := alarm_lines(snapshot, _MAX_ALARMS, snapshot.timed, zone):
        console.print(*incidents, sep="\n", end="\n\n", soft_wrap=True)
    for name, model in snapshot.models.items():
        if model.comparison:
            console.print(_verdict(name, model.comparison), soft_wrap=True)
    for name, model in snapshot.models.items():
        if model.is_withheld:
            console.print(plain(f"{name}: its numbers are withheld"), end="\n\n")
        elif withheld := model.windows[ALL].view.withheld:
            kinds = " and ".join(sorted(withheld)).replace("scores", "metrics of scores")
            console.print(plain(f"{name}: its {kinds} are withheld"), end="\n\n")
    for name, model in snapshot.models.items():
        for part in _model(name, model, snapshot.timed, zone, console):
            if is_plain and isinstance(part, Table) and (text := _unstyled(part, console.width)):
                console.file.write(text)
            else:
                console.print(part)
    for text in guess_lines(snapshot):
        console.print(plain(text), style="dim", soft_wrap=True)
    for caveat in snapshot.warnings:
        warning = Text.assemble(("WARNING ", "bold yellow"), plain(str(caveat)))
        console.print(warning, soft_wrap=True)
    if incidents:
        advice = "To search for the incident's cause, run this with the flags that read the events:"
        command = shlex.join(["streameval", "explain", *files])
        console.print(advice, plain(f"  {command}"), sep="\n", soft_wrap=True)


def _full_width(table: Table) -> int:
    """Measure a `grid` in which no cell is wrapped. It has three spaces between its columns."""
    widths = (max(map(cell_len, texts)) for texts in _columns(table))
    return sum(widths) + 3 * len(table.columns) - 1


def _unstyled(table: Table, width: int) -> str | None:
    """Write a `grid` as rich would without styles, in a small part of the time.

    Return None for a table that needs more than padding its cells, which is left to rich.
    """
    columns = _columns(table)
    is_simple = all(text.isascii() and text == text.strip() for text in chain(*columns))
    if not is_simple or table.caption or (total := _full_width(table)) > width:
        return None
    for column, texts in zip(table.columns, columns, strict=True):
        pad, size = str.rjust if column.justify == "right" else str.ljust, max(map(len, texts))
        texts[:] = [pad(text, size) for text in texts]
    heading, *rows = (f" {'   '.join(texts)} " for texts in zip(*columns, strict=True))
    blank, rule = " " * total, "\N{BOX DRAWINGS LIGHT HORIZONTAL}" * (total - 2)
    lines = [blank, heading, f" {rule} "]
    for text, row in zip(rows, table.rows, strict=True):
        lines += [text, blank] if row.end_section and row is not table.rows[-1] else [text]
    return "\n".join([*lines, blank, ""])


def _columns(table: Table) -> list[list[str]]:
    return [[str(cell) for cell in (column.header, *column.cells)] for column in table.columns]


def _model(
    name: str, model: ModelSnapshot, timed: bool, zone: tzinfo, console: Console
) -> Iterator[RenderableType]:
    if model.is_withheld:
        return
    counts = model.windows[ALL]
    report = counts.report()
    events = "1 event" if report.events == 1 else f"{report.events:,} events"
    classes = f"{len(report.classes):,} {_noun(report, len(report.classes))}"
    yield Text.assemble("model ", plain(name), f": {events}, {classes}", style="bold")
    if not report.events and (predictions := counts.predictions()) and predictions.events:
        yield f"{predictions.events:,} predictions, and none has a label"
        yield from _fairness(report.fairness)
        return
    interval_heading = f"{100 * counts.context.confidence_level:g}% interval"
    yield _overall(report, interval_heading)
    if report.confusion is not None:
        yield _confusions(report, counts.is_weighted, console)
    yield from _classes(report)
    yield from _legend(counts.is_weighted)
    if not math.isnan(report.cost):
        numbers = overall(report)
        yield grid(["cost"], ["value"], _metric_rows(terms.cost_rows(numbers), numbers))
        if sentence := terms.why_no_threshold(counts.context.spec.costs, report):
            yield plain(f" {sentence}")
    if not math.isnan(report.events_without_value):
        yield _values(report)
    if points := list(_point_rows(report)):
        headings = "recall", "threshold", "precision", "false positive rate"
        yield grid(["operating point"], headings, points)
    if model.comparison:
        yield from _comparison(name, model.comparison, interval_heading)
    for segment in counts.segments:
        yield _key_metrics(f"{segment}, worst first", worst_segments(counts, segment)[:_MAX_ROWS])
    yield from _fairness(report.fairness)
    rolling = {key: window.report(0) for key, window in model.windows.items() if key != ALL}
    if day := settled_day(model):
        rolling[f"{SETTLED} ({_dates([day.start], zone)[0]})"] = rolling.pop(SETTLED)
    if rolling:
        yield _key_metrics("window at the end", list(rolling.items()))
    if periods := list(model.periods()):
        yield from _periods(periods, timed, zone, is_joined=model.has_predictions)


def _dates(times: Sequence[float], zone: tzinfo) -> list[str]:
    """Format times in a zone. If all are at midnight, their dates are enough."""
    texts = [moment(time, True, zone) for time in times]
    return [text[:10] for text in texts] if all("T00:00:00" in t for t in texts) else texts


def _periods(
    periods: Sequence[PeriodSnapshot], timed: bool, zone: tzinfo, is_joined: bool
) -> Iterator[RenderableType]:
    """Make the table of --every, and say why any period's numbers are withheld."""
    starts = [period.start for period in periods]
    names = _dates(starts, zone) if timed else [moment(start, False) for start in starts]
    reports = [(name, period.window.report()) for name, period in zip(names, periods, strict=True)]
    progress = [period.labels for period in periods]
    more = {}
    if is_joined and any(progress):
        more = {
            "predictions": [f"{each.predictions:,}" if each else "-" for each in progress],
            "labelled": [number(each.labelled_ratio if each else math.nan) for each in progress],
            "settled": ["yes" if each and each.settled else "no" for each in progress],
        }
    yield _key_metrics("from" if timed else "from event", reports, more)
    for name, each in zip(names, progress, strict=True):
        if each and each.withheld:
            yield plain(f"{name}: its numbers are withheld: {each.withheld}")


def _noun(report: Report, how_many: int = 1) -> str:
    singular, plural = ("tag", "tags") if report.samples else ("class", "classes")
    return singular if how_many == 1 else plural


def _count(value: float) -> str:
    """Format a count. It need not be whole, since it may be a sum of weights."""
    return f"{value:,.0f}" if value % 1 == 0 or value >= 100_000 else f"{value:,.6g}"


def _score_metric(value: float) -> str:
    """Format a metric of scores, such as the log loss, which may be tiny."""
    return f"{value:.2g}" if 0 < value < 0.001 else number(value)


def _formatted(metric: Metric, value: float) -> str:
    if metric.group == "scores":
        return _score_metric(value)
    return amount(value) if metric.unit == "amount" else number(value)


def _metric_rows(by_title: Mapping[str, Metric], numbers: Mapping[str, float]) -> Iterator[Row]:
    for title, metric in by_title.items():
        yield title, _formatted(metric, numbers[metric.name])
        if name := terms.threshold_of(metric):
            yield "... at the threshold", threshold(numbers[name])


def _overall(report: Report, interval_heading: str) -> Table:
    table, numbers = grid(["metric"], ["value"]), overall(report)
    table.add_column(interval_heading)
    title = "accuracy (exact match)" if report.samples else "accuracy"
    interval = f"{number(report.accuracy_lower_bound)} to {number(report.accuracy_upper_bound)}"
    table.add_row(title, number(report.accuracy), interval)
    of_labels = terms.OF_TAGS if report.samples else terms.OF_LABELS
    metrics = *of_labels, *terms.defined(terms.OF_SCORES, numbers)
    for row in _metric_rows({metric.words: metric for metric in metrics}, numbers):
        table.add_row(*row)
    for k, value in (report.top_k_accuracy or {}).items():
        if not math.isnan(value):
            table.add_row(f"top-{k} accuracy", _score_metric(value))
    return table


def _confusions(report: Report, is_weighted: bool, console: Console) -> Table:
    """Make the confusion matrix, or a table of its worst cells if it is too large to read."""
    assert report.confusion is not None
    names = report.classes
    if len(names) <= _MAX_ROWS:
        table = grid(["true \\ predicted"], list(map(plain, names)))
        for row, cells in enumerate(report.confusion.tolist()):
            styles = ["" if cell else "dim" for cell in cells]
            styles[row] = "bold"
            table.add_row(plain(names[row]), *map(Text, map(_count, cells), styles))
        if _full_width(table) <= console.width:
            return table
    worst = worst_confusions(report.confusion, _WORST)
    rows = ((plain(names[row]), plain(names[column]), _count(cell)) for row, column, cell in worst)
    unit = "weight" if is_weighted else "count"
    return grid(["worst confusions: true", "predicted"], [unit], rows)


def _classes(report: Report) -> tuple[Table, Table]:
    """Make scikit-learn's classification report, and a table of the four counts and other rates."""
    heading, classes = _noun(report), report.per_class
    names = list(classes)
    if len(names) > _MAX_ROWS:
        heading = f"{_noun(report, _WORST)} of lowest F1"
        occurring = (name for name in names if classes[name].support or classes[name].fp)
        names = sorted(occurring, key=lambda name: classes[name].f1)[:_WORST]
    first = grid([heading], ["precision", "recall", "F1", "support"])
    second = grid([_noun(report)], ["TP", "FN", "FP", "TN", "specificity", "FPR", "FNR"])
    for name in names:
        row = classes[name]
        rates = row.precision, row.recall, row.f1
        first.add_row(plain(name), *map(number, rates), _count(row.support))
        counts = row.tp, row.fn, row.fp, row.tn
        rates = row.specificity, row.false_positive_rate, row.false_negative_rate
        second.add_row(plain(name), *map(_count, counts), *map(number, rates))
    first.add_section()
    for name in _TAG_AVERAGES if report.samples else ("macro", "weighted"):
        first.add_row(f"{name} average", *map(number, vars(getattr(report, name)).values()))
    return first, second


def _legend(is_weighted: bool) -> Iterator[Text]:
    for term in (*terms.COUNTS, *terms.RATES):
        name = "" if term.name == term.short else f"{term.name.lower()}: "
        short = term.short if term.short.isupper() else term.short.lower()
        yield Text(f" {short:<13}{name}{term.meaning}", "dim")
    if is_weighted:
        yield Text(f" {terms.WEIGHTED}", "dim")
    yield Text()


def _values(report: Report) -> Table:
    """Make the table of the events' values, such as the amounts of payments, summed by class."""
    heading, names = "class", report.classes
    if len(names) > _MAX_ROWS:
        heading = "classes of most missed value"
        names = sorted(names, key=lambda name: -report.per_class[name].missed_value)[:_MAX_ROWS]
    table = grid([heading], ["total value", "missed value", "wrongly flagged value"])
    for name in names:
        row = report.per_class[name]
        values = row.total_value, row.missed_value, row.false_positive_value
        table.add_row(plain(name), *map(amount, values))
    if report.events_without_value:
        table.caption = f"events without a usable value: {report.events_without_value:,}"
    return table


def _point_rows(report: Report) -> Iterator[Row]:
    for kind, limit, point in operating_points(report):
        rate = "-" if math.isnan(point.false_positive_rate) else f"{point.false_positive_rate:.3g}"
        cells = number(point.recall), threshold(point.threshold), number(point.precision), rate
        yield f"{terms.LIMITS[kind]} {limit}", *cells


def _verdict(name: str, result: Comparison) -> Text:
    how = f"{result.wins:,} wins, {result.losses:,} losses" if result.paired else "unpaired"
    lines = f"challenger {name}", f"against {result.champion}: {result.verdict} ({how})"
    heading = Text("\n", "bold").join(map(plain, lines))
    return Text.assemble(heading, "\n", plain(result.reason), "\n")


def _comparison(name: str, result: Comparison, interval_heading: str) -> Iterator[RenderableType]:
    if rows := comparison_rows(result, number, places=4):
        table = grid(["comparison"], [plain(result.champion), plain(name), "difference"])
        table.add_column(interval_heading)
        for row in rows:
            title = plain(f"{row.title} (LOST)" if row.is_lost else row.title)
            table.add_row(title, row.champion, row.challenger, row.difference, row.interval)
        yield table
    elif not result.paired:
        yield "no step has events of both; a longer --drift-step may help"


def _fairness(by_segment: Mapping[str, Fairness]) -> Iterator[RenderableType]:
    for segment, fairness in by_segment.items():
        table = grid([f"fairness by {segment}"], ["value", "even at"])
        table.add_column("set by", overflow="fold")
        for metric, value, sentence in fairness_rows(fairness):
            even = "1" if metric.better == "higher" else "0"
            table.add_row(metric.words, number(value), even, plain(sentence))
        if table.rows:
            yield table
        yield from (plain(f" {segment}: {note}") for note in fairness_notes(fairness))


def _key_metrics(
    heading: str, reports: list[tuple[str, Report]], more: Mapping[str, list[str]] = {}
) -> Table:
    """Make a table with a row for each named report: of a segment's value, a window or a period.

    `more` has further columns, by their headings.
    """
    metrics = terms.HEADLINE
    if any(report.samples for _, report in reports):
        metrics = [terms.ACCURACY, terms.MACRO_F1, *terms.OF_TAGS]
    if any(not math.isnan(report.cost) for _, report in reports):
        metrics = [*metrics, *terms.OF_COSTS]
    metrics = [metric for metric in metrics if metric.is_key]
    table = grid([heading], [*more, "events", *(metric.words for metric in metrics)])
    for (name, report), *first in zip(reports, *more.values(), strict=True):
        numbers = overall(report)
        cells = (_formatted(metric, numbers[metric.name]) for metric in metrics)
        table.add_row(plain(name), *first, f"{report.events:,}", *cells)
    return table
