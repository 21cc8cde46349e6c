// How well the model's probabilities rank, and whether they mean what they say.

const pointsOf = (curve, x) => rowsOf(curve).map((point) => ({ ...point, x: point[x] }));

/** The metrics that the headline has no room for, and those of scores. */
function otherMetricsSection({ view }) {
  const scores = view.metrics;
  const shown = TERMS.scores.filter(({ id, thresholdId }) => !thresholdId && scores[id] != null);
  const rest = view.events ? headlineMetrics(view).slice(TOP_METRICS) : [];
  if (!shown.length && !rest.length) return null;
  const details = {
    estimated_accuracy: view.events ? `measured: ${percent(view.metrics.accuracy)}` : "none measured yet",
    roc_auc: `binning error ${ratio(scores.roc_auc_error_bound)} at most`,
    average_precision: scores.best_f1 != null
      && `best F1 ${percent(scores.best_f1)} at ${threshold(scores.best_f1_threshold)}`,
  };
  const top = Object.entries(scores.top_k_accuracy ?? {}).filter(([k]) => k > 1 && k < view.classes.name.length);
  return tiles("scores", "More metrics",
    rest.map((metric) => metricTile(metric, view, changeOf(metric, view))),
    shown.map((metric) => metricTile(metric, view, details[metric.id])),
    top.map(([k, value]) => tile({
      id: `top-${k}`, title: `Top-${k} accuracy`, value: percent(value), about: `The truth is among the ${k} highest scores.`,
    })));
}

function curveSections({ view }) {
  const { threshold_curve: byThreshold, reliability_curve: reliability } = view.metrics;
  const atThreshold = (point) => `At the threshold ${threshold(point.threshold)}`;
  const curve = ({ x, y, points, caption = atThreshold, guide, ...rest }) => card({ ...rest, size: "third" },
    lineChart({
      id: rest.id, label: rest.title, points, caption, lines: [y],
      x: numberAxis(0, 1, { title: x.label, format: x.format }), y: numberAxis(0, 1), showsX: true,
      guides: guide ? [{ label: guide, from: [0, 0], to: [1, 1] }] : [],
    }));
  return [
    byThreshold && curve({
      id: "roc", title: "ROC curve", about: "What each threshold finds, against its false alarms.",
      x: { label: "False positive rate" }, y: { label: "Recall", y: (point) => point.recall }, guide: "Chance",
      points: [{ x: 0, recall: 0, threshold: Infinity }, ...pointsOf(byThreshold, "false_positive_rate")],
    }),
    byThreshold && curve({
      id: "precision-recall", title: "Precision and recall", about: "What finding more of the positives costs.",
      x: { label: "Recall" }, y: { label: "Precision", y: (point) => point.precision }, points: pointsOf(byThreshold, "recall"),
    }),
    reliability?.score.length > 0 && curve({
      id: "reliability", title: "Reliability", about: "How often each probability comes true.",
      x: { label: "Probability", format: threshold }, y: { label: "Observed share", y: (point) => point.observed },
      points: pointsOf(reliability, "score"), guide: "Calibrated",
      caption: (point) => (view.weighted ? `Weight ${count(point.weight)}` : plural(point.weight, "event")),
    }),
  ];
}
