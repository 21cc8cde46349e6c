// The few numbers that sum a window up.

const TAG_HEADLINE = [
  ["accuracy", "Exact match", "The share of events whose tags are all right, with none missing."],
  ["micro_f1", "Micro F1", "Precision and recall in one number, over all tags together."],
  ["macro_f1", "Macro F1", "The same, averaged over tags: a rare one counts as much as a common one."],
  ["samples_f1", "Samples F1", "The same, averaged over events."],
].map(([id, title, about]) => ({ id, title, about, unit: "ratio" })).concat(TERMS.tags);

function againstBaseline(value, before) {
  if (value == null || before == null) return null;
  const change = (value - before).toFixed(3);
  if (Number(change) === 0) return "same as baseline";
  return `${change > 0 ? "+" : "−"}${Math.abs(change).toFixed(3)} vs baseline`;
}

function headlineSection({ view, timed, time }) {
  if (!view?.events) return null;
  const { metrics, baseline, coverage } = view;
  // A baseline that is still being learned is made of these very events.
  const before = baseline?.complete ? baseline.metrics : {};
  const interval = [`${level(view)} interval `,
    h("span", null, between(metrics.accuracy_lower_bound, metrics.accuracy_upper_bound))];
  const newest = state.live
    ? `newest ${duration(time - view.last_event)} ago`
    : timed && `to ${moment(view.last_event, true).slice(0, -3)} UTC`;
  return h("section.full.tiles", { key: "headline", id: "headline", "aria-label": "Headline metrics" },
    (view.multi_label ? TAG_HEADLINE : TERMS.headline).map(({ id, title, about, unit }) => tile({
      id, title, about, value: FORMATS[unit](metrics[id]),
      detail: id === "accuracy" ? interval : againstBaseline(metrics[id], before[id]),
    })),
    tile({
      id: "events", title: "Events", detail: newest,
      value: view.events < 1e7 ? count(view.events) : shortCount(view.events),
      about: coverage < 0.99
        ? `Only ${Math.floor(100 * coverage)}% of this window has been observed.`
        : `The predictions with a true label in this window${view.weighted ? ", whatever their weights" : ""}.`,
    }));
}
