// Predictions, and the join that pairs them by id with their late labels. `made` counts a window's predictions.

function predictedSection({ view }) {
  if (!view.join) return null;
  const { made } = view.join;
  const predicted = (made?.per_class ?? [])
    .map((n, at) => ({ name: view.classes.name[at], count: n }))
    .filter((row) => row.count).sort((a, b) => b.count - a.count);
  const [rows, more] = shortened("predicted", predicted, 6);
  return rows.length > 0 && card({
    id: "predicted", title: "Predictions", size: "wide",
    about: "What the model predicted in this window, with or without a label yet.",
  },
    table("Predicted classes", [
      { title: "Predicted", cell: (row) => classLink(view, row.name) },
      numberColumn("Count", (row) => count(row.count)),
      numberColumn("Share", (row) => shareCell(row.count / made.events)),
    ], rows),
    more);
}

const shareCell = (share) => [percent(share), " ", meter(share)];

function delaysSection({ view }) {
  if (!view.delays.length) return null;
  const knowsAges = view.delays.some(({ old }) => old !== null);
  const ofOld = ({ old, share_of_old: share }) => (old === 0 ? "none is that old" : old === null ? UNDEFINED : shareCell(share));
  return card({
    id: "delays", title: "Late labels",
    about: ["What share of this window’s predictions had a label within so long. A default label is none.",
      knowsAges && " A young prediction may still get one in time, so the last columns leave those out."],
  }, table("Label delay", [
    { title: "Labelled within", cell: ({ up_to: bound }) => (bound === null ? "any time" : span(bound)) },
    numberColumn("Of all, so far", (row) => shareCell(row.share)),
    ...knowsAges ? [
      numberColumn("Of those at least that old", ofOld),
      numberColumn("That old", (row) => count(row.old)),
    ] : [],
  ], view.delays));
}

function joinSection({ view }) {
  if (!view.join) return null;
  const { made, pending, dropped, corrections, defaults } = view.join;
  const both = (counts) => `${shortCount(counts.prediction)} / ${shortCount(counts.label)}`;
  const gone = (why) => both({ prediction: dropped.prediction[why], label: dropped.label[why] });
  return card({
    id: "join", title: "Join", size: "narrow",
    about: "Two numbers are predictions / labels, of all models.",
  },
    h("dl.facts", null,
      made && fact("Labelled", "of this window’s predictions", percent(made.labelled_ratio)),
      fact("Corrected", "a later label replaced the first", count(corrections)),
      defaults > 0 && fact("Default label", "none came within the horizon", count(defaults)),
      fact("Waiting", "for the other side", both(pending)),
      fact("Expired", "unpaired after --join-horizon", gone("expired")),
      fact("Repeated", "counted only once", gone("duplicate")),
      dropped.prediction.capacity + dropped.label.capacity > 0
        && fact("Pushed out", "past --join-max-events", gone("capacity"))));
}
