// What the mistakes cost, what was at stake, and what other thresholds would find.

function costsSection({ view }) {
  if (!view?.events || view.metrics.cost === null) return null;
  const values = { ...view.metrics, ...view.money };
  const shown = TERMS.costs.filter(({ id, thresholdId }) => !thresholdId || values[id] !== null);
  return h("section.full.tiles", { key: "costs", id: "costs", "aria-label": "Costs" },
    shown.map(({ id, title, about, unit, thresholdId }) => tile({
      id, title, about, value: FORMATS[unit](values[id]),
      detail: thresholdId ? `at the threshold ${threshold(values[thresholdId])}` : undefined,
    })));
}

function valuesSection({ view }) {
  if (!view?.events || !view.classes.total_value) return null;
  const { classes, money: { events_without_value: lacking } } = view;
  const places = classes.name.map((_, place) => place).sort((a, b) => classes.missed_value[b] - classes.missed_value[a]);
  const [rows, more] = shortened("values", places, 8);
  const column = (key, title) => ({ title, class: "number", cell: (place) => amount(classes[key][place]) });
  return card({ id: "values", title: "Value", about: "What was at stake, with the most missed first." },
    table("Value", [
      { title: view.multi_label ? "Tag" : "Class", cell: (place) => named(classes.name[place]) },
      column("total_value", "Total"),
      column("missed_value", "Missed"),
      { title: "Share missed", class: "number", cell: (at) => percent(classes.missed_value[at] / classes.total_value[at]) },
      column("false_positive_value", "Wrongly flagged"),
    ], rows),
    more,
    lacking > 0 && h("p.about", null, `${plural(lacking, "event")} had no usable value. All other metrics include them.`));
}

function pointsSection({ view }) {
  if (!view?.events || !view.money.points.length) return null;
  const limits = { fpr: "False positive rate up to", precision: "Precision at least" };
  return card({
    id: "points", title: "Operating points",
    about: "The most that any threshold would have found within each limit.",
  }, table("Operating points", [
    { title: "Limit", cell: (point) => `${limits[point.kind]} ${point.at}` },
    { title: "Recall", class: "number", cell: (point) => [ratio(point.recall), " ", meter(point.recall)] },
    { title: "Threshold", class: "number", cell: (point) => threshold(point.threshold) },
    { title: "Precision", class: "number", cell: (point) => ratio(point.precision) },
    { title: "False positive rate", class: "number", cell: (point) => probability(point.false_positive_rate) },
  ], view.money.points));
}
