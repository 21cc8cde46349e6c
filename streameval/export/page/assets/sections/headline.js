// The few numbers that sum a window up.

/** So many of the headline metrics stand at the top. The others are with those of scores. */
const TOP_METRICS = 3;
const headlineMetrics = (view) => (view.multi_label ? TERMS.tagHeadline : TERMS.headline);

function againstBaseline(value, before, isRate = true) {
  if (value == null || before == null) return null;
  const size = Math.abs(value - before);
  if (size < 0.0005) return "same as baseline";
  return `${value > before ? "+" : "−"}${isRate ? inPoints(size) : ratio(size)} vs baseline`;
}

const changeOf = (metric, { metrics, baseline }) =>
  baseline?.is_worth_comparing && againstBaseline(metrics[metric.id], baseline.metrics[metric.id], formatOf(metric) === percent);

function worstTile(view) {
  const [worst, ...next] = view.worst_classes;
  return worst && tile({
    id: "worst", title: [`Worst ${noun(view)}: `, classLink(view, worst.name)],
    value: [percent(worst.recall), h("small", null, view.window === "all" ? " recall" : " recall in this window")], detail: againstBaseline(worst.recall, worst.baseline),
    about: next.map((row, at) => [at ? ", " : "Then ", classLink(view, row.name), ` ${percent(row.recall)}`]),
  });
}

function headlineSection(data) {
  const { view, timed, time } = data;
  const { metrics, coverage } = view;
  const [accuracy, ...others] = headlineMetrics(view).slice(0, TOP_METRICS);
  const interval = [`${level(view)} interval `, h("span", null, between(metrics.accuracy_lower_bound, metrics.accuracy_upper_bound))];
  const newest = state.live
    ? `newest ${duration(time - view.last_event)} ago`
    : timed && `to ${moment(view.last_event, true).slice(0, -3)} UTC`;
  const isSettled = view.window === "settled";
  const { is_late: isLate, points } = historyOf(data);
  const isPartial = !isSettled && isLate && points.some((p) => p.state === "not settled");
  return tiles("headline", "Headline metrics",
    metricTile({ ...accuracy, about: [view.multi_label && `${accuracy.about} `, interval] }, view, changeOf(accuracy, view)),
    worstTile(view),
    others.map((metric) => metricTile(metric, view, changeOf(metric, view))),
    tile({
      id: "events", title: "Events", detail: isSettled ? historyOf(data).settled_day : newest,
      value: view.events < 1e7 ? count(view.events) : shortCount(view.events),
      about: coverage < 0.99
        ? `Only ${Math.floor(100 * coverage)}% of this window has been observed.`
        : `The predictions with a true label ${isSettled ? "on the newest settled day" : "in this window"}${view.weighted ? ", whatever their weights" : ""}.${isPartial ? " Some days are not settled." : ""}`,
    }));
}
