// What the mistakes cost, what was at stake (the sum of a value such as each payment's amount), and what other thresholds would find.

function costsSection({ view }) {
  if (view.metrics.cost === null) return null;
  const shown = TERMS.costs.filter(({ id, thresholdId }) => !thresholdId || view.metrics[id] !== null);
  return tiles("costs", "Costs", shown.map((metric) =>
    metricTile(metric, view, metric.thresholdId && `at the threshold ${threshold(view.metrics[metric.thresholdId])}`)),
    view.why_no_threshold && tile({ id: "no-threshold", title: "Best threshold", value: UNDEFINED, about: view.why_no_threshold }));
}

function valuesSection({ view }) {
  if (!view.classes.total_value) return null;
  const lacking = view.metrics.events_without_value;
  const [rows, more] = shortened("values", rowsOf(view.classes).sort((a, b) => b.missed_value - a.missed_value), 8);
  const column = (key, title) => numberColumn(title, (row) => amount(row[key]));
  return card({ id: "values", title: "Value", about: "What was at stake, with the most missed first." },
    table("Value", [
      { title: view.multi_label ? "Tag" : "Class", cell: (row) => named(row.name) },
      minor(column("total_value", "Total")),
      column("missed_value", "Missed"),
      numberColumn("Share missed", (row) => percent(row.missed_value / row.total_value)),
      minor(column("false_positive_value", "Wrongly flagged")),
    ], rows),
    more,
    lacking > 0 && h("p.about", null, `${plural(lacking, "event")} had no usable value. All other metrics include them.`));
}

function pointsSection({ view }) {
  if (!view.points.length) return null;
  return card({
    id: "points", title: "Operating points",
    about: "The most that any threshold would have found within each limit.",
  }, table("Operating points", [
    { title: "Limit", cell: (point) => point.limit },
    numberColumn("Recall", (point) => [percent(point.recall), " ", meter(point.recall)]),
    numberColumn("Threshold", (point) => threshold(point.threshold)),
    numberColumn("Precision", (point) => percent(point.precision)),
    minor(numberColumn("False positive rate", (point) => percent(point.false_positive_rate))),
  ], view.points));
}
