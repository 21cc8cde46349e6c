// Where the model does worst, by any metric.

const SEGMENT_ROWS = 8;
// Where one class has more of the events than this, always predicting it is already that accurate.
const DOMINANT_SHARE = 0.9;

/** All that a segment may have. The `order` puts the worst on top. */
function segmentMetrics({ class: rarer }) {
  const of = (words) => `${words} of ${rarer}`;
  const declared = ({ id, title, better, unit, isKey }) => [id, title, better === "higher" ? 1 : -1, FORMATS[unit], isKey];
  return [
    ["events", "Events", -1, count, true],
    ...[...TERMS.headline, ...TERMS.tags].map(declared),
    ["recall", of("Recall"), 1, ratio, true], ["precision", of("Precision"), 1, ratio, true],
    ["false_positive_rate", of("FPR"), -1, probability, false],
    ...[...TERMS.scores, ...TERMS.costs].map(declared),
  ].map(([key, title, order, format, isKey]) => ({ key, title, order, format, isKey, class: "number" }));
}

function segmentSections({ view }) {
  return view?.segments.filter(({ columns }) => columns.value.length).map((segment, at) => segmentCard(view, segment, at));
}

function segmentCard(view, segment, at) {
  const metrics = segmentMetrics(segment).filter(({ key }) => key in segment.columns);
  const metric = (key) => metrics.find((each) => each.key === key);
  const isSkewed = !view.multi_label && Math.max(...view.classes.support) > DOMINANT_SHARE * sum(view.classes.support);
  const initial = (isSkewed && metric("balanced_accuracy")) || metric("accuracy") || metrics[0];
  const [chosen, setSort] = choice(`segment.${segment.name}.sort`, initial);
  const sort = metric(chosen.key) ? chosen : initial;
  // By the upper end of its interval, a value with few events doesn't lead by chance.
  const bySurety = sort.key === "accuracy" && sort.order > 0;
  const sorted = rowsOf(segment.columns).sort(inOrder(bySurety ? { key: "accuracy_upper_bound", order: 1 } : sort));
  const [rows, more] = shortened(`segment.${segment.name}`, sorted, SEGMENT_ROWS);
  const columns = metrics.filter(({ key, isKey }) => isKey || key === sort.key);
  const lacksAuc = view.scores?.roc_auc != null && !metric("roc_auc") && view.window !== "all";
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
    scroller("Segments", h("table.rows", null,
      h("thead", null, h("tr", null, h("th", { scope: "col" }, "Value"), columns.map((column) => sortHeading(column, sort, setSort)))),
      h("tbody", null, rows.map((row) => h("tr", { key: row.value },
        h("th", { scope: "row" }, named(row.value)),
        columns.map(({ key, format }) => h("td.number", { key }, format(row[key]), h("small", null, interval(row, key))))))))),
    more);
}
