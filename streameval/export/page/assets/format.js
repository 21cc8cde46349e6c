// Numbers and times as text. Times are in UTC, as in the alarms' messages and the log; only a history has a zone.

const UNDEFINED = "–";
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const CENTS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Three decimals. Only a perfect value reads as 1, and only nothing as 0. */
function ratio(value) {
  if (value == null) return UNDEFINED;
  if (value > 0.9995 && value < 1 - 1e-12) return ">0.999";
  if (value < 0.0005 && value > 1e-12) return "<0.001";
  return value.toFixed(3).replace(/^-(?=0\.000)/, "").replace("-", "−");
}

/** Rounded down, with enough digits to be typed in again however near it is to 0 or 1. */
function threshold(score) {
  if (score == null) return UNDEFINED;
  if (score > 1 && score < 1.0001) return "above 1";
  if (score === Infinity) return "above all";
  if (score <= 0 || score >= 1) return String(Math.floor(score * 1e4) / 1e4);
  const scale = 10 ** Math.min(60, 3 - Math.floor(Math.log10(Math.min(score, 1 - score))));
  return String(Number((Math.floor(score * scale * (1 + 1e-15)) / scale).toPrecision(15)));
}

/** How many decimals a number needs so as not to read as 0: one, unless it is tiny. */
const decimals = (size) => (size > 1e-10 && size < 0.05 ? -Math.floor(Math.log10(size)) : 1);

/** Every rate is written so. Only a perfect one reads as 100%, and only nothing as 0%. */
function percent(share) {
  if (share == null || Number.isNaN(share)) return UNDEFINED;
  return `${(100 * share).toFixed(decimals(100 * Math.min(share, 1 - share)))}%`;
}

/** A difference of rates, without its sign. */
const inPoints = (change) => `${(100 * Math.abs(change)).toFixed(1)} points`;

const level = (view) => `${Number((100 * view.confidence_level).toFixed(4))}%`;

/** Counts are sums of weights, so they need not be whole. */
const count = (value) => (value == null ? UNDEFINED : (value < 100 ? SMALL : WHOLE).format(value));
/** Of money, or whatever else costs and values are in. */
const amount = (value) => (value == null ? UNDEFINED : (value > 0 && value < 1 ? SMALL : CENTS).format(value));
/** By the unit in a metric's declaration. The rates are those of `is_rate` in terms.py. */
const formatOf = ({ id, unit }) => (/(accuracy|f1)$/.test(id) ? percent : { ratio, amount, threshold, events: count }[unit]);
const shortCount = (value) => (value < 10000 ? count(value) : COMPACT.format(value));
const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const between = (lower, upper) => (lower == null ? UNDEFINED : `${percent(lower)}–${percent(upper)}`);
/** For a name within a heading or a legend, which have no room to wrap it. */
const brief = (name) => ([...name].length > 20 ? `${[...name].slice(0, 19).join("")}…` : name);
const sentence = (text) => text[0].toUpperCase() + text.slice(1);

const day = (time) => new Date(time * 1000).toISOString().slice(0, 10);
const clock = (time) => new Date(time * 1000).toISOString().slice(11, 19);

/** A time, without its date if that is the date of `beside`. Untimed, it is an event's number. */
function moment(time, timed, beside) {
  if (!timed) return `event ${WHOLE.format(time)}`;
  return beside != null && day(time) === day(beside) ? clock(time) : `${day(time)} ${clock(time)}`;
}

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${WHOLE.format(Math.max(0, seconds / size))} ${unit}`;
}

function span(seconds) {
  const units = [[86400, "day"], [3600, "hour"], [60, "minute"], [1, "second"]];
  const [size, unit] = units.find(([size]) => seconds % size === 0);
  return plural(seconds / size, unit);
}

function windowName(name) {
  return name.startsWith("last_") ? `last ${WHOLE.format(name.slice(5))}` : name;
}
