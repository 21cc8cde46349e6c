// A new model (the challenger) beside the one that it would replace (the champion).

const VERDICT_TONES = { better: "good", worse: "bad", undecided: "plain" };

const signed = (value) => (value > 0 ? `+${ratio(value)}` : ratio(value));

function comparisonSections({ view }) {
  return view.comparisons.map((result, at) => comparison(view, result, at));
}

function comparison(view, result, at) {
  const how = result.paired
    ? `On the same events. The challenger alone got ${count(result.wins)} right, and the champion alone ${count(result.losses)}.`
    : "On different events, compared step by step.";
  const bounds = [result.accuracy_difference_lower_bound, result.accuracy_difference_upper_bound];
  const rows = [
    ["Events", count(result.champion_events), count(result.events), null, null],
    ["Accuracy", ratio(result.champion_accuracy), ratio(result.accuracy), signed(result.accuracy_difference),
      bounds.map(signed).join(" to ")],
    ...result.classes.map((row) => [["Recall of ", named(row.class)],
      ratio(row.champion_recall), ratio(row.recall), signed(row.recall_difference), null]),
  ];
  const titles = ["Measure", "Champion", "Challenger", "Difference", `${level(view)} interval`];
  return card({
    id: `comparison-${at}`, title: [modelLink(result.model), " against ", modelLink(result.champion)],
    about: `${how} It counts from the start, whatever the window, and the interval holds however often you look.`,
    controls: badge(VERDICT_TONES[result.verdict], sentence(result.verdict)),
  },
    result.events
      ? table("Comparison", titles.map((title, index) =>
        ({ title, class: index ? "number" : null, cell: (row) => row[index] })), rows)
      : nothing("The two have had no labelled events at the same time."));
}
