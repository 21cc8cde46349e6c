// A model's incidents, each of which is all the alarms and shifts that overlap in time, and what to do next.

/** The open incident, and those that have ended, which the live page keeps behind a click. `said` is the banner's own sentence. */
function incidentsPart(data, said) {
  const { view } = data;
  const open = view.incidents.find(({ end }) => end === null);
  const ended = view.incidents.filter((incident) => incident !== open).reverse();
  const [shown, more] = shortened("incidents", ended, 3);
  const earlier = [shown.map((incident) => incidentPart(incident, data, said)), more];
  return view.incidents.length > 0 && h("div", { id: "incidents" },
    open && incidentPart(open, data, said),
    open && view.silence && h("p", null, h("a", { href: view.silence, rel: "noreferrer" }, "Silence this model’s alert")),
    open && state.live && acceptingPart(view.accepting),
    !state.live ? earlier : ended.length > 0 && h("details", { key: "earlier" },
      h("summary", null, `Earlier incidents: the last ended ${duration(data.time - ended[0].end)} ago`), earlier));
}

function incidentPart({ start, end, pauses, reason, command }, data, said) {
  const [from, zone] = [when(start, data), data.timed ? " UTC" : ""];
  const times = end === null ? `Open since ${from}${zone}${state.live ? `, for ${duration(data.time - start)}` : ""}`
    : `An incident lasted from ${from} to ${when(end, data)}${zone}`;
  return h("div.incident", { key: start },
    h("p", null, h("b", null, times), ". ", reason !== said && `${sentence(reason)}.`,
      pauses.map((pause) => ` It ended at ${when(pause.end, data)}, and returned at ${when(pause.returned, data)}.`)),
    command && pasteable("To find the cause, run:", command));
}

function acceptingPart({ lines, earlier_tags }) {
  return h("details", { id: "accepting" }, h("summary", null, "Accept this as the new normal"),
    pasteable("Add this to the config file. If it has that table, add only the second line there.", lines),
    h("p", null, "Then reload the service with ", code("kill -HUP PID"), ", or restart it."),
    earlier_tags.length > 0 && h("p", null, "To go back to an earlier baseline, set its tag again:", earlier_tags.map((tag) => [" ", code(tag)])));
}

/** Browsers offer the clipboard only on HTTPS and on localhost, so this copies a selection. */
function pasteable(label, text) {
  const copy = ({ target }) => {
    getSelection().selectAllChildren(target.parentNode.nextSibling);
    document.execCommand("copy");
  };
  return [h("p.about", null, label, " ", h("button.more", { onclick: copy }, "Copy")), h("pre", null, text)];
}
