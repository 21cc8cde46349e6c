// The findings of a model's incidents: alarms, which are rises in mistakes, and shifts, which are changes in its output.
// A finding's `signal` is the rate that left the baseline, such as "error", "miss" or "false_positive".

/** Errors and misses are shares of bad events, but are shown as the accuracy and the recall. */
const CHANGE_COLUMN = numberColumn("Baseline → seen", ({ signal, expected, observed }) => {
  const shown = (share) => percent(["error", "miss"].includes(signal) ? 1 - share : share);
  return [`${shown(expected)} → `, h("b", null, shown(observed))];
});

/** In an incident's own order: a frozen output or a segment says most, and a shift least. */
function findingsOf({ alarms, segment_alarms: ofSegments, shifts, incidents }) {
  const incident = ({ onset }) => incidents.findLastIndex(({ start }) => start <= onset);
  const ofClasses = ["miss", "false_positive", "error"].flatMap((kind) => alarms.filter(({ signal }) => signal === kind));
  return [...ofSegments, ...ofClasses, ...shifts]
    .sort((a, b) => isActive(b) - isActive(a) || incident(b) - incident(a) || !!b.frozen - !!a.frozen);
}

function findingsSection(data) {
  const findings = findingsOf(data.view);
  const [rows, more] = shortened("alarms", findings, 6);
  const about = "The rates that left their baseline, by more than chance and by enough to matter.";
  return rows.length > 0 && card({ id: "alarms", title: "Findings", about },
    alarmTable(rows, data), more, examples(findings.find((alarm) => alarm.examples.length), data));
}

function alarmTable(alarms, data) {
  const { view } = data;
  return table("Findings", [
    { title: "State", cell: alarmBadge },
    { title: "What changed", cell: (alarm) => alarmSubject(alarm, view) },
    CHANGE_COLUMN,
    ...alarms.some(({ cause }) => cause) ? [{ title: "Notable mistake", cell: alarmCause }] : [],
    ...timeColumns(data, alarms),
    // With weights, an alarm counts as many events of equal weight as would be as certain.
    numberColumn(view.weighted ? "Events (effective)" : "Events", alarmCount),
  ], alarms);
}

/** Of alarms or shifts: when each began and ended, and how long that was. One with `until` is about whole days of predictions. */
function timeColumns(data, alarms) {
  const { zone } = historyOf(data);
  const areDays = alarms.every((alarm) => alarm.until);
  const since = (alarm, end) => (data.timed ? duration(end - alarm.onset) : plural(end - alarm.onset, "event"));
  const dayOf = (name) => (areDays ? name : `predictions of ${name}${zone === "UTC" ? "" : `, ${zone}`}`);
  const began = (alarm) => [alarm.until ? dayOf(alarm.first_day) : when(alarm.onset, data),
    h("small", null, `detected after ${since(alarm, alarm.detected)}`)];
  const ended = (alarm) => {
    if (alarm.until) return [dayOf(alarm.last_day), h("small", null, isActive(alarm) ? "so far" : `cleared ${duration(alarm.cleared - alarm.until)} later`)];
    if (!isActive(alarm)) return [when(alarm.end, data), h("small", null, `after ${since(alarm, alarm.end)}`)];
    return ["still going", h("small", null, state.live ? `for ${since(alarm, data.time)}` : `at ${when(data.time, data)}`)];
  };
  return [
    numberColumn(areDays ? "First bad day" : data.timed ? "Began (UTC)" : "Began", began),
    numberColumn(areDays ? "Last bad day" : "Ended", ended),
  ];
}

const alarmCount = (alarm) => alarm.events === null ? UNDEFINED : `${count(alarm.count)} of ${count(alarm.events)}`;

function examples(alarm, data) {
  if (!alarm) return null;
  const place = ({ topic, partition, offset, file, row }) =>
    topic ? `${topic}, partition ${partition}, offset ${offset}` : file ? [named(file), `, row ${row}`] : UNDEFINED;
  const fields = (example) => Object.entries(example.fields ?? {}).map(([name, text]) => `${name}: ${text}`).join(", ");
  return h("details", { id: "examples", open: state.printing ? "" : null },
    h("summary", null, "Examples of wrong events: ", alarmSubject(alarm, data.view)),
    table("Examples", [
      { title: "Id", cell: ({ id }) => id === undefined ? UNDEFINED : named(id) },
      { title: "Where", cell: place },
      { title: "Truth", cell: (example) => named(example.true_class) },
      { title: "Prediction", cell: (example) => named(example.predicted_class) },
      numberColumn("Time", (example) => when(example.time, data)),
      ...alarm.examples.some(fields) ? [{ title: "Fields", cell: (example) => named(fields(example)) }] : [],
    ], alarm.examples));
}

function alarmBadge(alarm) {
  if (!isActive(alarm)) {
    const ending = { stopped: "No more events", merged: "Merged", relearned: "New baseline", corrected: "Labels corrected" }[alarm.ending] ?? "Cleared";
    return badge("plain", alarm.provisional ? `Provisional, ${ending.toLowerCase()}` : ending);
  }
  if (alarm.frozen) return badge("bad", "Frozen");
  return badge(alarm.provisional || alarm.signal in SHIFT_SUBJECTS ? "warn" : "bad", alarm.provisional ? "Provisional" : "Active");
}

const SHIFT_SUBJECTS = {
  abstention: () => "Events without a prediction",
  score: (shift) => ["Scores below ", h("b", null, threshold(shift.below))],
  prediction_share: (shift) => ["Predictions of ", h("b", null, named(shift.class))],
};

function alarmSubject(alarm, view) {
  if (alarm.signal in SHIFT_SUBJECTS) return SHIFT_SUBJECTS[alarm.signal](alarm);
  if (alarm.segment) return ["Accuracy for ", named(alarm.segment[0]), " ", h("b", null, named(alarm.segment[1]))];
  if (alarm.signal === "error") return "Accuracy";
  return [alarm.signal === "miss" ? "Recall of " : "False positive rate of ", h("b", null, classLink(view, alarm.class))];
}

function alarmCause({ cause }) {
  if (!cause) return UNDEFINED;
  return [h("b", null, named(cause.true_class)), " predicted as ", h("b", null, named(cause.predicted_class))];
}
