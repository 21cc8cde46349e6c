// Every model in one table. The service has put the worst first.

const RECENT_SECONDS = 86400;
let heldOrder = { states: null, places: new Map() };

/** Rows move only when a model's state changes, and never under the pointer or the keyboard. */
function inSteadyOrder({ rows, window }) {
  const states = JSON.stringify([window, rows.map((row) => [row.name, row.state, row.verdict]).sort()]);
  if (states !== heldOrder.states && !document.querySelector("#fleet tbody:is(:hover, :focus-within)")) {
    heldOrder = { states, places: new Map(rows.map(({ name }, place) => [name, place])) };
  }
  const place = ({ name }) => heldOrder.places.get(name) ?? heldOrder.places.size;
  return [...rows].sort((a, b) => place(a) - place(b));
}

function fleetSection({ fleet, time, timed }) {
  const ago = (then) => (state.live ? `${duration(time - then)} ago` : moment(then, timed));
  const incidents = ({ incidents: open, incident_ended: ended }) => {
    if (open) return h("b", null, count(open));
    const isRecent = ended !== null && (!state.live || time - ended < RECENT_SECONDS);
    return [h("span.zero", null, "0"), isRecent && h("small", null, badge("warn", `one ended ${state.live ? "" : "at "}${ago(ended)}`))];
  };
  const stateCell = (row) => [stateBadge(row),
    row.verdict && [" ", badge(TERMS.verdictTones[row.verdict], `verdict: ${row.verdict}`)],
    row.reason && h("small", null, sentence(row.reason))];
  return card({ id: "fleet", title: "Models", about: "The worst state comes first." }, table("Models", [
    { title: "Model", cell: (row) => [modelLink(row.name), row.window !== fleet.window && h("small", null, `window ${windowName(row.window)}`)] },
    { title: "State", class: "prose", cell: stateCell },
    numberColumn("Open incidents", incidents),
    numberColumn("Accuracy", (row) => [percent(row.accuracy), h("small", null, againstBaseline(row.accuracy, row.baseline))]),
    minor(numberColumn("Events", traffic)),
    minor(numberColumn(state.live || !timed ? "Newest" : "Newest (UTC)", ({ newest }) => (newest === null ? UNDEFINED : ago(newest)))),
  ], inSteadyOrder(fleet)));
}

function traffic({ events, predictions }) {
  return [count(events), predictions > events && h("small", null, `of ${count(predictions)} predictions`)];
}
