// One class: its counts and rates, its history, and what it is confused with.

// A rate of fewer events is mostly noise, so neighbouring points are added up to about so many.
const EVENTS_PER_POINT = 20;
const FEWEST_POINTS = 8;
const CONFUSIONS = [
  { id: "taken_for", title: "It is mistaken for", about: "What the model said where this class was the truth.", shareTitle: "Of its events" },
  { id: "taken_from", title: "Mistaken for it", about: "What the truth was where the model wrongly said this class.", shareTitle: "Of its predictions" },
];

function classSections(data) {
  const { view } = data;
  const name = selection().get("class");
  const row = rowsOf(view.classes).find((other) => other.name === name);
  const heading = h("nav.full.crumbs", { key: "crumbs", id: "crumbs" },
    modelLink(view.model), " › ", h("h1", null, h("bdi", null, name)));
  if (!row) return [heading, h("section.card.full", null, nothing(`This model has no such ${noun(view)}.`))];
  const alarms = findingsOf(view).filter((alarm) => alarm.class === name);
  const detail = detailOf(view, name);
  const ofDay = view.window === "settled" && `Of ${historyOf(data).settled_day}. `;
  const lacking = state.live ? "Loading…" : "This file has room only for the classes with the most mistakes.";
  return [
    heading,
    alarms.length > 0 && card({ id: "alarms", title: "Findings", about: `Those that name this ${noun(view)}.` }, alarmTable(alarms, data)),
    card({ id: "rates", title: "Counts and rates", size: "narrow", about: [ofDay, ratesAbout(view)] }, ratesTable(view, [row])),
    card({ id: "history", title: "History", size: "wide", about: historyAbout(detail, data) },
      detail ? classHistory("history", detail, ["recall", "precision"], data) : nothing(lacking)),
    !view.multi_label && detail && CONFUSIONS.map((side) => confusions(side, detail, view)),
  ];
}

/** A class's history and confusions, with the time axis that it shares with others. A saved file may lack it. */
function detailOf(view, name) {
  const group = view.details.find(({ classes }) => classes.some((detail) => detail.name === name));
  return group && { ...group, ...group.classes.find((detail) => detail.name === name) };
}

/** With two classes, either may be the reader's positive, so they stand side by side. */
function twoClassesSection({ view }) {
  if (!hasTwoClasses(view)) return null;
  return card({ id: "textbook", title: "Counts and rates", about: `Each class as the positive one. ${ratesAbout(view)}` },
    ratesTable(view, rowsOf(view.classes)));
}

const ratesAbout = (view) => (view.weighted ? TERMS.weighted : `Recall and precision have ${level(view)} intervals.`);

function ratesTable(view, classes) {
  const lines = [
    ...TERMS.counts.map((term) => ({ ...term, format: count })),
    ...TERMS.rates.map((term) => ({ ...term, format: percent })),
  ];
  const title = ({ name, short }) => (name === short ? name : `${name} (${short})`);
  return scroller("Counts and rates", h("table.rows", null,
    classes.length > 1 && h("thead", null, h("tr", null, h("td", null),
      classes.map((row) => h("th.number", { scope: "col" }, classLink(view, row.name))))),
    h("tbody", null, lines.map((line) => h("tr", null,
      h("th.prose", { scope: "row" }, title(line), h("span.meaning", null, " ", line.meaning)),
      classes.map((row) => h("td.number", null,
        h("span.interval", null, interval(row, line.key)), " ", h("b", null, line.format(row[line.key])))))))));
}

/** The history of each class that an alarm names. */
function atFaultSections(data) {
  return data.view.at_fault.map(({ name, signal }, at) => {
    const detail = detailOf(data.view, name);
    const [rate, words] = signal === "miss" ? ["recall", "Recall of "] : ["false_positive_rate", "False positive rate of "];
    return detail.trend.points.length > 0 && card({
      id: `at-fault-${at}`, title: [words, classLink(data.view, name)], size: "third",
      about: historyAbout(detail, data),
    }, classHistory(`at-fault-${at}`, detail, [rate], data));
  });
}

function historyAbout(detail, data) {
  if (detail?.trend.by_prediction) return `By the ${historyOf(data).unit} of prediction, and not only of this window.`;
  return detail && detail.trend.window !== data.view.window ? borrowedTrend(detail.trend) : "Each point is one part of the window.";
}

const baselineRecall = ({ classes }, name) => classes.baseline_recall[classes.name.indexOf(name)];

function classHistory(id, detail, rates, data) {
  const { view } = data;
  const points = classPoints(detail);
  if (!points.length) return nothing("There are no recent events to draw.");
  const share = (part, rest) => (part + rest ? part / (part + rest) : null);
  const lines = {
    recall: { label: "Recall", y: (p) => share(p.tp, p.fn), baseline: baselineRecall(view, detail.name) },
    precision: { label: "Precision", y: (p) => share(p.tp, p.fp) },
    false_positive_rate: { label: "False positive rate", y: (p) => share(p.fp, p.tn) },
  };
  const history = detail.trend.by_prediction ? historyOf(data) : undefined;
  const from = (p) => history?.points.find(({ start }) => start === p.start)?.name ?? moment(p.start, detail.trend.timed);
  const size = (p) => (view.weighted ? `weight ${count(p.tp + p.fn)}` : `${plural(p.tp + p.fn, "event")} of it`);
  return historyChart({
    id, label: `The history of ${detail.name}`, trend: { ...detail.trend, points }, history, now: history ? Infinity : data.time,
    alarms: view.alarms.filter((alarm) => alarm.class === detail.name),
    lines: rates.map((rate) => lines[rate]),
    caption: (p) => `From ${from(p)} · ${size(p)}`,
  });
}

/** Add up neighbouring periods, so that each point of the chart has about EVENTS_PER_POINT events. */
function classPoints({ trend: { points }, ...counts }) {
  const wanted = Math.max(FEWEST_POINTS, (sum(counts.tp) + sum(counts.fn)) / EVENTS_PER_POINT);
  const width = Math.max(1, Math.floor(points.length / wanted));
  return Array.from({ length: Math.ceil(points.length / width) }, (_, at) => {
    const part = (values) => values.slice(at * width, (at + 1) * width);
    return {
      start: part(points)[0].start, end: part(points).at(-1).end,
      ...Object.fromEntries(TERMS.counts.map(({ key }) => [key, sum(part(counts[key]))])),
    };
  });
}

function confusions({ id, title, about, shareTitle }, detail, view) {
  const mistakes = detail[id];
  const isBorrowed = detail.cells_window !== view.window;
  return mistakes?.places.length > 0 && card({
    id, title: [title, isBorrowed && ", of all time"], size: "third",
    about: [about, isBorrowed && " With so many classes, this is kept only for all events."],
  },
    table(title, [
      { title: "Class", cell: (row) => classLink(view, view.classes.name[row.places]) },
      numberColumn(view.weighted ? "Weight" : "Events", (row) => count(row.counts)),
      mistakesColumn(shareTitle, (row) => row.counts / mistakes.total),
    ], rowsOf({ places: mistakes.places, counts: mistakes.counts })),
    mistakes.more > 0 && h("p.about", null, `And ${plural(mistakes.more, "rarer one")}.`));
}
