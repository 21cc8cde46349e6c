// For each segment, which is an attribute of events such as their region: where the model does worst.

const SEGMENT_ROWS = 8;
// Where one class has more of the events than this, always predicting it is already that accurate.
const DOMINANT_SHARE = 0.9;

/** Every column that a segment may have. `order` puts the worst on top. `rarer` is the rarer of two classes. */
function segmentMetrics({ class: rarer }) {
  const name = brief(rarer ?? "");
  const declared = ({ id, title, better, unit, isKey }) => column(id, title, better === "higher" ? 1 : -1, formatOf({ id, unit }), isKey);
  const column = (key, title, order, format, isKey) =>
    ({ key, order, isKey, ...numberColumn(title, (row) => [format(row[key]), h("small", null, interval(row, key))]) });
  return [
    column("events", "Events", -1, count, true),
    ...[...TERMS.headline, ...TERMS.tags].map(declared),
    column("recall", `Recall of ${name}`, 1, percent, true),
    column("precision", `Precision of ${name}`, 1, percent, true),
    column("false_positive_rate", `FPR of ${name}`, -1, percent, false),
    ...[...TERMS.scores, ...TERMS.costs].map(declared),
  ];
}

function segmentSections({ view }) {
  if (view.window === "settled" && view.has_segments) {
    return card({ id: "segments", title: "Segments",
      about: ["A settled day keeps none. See those ", h("a", { href: linkTo({ window: "all" }) }, "of all events"), "."] });
  }
  return view.segments.filter(({ columns }) => columns.value.length).map((segment, at) => segmentCard(view, segment, at));
}

function segmentCard(view, segment, at) {
  const metrics = segmentMetrics(segment).filter(({ key }) => key in segment.columns);
  const metric = (key) => metrics.find((column) => column.key === key);
  const isSkewed = !view.multi_label && Math.max(...view.classes.support) > DOMINANT_SHARE * sum(view.classes.support);
  const initial = (isSkewed && metric("balanced_accuracy")) || metric("accuracy") || metrics[0];
  const [chosen, setSort] = choice(`segment.${segment.name}.sort`, initial);
  const sort = metric(chosen.key) ? chosen : initial;
  // By the upper end of its interval, a value with few events doesn't lead by chance.
  const bySurety = sort.key === "accuracy" && sort.order > 0;
  const sorted = rowsOf(segment.columns).sort(inOrder(bySurety ? { key: "accuracy_upper_bound", order: 1 } : sort));
  const [rows, more] = shortened(`segment.${segment.name}`, sorted, SEGMENT_ROWS);
  const columns = metrics.filter(({ key, isKey }) => isKey || key === sort.key)
    .map((column) => (["events", sort.key].includes(column.key) ? column : minor(column)));
  const lacksAuc = view.metrics.roc_auc != null && !metric("roc_auc") && view.window !== "all";
  return card({
    id: `segment-${at}`, title: ["By ", named(segment.name)],
    about: [
      bySurety ? `Worst first, by the upper end of the accuracy’s ${level(view)} interval, so that a value with few events doesn’t lead by chance.`
        : `By ${metric(sort.key).title}. A value with few events may lead by chance.`,
      lacksAuc && [" AUC by segment is kept only ", h("a", { href: linkTo({ window: "all" }) }, "for all events"), "."],
    ],
    controls: h("label.picker", null, h("span", null, "Worst by"),
      h("select", { value: sort.key, onchange: (event) => setSort(metric(event.target.value)) },
        metrics.map(({ key, title }) => h("option", { key, value: key }, title)))),
  },
    table("Segments", [{ title: "Value", isHeading: true, cell: (row) => named(row.value) }, ...columns], rows, [sort, setSort]),
    more);
}
