// A new model (the challenger) beside the one that it would replace (the champion).

const VERDICTS_SHOWN = 3;

const verdictBadge = ({ verdict }) => badge(TERMS.verdictTones[verdict], sentence(verdict));
const opponents = (result) => [modelLink(result.model), " against ", modelLink(result.champion)];
const lostBadge = (isLost) => isLost && [" ", badge("bad", "lost")];
const isUnknownChampion = (warning) => warning.code === "unknown_champion";

/** The verdicts and their reasons, with which a page opens. On the live table of all models, old versions have none here. */
function verdictsSection({ view, fleet, warnings }) {
  const all = view?.comparisons ?? fleet.verdicts.filter((result) => !(state.live && result.is_replaced));
  const [results, more] = shortened("verdicts", all, VERDICTS_SHOWN);
  const isRelated = ({ model }) => !view || [view, ...view.versions].some((each) => each.model === model);
  const errors = warnings.filter(isUnknownChampion).filter(isRelated);
  return all.length + errors.length > 0 && h("section.full", { key: "verdicts", id: "verdicts", "aria-label": "Verdicts" },
    errors.map((error) => h("p.notice.bad", null, h("b", null, "Error: no verdict."), " ",
      modelLink(error.model), ": ", error.message, ". ", code(error.code))),
    results.map((result) => h("div.notice", { key: result.model, class: TERMS.verdictTones[result.verdict] },
      h("h2", null, h("b", null, `${sentence(result.verdict)}: `), opponents(result)), h("p", null, result.reason))),
    more);
}

function comparisonSections({ view }) {
  return view.comparisons.filter((result) => result.measures.length).map((result, at) => comparison(view, result, at));
}

function comparison(view, result, at) {
  const how = result.wins === null ? "On different events, compared step by step."
    : `On the same events. The challenger alone got ${count(result.wins)} right, and the champion alone ${count(result.losses)}.`;
  const withMinus = (text) => text.replaceAll("-", "−");
  return card({
    id: `comparison-${at}`, title: opponents(result),
    about: `${how} It counts from the start, whatever the window. Each difference has its ${level(view)} interval, which holds however often you look.`,
  }, table("Comparison", [
    { title: "Measure", class: "prose", cell: (row) => [sentence(row.title), lostBadge(row.is_lost)] },
    numberColumn("Champion", (row) => row.champion),
    numberColumn("Challenger", (row) => row.challenger),
    numberColumn("Difference", (row) => [withMinus(row.difference), h("small", null, withMinus(row.interval))]),
  ], result.measures));
}
