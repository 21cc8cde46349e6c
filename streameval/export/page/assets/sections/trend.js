// Accuracy and macro F1 through the window, with the baseline and the alarms.

const MIN_TREND_RANGE = 0.05;
// With more classes, a point has few events of each, and its macro F1 is far below the window's.
const MAX_F1_TREND_CLASSES = 20;

function trendSection({ view, time }) {
  const { trend } = view;
  const about = [
    `Each point is one part of the window; the band is the ${level(view)} interval of its accuracy.`,
    trend.window !== view.window && trend.points.length > 0 &&
      ` No history is kept for “all”, so this shows ${windowName(trend.window)}.`,
  ];
  return card({ id: "trend", title: "Trend", size: "wide", about },
    trend.points.length ? trendChart(view, time) : nothing("There are no recent events to draw."));
}

function trendChart({ trend, baseline, alarms, classes }, now) {
  return historyChart({
    id: "trend", label: "The trend through the window", trend, now, alarms,
    lines: [
      { label: "Accuracy", y: (p) => p.accuracy, lower: (p) => p.lower, upper: (p) => p.upper },
      classes.name.length <= MAX_F1_TREND_CLASSES && { label: "Macro F1", y: (p) => p.macro_f1 },
    ].filter(Boolean),
    baseline: { label: "Baseline accuracy", value: baseline?.metrics.accuracy },
    size: (point) => plural(point.events, "event"),
  });
}

/** Rates over the parts of a window. `size(point)` tells in words what a point is made of. */
function historyChart({ id, label, trend, now, alarms, lines, baseline, size }) {
  // The newest period is still open, and the axis must not run into the future.
  const end = trend.timed ? Math.min(trend.end, now) : trend.end;
  // The line breaks where a period is missing: a pause of nearly the median period's length.
  const widths = trend.points.map(({ start, end }) => end - start).sort((a, b) => a - b);
  const slack = Math.max(0.9 * widths[Math.floor(widths.length / 2)], trend.timed ? 0 : 1);
  const points = trend.points.map((point, index, all) => ({
    ...point,
    x: (point.start + Math.min(point.end, end)) / 2,
    gap: index > 0 && point.start - all[index - 1].end > slack,
  })).sort((a, b) => a.x - b.x);
  const start = trend.points[0].start;
  const x = trend.timed
    ? timeAxis(start, end)
    : numberAxis(start, end, { title: "Event number", whole: true });
  const values = points
    .flatMap((p) => [p.lower, p.upper, baseline.value, ...lines.map((line) => line.y(p))])
    .filter((value) => value != null);
  // Without a least range, noise would look like a collapse.
  const high = Math.max(...values, MIN_TREND_RANGE);
  const y = numberAxis(Math.min(...values, high - MIN_TREND_RANGE), high, { padded: true });
  const spans = (trend.fits_alarms ? alarms : [])
    .map(({ onset, cleared }) =>
      ({ label: "Alarm", from: Math.max(onset, x.min), to: Math.min(cleared ?? x.max, x.max) }))
    .filter(({ from, to }) => from < to);
  return lineChart({
    id, label, x, y, points, lines, spans,
    guides: baseline.value == null ? [] : [{ label: baseline.label, from: [x.min, baseline.value], to: [x.max, baseline.value] }],
    caption: (p) => `From ${moment(p.start, trend.timed)} · ${size(p)}`,
  });
}
