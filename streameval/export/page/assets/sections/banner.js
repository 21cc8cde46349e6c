// Alarms, where they can't be missed: this model's gravest, and which others have any.

const MAX_LINKED_MODELS = 8;
const MAX_TOLD_INCIDENTS = 3;

function gravestFirst(alarms) {
  const excess = (alarm) => Math.abs(alarm.observed - alarm.expected);
  return [...alarms].sort((a, b) => pages(b) - pages(a) || excess(b) - excess(a));
}

function bannerSection({ view, fleet, models }) {
  if (fleet) return fleetBanner(fleet);
  if (!view) return null;
  const active = gravestFirst(everyAlarm(view).filter(isActive));
  const others = models.filter(({ name, alarms }) => alarms && name !== view.model);
  if (!active.length && !others.length) return null;
  return h("section.full.notice", { key: "banner", id: "banner", class: active.some(pages) ? "bad" : "warn" },
    active.length > 0 && h("p", null, h("b", null, `${findings(models.find(({ name }) => name === view.model))} now. `),
      sentence(active[0].message), "."),
    others.length > 0 && h("p", null,
      h("b", null, `${plural(others.length, "other model has", "other models have")} alarms: `),
      others.slice(0, MAX_LINKED_MODELS).map(({ name }, index) => [index > 0 && ", ", modelLink(name)]),
      others.length > MAX_LINKED_MODELS && ", …"));
}

function fleetBanner({ rows }) {
  const sick = rows.filter((row) => TERMS.states[row.state][0] === "bad");
  return sick.length > 0 && h("section.full.notice.bad", { key: "banner", id: "banner" },
    h("p", null, h("b", null, `${plural(sick.length, "model has", "models have")} ${sick.some((row) => row.state === "withheld") ? "an alarm, or numbers withheld" : "an alarm"}. `),
      modelLink(sick[0].name), ": ", sick[0].trouble, "."));
}

/** A report is about the past, so what has ended belongs at its top too. */
function incidentsSection({ view }) {
  const ended = state.live || !view ? [] : everyAlarm(view).filter((alarm) => !isActive(alarm));
  return ended.length > 0 && h("section.full.notice.warn", { key: "incidents", id: "incidents" },
    h("p", null, h("b", null, `${plural(ended.length, "alarm or shift has", "alarms and shifts have")} ended.`)),
    gravestFirst(ended).slice(0, MAX_TOLD_INCIDENTS).map((alarm) => h("p", null, sentence(alarm.message), ".")));
}
