// Accuracy and macro F1 through the window, with the baseline and the alarms.

const MIN_TREND_RANGE = 0.05;
// With more classes, a point has few events of each, and its macro F1 is far below the window's.
const MAX_F1_TREND_CLASSES = 20;

/** The window `settled` is one point of the history, and has no parts. */
function trendSection({ view, time }) {
  const { trend, alarms } = view;
  const about = [
    `Each point is one part of the window; the band is the ${level(view)} interval of its accuracy.`,
    trend.window !== view.window && ` ${borrowedTrend(trend)}`,
  ];
  return view.window !== "settled" && trend.points.length > 0 && card({ id: "trend", title: "Trend", size: "wide", about },
    historyChart({
      id: "trend", label: "The trend through the window", trend, now: time, alarms, lines: trendLines(view),
      caption: (p) => `From ${moment(p.start, trend.timed)} · ${plural(p.events, "event")}`,
    }));
}

const borrowedTrend = (trend) => `“All” has no trend of its own, so this shows ${windowName(trend.window)}.`;

const accuracyLine = ({ baseline, multi_label: hasTags }) => ({
  label: hasTags ? "Exact match" : "Accuracy", baseline: baseline?.metrics.accuracy,
  y: (p) => p.accuracy, lower: (p) => p.lower, upper: (p) => p.upper,
});

function trendLines(view) {
  const hasFewClasses = view.classes.name.length <= MAX_F1_TREND_CLASSES;
  return [accuracyLine(view), ...hasFewClasses ? [{ label: "Macro F1", y: (p) => p.macro_f1 }] : []];
}

/** Rates over the parts of a window, or over the times of prediction of a `history`. A line may have a `baseline`. */
function historyChart({ id, label, trend, now = Infinity, history, alarms, lines, caption }) {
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
  const offsetAt = (time) => nearest(history.points, (p) => p.start, time).utc_offset;
  const x = !trend.timed ? numberAxis(start, end, { title: "Event number", whole: true })
    : timeAxis(start, end, ...history?.points.length ? [history.zone, offsetAt] : []);
  const values = points
    .flatMap((p) => [p.lower, p.upper, ...lines.flatMap((line) => [line.y(p), line.baseline])])
    .filter((value) => value != null);
  // Without a least range, noise would look like a collapse.
  const high = Math.max(...values, MIN_TREND_RANGE);
  const y = numberAxis(Math.min(...values, high - MIN_TREND_RANGE), high, { padded: true });
  const clipped = (stretches) => stretches
    .map((each) => ({ ...each, from: Math.max(each.from, x.min), to: Math.min(each.to, x.max) }))
    .filter(({ from, to }) => from < to);
  // An alarm's days are of predictions, and a rolling window may go by when their labels came.
  const fits = (alarm) => trend.fits_alarms && alarm.ending !== "corrected" && (!alarm.until || history || trend.window === "all");
  const spans = alarms.filter(fits).map(({ onset, end }) => ({ label: "Alarm", from: onset, to: end ?? x.max }));
  const guides = lines.flatMap(({ label: name, baseline }, line) => (baseline == null ? []
    : [{ line, label: `Baseline ${name[0].toLowerCase()}${name.slice(1)}`, from: [x.min, baseline], to: [x.max, baseline] }]));
  return lineChart({
    id, label, x, y, points, lines, guides, caption, spans: clipped(spans), marks: clipped(history ? historyMarks(history) : []),
  });
}
