// All versions of the model that is on show.

function versionsSection({ view, timed, time }) {
  if (!view.versions.length) return null;
  const newest = [...view.versions].sort((a, b) => b.last_event - a.last_event);
  const [rows, more] = shortened("versions", newest, 6);
  const about = "A new version is judged by the baseline of the one before it, until its own has proved no worse.";
  return card({ id: "versions", title: "Versions", about },
    table("Versions", [
      { title: "Model", cell: (row) => modelLink(row.model) },
      { title: "State", cell: (row) => row.serving ? badge("good", "Serving") : badge("plain", "Stopped") },
      ...(view.versions.some((row) => row.comparison) ? verdictColumns(view.versions) : []),
      { title: "Baseline", cell: (row) => row.inherited_from ? ["of ", named(row.inherited_from)] : "its own" },
      numberColumn("All events", (row) => count(row.events)),
      numberColumn("Accuracy", (row) => percent(row.accuracy)),
      numberColumn(timed ? "Newest (UTC)" : "Newest", (row) => row.last_event === null ? UNDEFINED : when(row.last_event, { timed, time })),
    ], rows),
    more);
}

function verdictColumns(versions) {
  const isChampion = ({ model }) => versions.some((other) => other.comparison?.champion === model);
  const verdict = (row) => (row.comparison ? [verdictBadge(row.comparison), h("small", null, row.comparison.reason)]
    : isChampion(row) ? badge("info", "Champion") : UNDEFINED);
  const change = ({ changed }) => (changed ? [named(changed.class_name), lostBadge(changed.lost),
    h("small", null, `recall ${percent(changed.champion_recall)} → ${percent(changed.recall)}`)] : UNDEFINED);
  return [{ title: "Verdict", class: "prose", cell: verdict }, { title: "Changed most", cell: change }];
}
