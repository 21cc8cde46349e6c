// Every model in one table. The service has put the worst first.

function fleetSection({ fleet, time, timed }) {
  const tally = (key, title) => numberColumn(title, (row) => (row[key] ? h("b", null, count(row[key])) : h("span.zero", null, "0")));
  const newest = ({ newest }) => {
    if (newest === null) return UNDEFINED;
    return state.live ? `${duration(time - newest)} ago` : moment(newest, timed);
  };
  return card({
    id: "fleet", title: "Models",
    about: "Worst first. An alarm says that a model is worse than its baseline, which is its usual quality. " +
      "A shift says that its output has changed, and a warning that its input may be misread.",
  }, table("Models", [
    { title: "Model", cell: (row) => [modelLink(row.name), row.window !== fleet.window && h("small", null, `window ${windowName(row.window)}`)] },
    { title: "State", class: "prose", cell: (row) => [stateBadge(row), row.verdict && [" ", badge(TERMS.verdictTones[row.verdict], `verdict: ${row.verdict}`)],
      row.reason && h("small", null, sentence(row.reason))] },
    tally("alarms", "Alarms"), tally("shifts", "Shifts"), tally("warnings", "Warnings"),
    numberColumn("Accuracy", (row) => [ratio(row.accuracy), h("small", null, againstBaseline(row.accuracy, row.baseline))]),
    numberColumn("Baseline", (row) => ratio(row.baseline)),
    numberColumn("Events", traffic),
    numberColumn(state.live || !timed ? "Newest" : "Newest (UTC)", newest),
  ], fleet.rows));
}

function traffic({ events, predictions }) {
  return [count(events), predictions > events && h("small", null, `of ${count(predictions)} predictions`)];
}
