// The drift alarms of the model and of its segments: active ones first, then the newest.
// An alarm's `signal` is the rate that rose above the baseline: "error", "miss" or "false_positive".

/** Errors and misses are shares of bad events, but are shown as the accuracy and the recall. */
const CHANGE_COLUMN = numberColumn("Baseline → seen", ({ signal, expected, observed }) => {
  const shown = (share) => ratio(["error", "miss"].includes(signal) ? 1 - share : share);
  return [`${shown(expected)} → `, h("b", null, shown(observed))];
});

function alarmsSection(data) {
  const { view } = data;
  if (view.last_event === null) return null;
  const about = "An alarm says that the model is worse than its baseline, by more than chance and by enough to matter.";
  const sorted = newestFirst([...view.alarms, ...view.segment_alarms]);
  const [rows, more] = shortened("alarms", sorted, 6);
  return card({ id: "alarms", title: "Alarms", about, controls: baselineBadge(view.baseline) },
    rows.length ? alarmTable(rows, data) : nothing(whyNoAlarms(view.baseline, historyOf(data))),
    more,
    examples(sorted.find((alarm) => alarm.examples.length), data));
}

function alarmTable(alarms, data) {
  const { view } = data;
  return table("Alarms", [
    { title: "State", cell: alarmBadge },
    { title: "What got worse", cell: (alarm) => alarmSubject(alarm, view) },
    CHANGE_COLUMN,
    { title: "Main cause", cell: alarmCause },
    ...timeColumns(data, alarms),
    // With weights, an alarm counts as many events of equal weight as would be as certain.
    numberColumn(view.weighted ? "Wrong (effective)" : "Wrong", alarmCount),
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
  const origin = ({ topic, partition, offset, file, row }) =>
    topic ? `${topic}, partition ${partition}, offset ${offset}` : file ? [named(file), `, row ${row}`] : UNDEFINED;
  const fields = (example) => Object.entries(example.fields ?? {}).map(([name, text]) => `${name}: ${text}`).join(", ");
  return h("div", { id: "examples" },
    h("p.about", null, "Wrong events from the newest alarm that has any: ", alarmSubject(alarm, data.view), "."),
    table("Examples", [
      { title: "Id", cell: ({ id }) => id === undefined ? UNDEFINED : named(id) },
      { title: "Where", cell: origin },
      { title: "Truth", cell: (example) => named(example.true_class) },
      { title: "Prediction", cell: (example) => named(example.predicted_class) },
      numberColumn("Time", (example) => when(example.time, data)),
      ...alarm.examples.some(fields) ? [{ title: "Fields", cell: (example) => named(fields(example)) }] : [],
    ], alarm.examples));
}

function whyNoAlarms(baseline, history) {
  if (!baseline) return ["Alarms are turned off by ", code("--no-drift"), "."];
  if (baseline.complete) return "No alarms.";
  if (history.is_late && !baseline.events) return "Mistakes aren’t judged yet: the baseline is learned from settled days. Shifts guard the time until then.";
  return "No alarms, but the baseline is incomplete. Until it is whole, a mild rise only warns.";
}

function baselineBadge(baseline) {
  if (!baseline) return null;
  const events = plural(baseline.events, "event");
  return badge("plain", baseline.complete ? `Baseline of ${events}` : `Baseline incomplete: ${events}`);
}

function alarmBadge(alarm) {
  if (!isActive(alarm)) {
    const ending = { stopped: "No more events", merged: "Merged", relearned: "New baseline", corrected: "Labels corrected" }[alarm.ending] ?? "Cleared";
    return badge("plain", alarm.provisional ? `Provisional, ${ending.toLowerCase()}` : ending);
  }
  return alarm.provisional ? badge("warn", "Provisional") : badge("bad", "Active");
}

function alarmSubject(alarm, view) {
  if (alarm.segment) return ["Accuracy for ", named(alarm.segment[0]), " ", h("b", null, named(alarm.segment[1]))];
  if (alarm.signal === "error") return "Accuracy";
  return [alarm.signal === "miss" ? "Recall of " : "False positive rate of ", h("b", null, classLink(view, alarm.class))];
}

function alarmCause({ cause }) {
  if (!cause) return UNDEFINED;
  return [h("b", null, named(cause.true_class)), " predicted as ", h("b", null, named(cause.predicted_class))];
}
