// The few numbers that sum a window up.

function againstBaseline(value, before) {
  if (value == null || before == null) return null;
  const change = (value - before).toFixed(3);
  if (Number(change) === 0) return "same as baseline";
  return `${change > 0 ? "+" : "−"}${Math.abs(change).toFixed(3)} vs baseline`;
}

function headlineSection(data) {
  const { view, timed, time } = data;
  const { metrics, baseline, coverage } = view;
  // A baseline that is still being learned is made of these very events.
  const before = baseline?.complete ? baseline.metrics : {};
  const interval = [`${level(view)} interval `,
    h("span", null, between(metrics.accuracy_lower_bound, metrics.accuracy_upper_bound))];
  const newest = state.live
    ? `newest ${duration(time - view.last_event)} ago`
    : timed && `to ${moment(view.last_event, true).slice(0, -3)} UTC`;
  const isSettled = view.window === "settled";
  const { is_late: isLate, points } = historyOf(data);
  const isPartial = !isSettled && isLate && points.some((p) => p.state === "not settled");
  return tiles("headline", "Headline metrics",
    (view.multi_label ? TERMS.tagHeadline : TERMS.headline).map((metric) => metricTile(metric, view,
      metric.id === "accuracy" ? interval : againstBaseline(metrics[metric.id], before[metric.id]))),
    tile({
      id: "events", title: "Events", detail: isSettled ? historyOf(data).settled_day : newest,
      value: view.events < 1e7 ? count(view.events) : shortCount(view.events),
      about: coverage < 0.99
        ? `Only ${Math.floor(100 * coverage)}% of this window has been observed.`
        : `The predictions with a true label ${isSettled ? "on the newest settled day" : "in this window"}${view.weighted ? ", whatever their weights" : ""}.${isPartial ? " Some days are not settled." : ""}`,
    }));
}
