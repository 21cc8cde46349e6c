// A model's incidents, each of which is all the alarms and shifts that overlap in time, and what to do next.

function incidentsSection(data) {
  const { view } = data;
  const newest = [...view.incidents].reverse().sort((a, b) => (a.end !== null) - (b.end !== null));
  const [shown, more] = shortened("incidents", newest, 3);
  return shown.length > 0 && h("section.full.notice.warn", { key: "incidents", id: "incidents" },
    h("p", null, h("b", null, plural(newest.length, "incident"))),
    shown.map((incident) => incidentPart(incident, data)), more,
    view.silence && newest[0].end === null && h("p", null, h("a", { href: view.silence, rel: "noreferrer" }, "Silence this model’s alert")),
    state.live && acceptingPart(view.accepting));
}

function incidentPart({ start, end, pauses, pages, message, more, command }, data) {
  const mark = end === null ? badge(pages ? "bad" : "warn", pages ? "Active" : "Warning") : badge("plain", "Ended");
  return h("div.incident", { key: start },
    h("p", null, mark, " ", h("b", null, end === null ? `Since ${when(start, data)}` : `${when(start, data)} to ${when(end, data)}`), ". ",
      sentence(message), ".", more > 0 && ` It has ${plural(more, "more finding")}, below.`,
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
