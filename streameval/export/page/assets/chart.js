// A line chart. The drawing stretches to its box and the text is HTML, so nothing is measured.

const EXTENT = 1000;
/** How far along an axis a value is, from 0 to 1. */
const shareOf = (axis, value) => (value - axis.min) / (axis.max - axis.min);

/**
 * - `x`, `y`: from numberAxis or timeAxis.
 * - `points`: objects with an `x`, in its order. One with `gap` isn't joined to the one before.
 * - `lines`: `{ label, y(point) }`, and for a band around it `lower(point)` and `upper(point)`.
 * - `guides`: dashed lines, `{ label, from: [x, y], to: [x, y] }`, in the colour of a `line` if they give its index.
 * - `spans`: shaded stretches of x, `{ label, from, to }`.
 * - `marks`: patterned stretches of x, `{ label, kind, from, to }`. A kind is "hatched" or "crossed".
 * - `caption(point)`: the heading of the readout for the point under the pointer or arrow keys.
 * - `showsX`: whether the readout has the value of x, beside those of the lines.
 */
function lineChart({ id, label, x, y, points, lines, guides = [], spans = [], marks = [], caption, showsX }) {
  const at = (a, b) =>
    `${(EXTENT * shareOf(x, a)).toFixed(1)},${(EXTENT * (1 - shareOf(y, b))).toFixed(1)}`;
  // Not an index, since points come and go with each update. Several may share an x, as in a ROC curve.
  const [cursor, setCursor] = choice(`${id}.cursor`, null);
  const chosen = cursor && (alike(points, cursor.x)[cursor.rank] ?? alike(points, cursor.x)[0]);
  const moveTo = (point) => point !== chosen && setCursor({ x: point.x, rank: alike(points, point.x).indexOf(point) });
  const follow = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const column = alike(points, x.min + ((event.clientX - box.left) / box.width) * (x.max - x.min));
    const height = y.max - ((event.clientY - box.top) / box.height) * (y.max - y.min);
    moveTo(nearest(column, lines[0].y, height));
  };
  const step = (event) => {
    const [index, last] = [points.indexOf(chosen), points.length - 1];
    const target = { ArrowLeft: chosen ? index - 1 : last, ArrowRight: index + 1, Home: 0, End: last }[event.key];
    if (event.key === "Escape") setCursor(null);
    if (target === undefined) return;
    event.preventDefault();
    moveTo(points[Math.min(Math.max(target, 0), last)]);
  };
  const plot = h("div.plot", {
    tabindex: 0, role: "group", "aria-label": `${label}. The arrow keys read its values.`,
    onpointermove: follow, onpointerdown: follow, onkeydown: step, onblur: () => setCursor(null),
    onpointerleave: (event) => event.pointerType === "mouse" && setCursor(null),
  },
    h("div", null, marks.map(({ kind, from, to }) =>
      h(`i.mark.${kind}`, { vars: { x: shareOf(x, from), end: shareOf(x, to) } }))),
    h("svg", { viewBox: `0 0 ${EXTENT} ${EXTENT}`, preserveAspectRatio: "none", "aria-hidden": true },
      // One path, so that spans which overlap are no darker.
      h("path.span", { d: spans.map(({ from, to }) =>
        `M${at(from, y.min)} ${at(to, y.min)} ${at(to, y.max)} ${at(from, y.max)}Z`).join("") }),
      h("path.grid", { d: y.ticks.map(([v]) => `M${at(x.min, v)} ${at(x.max, v)}`).join("") }),
      h("g", null, guides.map((guide) => h(`path.${guideKind(guide)}`, { d: `M${at(...guide.from)} ${at(...guide.to)}` }))),
      lines.map((line, index) => drawLine(line, index, points, at)).reverse()),
    h("div", { "aria-hidden": true },
      y.ticks.map(([value, text]) => h("span.tick.y", { vars: { y: shareOf(y, value) } }, text))),
    h("div", { "aria-hidden": true },
      x.ticks.map(([value, text]) => h("span.tick.x", { vars: { x: shareOf(x, value) } }, text))),
    h("div", { "aria-live": "polite" },
      chosen && readout(chosen, lines, x, y, caption(chosen), showsX)));
  const keys = (items, kindOf) => [...new Map(items.map((item) => [item.label, kindOf(item)]))].map(([text, kind]) =>
    h("li", null, h(`i.key.${kind}`, null), text));
  return h("figure.chart", null,
    y.title && h("p.axis-title", null, y.title),
    plot,
    h("figcaption", null,
      h("ul.legend", null,
        lines.map((line, index) => h("li", null, h(`i.key.series-${index}`, null), line.label)),
        keys(guides, guideKind), keys(spans, () => "span"), keys(marks, (mark) => mark.kind)),
      h("span.axis-title", null, x.title)));
}

const guideKind = ({ line }) => (line === undefined ? "guide" : `guide.series-${line}`);

function nearest(points, read, value) {
  return points.reduce((best, point) => (Math.abs(read(point) - value) < Math.abs(read(best) - value) ? point : best));
}

/** The points whose x is nearest to this one. */
function alike(points, x) {
  const closest = nearest(points, (point) => point.x, x);
  return points.filter((point) => point.x === closest.x);
}

/** Split the points wherever there is a gap, or no value to `read`. */
function runsOf(points, read) {
  const runs = [[]];
  for (const point of points) {
    if (point.gap || read(point) == null) runs.push([]);
    if (read(point) != null) runs.at(-1).push(point);
  }
  return runs;
}

function drawLine(line, index, points, at) {
  const trace = (run, y) => run.map((point) => at(point.x, y(point))).join(" ");
  const path = (read, wanted, draw) => ({ d: runsOf(points, read).filter(wanted).map((run) => `M${draw(run)}`).join("") });
  const [joined, alone] = [(run) => run.length > 1, (run) => run.length === 1];
  const outline = (run) => `${trace(run, line.upper)} ${trace([...run].reverse(), line.lower)}`;
  return h(`g.series-${index}`, null,
    line.lower && h("path.band", path(line.lower, joined, outline)),
    line.lower && h("path.whisker", path(line.lower, alone, outline)),
    h("path.line", path(line.y, joined, (run) => trace(run, line.y))),
    h("path.dots", path(line.y, alone, (run) => `${trace(run, line.y)}h0`)));
}

function readout(point, lines, x, y, heading, showsX) {
  const share = shareOf(x, point.x);
  return h("div.cursor", { vars: { x: share } },
    lines.map((line, index) => line.y(point) != null &&
      h(`i.marker.series-${index}`, { vars: { y: shareOf(y, line.y(point)) } })),
    h("div.readout", null,
      h("p", null, heading),
      showsX && h("p", null, `${x.title} `, h("b", null, x.format(point.x))),
      lines.map((line, index) => h("p", null,
        h(`i.key.series-${index}`, null), `${line.label} `, h("b", null, y.format(line.y(point))),
        line.lower?.(point) != null && ` (${between(line.lower(point), line.upper(point))})`))));
}
