// Axes for lineChart: a range, ticks as pairs of a value and its label, and how to write a value.

const DAY = 86400;
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600,
  43200, ...[1, 2, 7, 14, 28, 91, 182, 364].map((days) => days * DAY)];
// An axis has at most this many gaps between ticks. The 1e-9 below allows for rounding errors.
const MAX_STEPS = 6;
const MONTH_DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

function roundStep(span) {
  const power = 10 ** Math.floor(Math.log10(span / MAX_STEPS));
  return [1, 2, 5, 10].map((factor) => factor * power).find((s) => span / s <= MAX_STEPS + 1e-9);
}

function multiples(step, min, max) {
  const first = Math.ceil(min / step - 1e-9);
  const length = Math.floor(max / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step || 0);
}

/** With `whole`, ticks are whole numbers, and else percentages. With `padded`, the range widens to end on ticks. */
function numberAxis(min, max, { title, whole = false, padded = false, format = percent } = {}) {
  if (max <= min) [min, max] = [min - 1, min + 1];
  const step = Math.max(roundStep(max - min), whole ? 1 : 0);
  if (padded) [min, max] = [Math.floor(min / step + 1e-9) * step, Math.ceil(max / step - 1e-9) * step];
  const label = (value) => value.toLocaleString("en", { style: whole ? "decimal" : "percent", maximumFractionDigits: 3 });
  return { min, max, title, format, ticks: multiples(step, min, max).map((v) => [v, label(v)]) };
}

/** `offsetAt(time)` tells by how many seconds the clocks of the `zone` are ahead of UTC. */
function timeAxis(min, max, zone = "UTC", offsetAt = () => 0) {
  if (max <= min) [min, max] = [min - 1, min + 1];
  const span = max - min;
  const step = TIME_STEPS.find((s) => span / s <= MAX_STEPS) ?? roundStep(span / DAY) * DAY;
  const label = (time) => {
    if (step >= 28 * DAY) return day(time);
    return time % DAY === 0 ? MONTH_DAY.format(time * 1000) : clock(time).slice(0, step < 60 ? 8 : 5);
  };
  const [first, last] = [min + offsetAt(min), max + offsetAt(max)];
  return {
    min,
    max,
    title: `${[...new Set([day(first), day(Math.max(first, last - 1))])].join(" to ")}, ${zone}`,
    format: (time) => moment(time, true),
    ticks: multiples(step, first, last).map((time) => [time - offsetAt(time), label(time)]),
  };
}
