// Quality by the day or hour of prediction. A period is settled once it has ended and nearly all its labels have come.

const HISTORY_ROWS = 7;

/** A model has one history, whichever window is chosen. */
const historyOf = ({ histories, view }) => histories.find(({ model }) => model === view.model);

/** Accuracy says little of a rare class, so that gets its own lines. */
function historyLines({ rare_class: rare }, view) {
  if (rare === null) return trendLines(view);
  return [
    accuracyLine(view),
    { label: `Recall of ${brief(rare)}`, y: (p) => p.recall, baseline: baselineRecall(view, rare) },
    { label: `Precision of ${brief(rare)}`, y: (p) => p.precision },
  ];
}

function historySection(data) {
  const [history, { view }] = [historyOf(data), data];
  if (!history.points.length) return null;
  const title = `Quality by ${history.unit} of prediction`;
  const about = [
    history.progress && h("span.progress", null, history.progress),
    history.points.some((p) => p.state === "settled") && `The band is the ${level(view)} interval of the accuracy.`,
    history.points.some((p) => p.state === "not settled") &&
      ` Hatched ${history.unit}s are not settled: more labels are to come, so their numbers may be far off.`,
  ];
  // An interval tells of chance, and not of the bias in a period's first labels.
  const points = history.points.map((p) => (p.state === "settled" ? p : { ...p, lower: null, upper: null }));
  const labelled = (p) => (p.predictions === null ? plural(p.events, "event")
    : `${plural(p.predictions, "prediction")}, ${percent(p.labelled_ratio)} labelled`);
  return card({ id: "by-day", title, about },
    historyChart({
      id: "by-day", label: title, history, alarms: view.alarms, lines: historyLines(history, view),
      trend: { points, timed: true, fits_alarms: true, end: points.at(-1).end },
      caption: (p) => [h("b", null, p.name), ` · ${p.state}`, h("br", null), labelled(p)],
    }));
}

function historyTableSection(data) {
  const history = historyOf(data);
  if (!history.points.length) return null;
  const [rows, more] = shortened("days", [...history.points].reverse(), HISTORY_ROWS);
  const title = `Each ${history.unit} of prediction`;
  const stateCell = (p) => [badge(p.state === "settled" ? "plain" : "warn", p.state), p.has_alarm && [" ", badge("bad", "alarm")]];
  return card({ id: "days", title, about: `The newest first, in ${history.zone}. A default label doesn’t count as a label.` },
    table(title, [
      { title: sentence(history.unit), isHeading: true, cell: (p) => p.name },
      { title: "State", cell: stateCell },
      ...historyLines(history, data.view).map((line) => numberColumn(line.label, (p) => percent(line.y(p))))
        .map((column, at) => (at < 2 ? column : minor(column))),
      minor(numberColumn("Predictions", (p) => count(p.predictions))),
      minor(numberColumn("Labelled", (p) => shareCell(p.labelled_ratio))),
    ], rows),
    more);
}

/** The runs of periods that are not settled, or whose numbers are withheld, as `marks` of a chart. */
function historyMarks({ points }) {
  const marks = [];
  for (const { start, end, state: word } of points.filter((p) => p.state !== "settled")) {
    const label = sentence(word);
    if (marks.at(-1)?.label === label && marks.at(-1).to === start) marks.at(-1).to = end;
    else marks.push({ label, kind: word === "withheld" ? "crossed" : "hatched", from: start, to: end });
  }
  return marks;
}
