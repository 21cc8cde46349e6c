// The banner with which each view opens: is something wrong; what, and since when; and what to do.

const MAX_LINKED_MODELS = 8;

/** The models in a red state, the worst first. */
const needAttention = (models) => Object.entries(TERMS.tones)
  .flatMap(([name, tone]) => (tone === "bad" ? models.filter((model) => model.state === name) : []));
const modelOf = ({ models, view }) => models.find(({ name }) => name === view.model);
const openIncidents = (n) => (n ? plural(n, "open incident") : "No open incident");

/** A verdict on a new version comes first, unless a model is in trouble. */
function openingSections(data) {
  const sections = [data.fleet ? fleetBanner(data) : bannerSection(data), verdictsSection(data)];
  const models = data.fleet ? data.models : [modelOf(data)];
  return needAttention(models).length || models.some((model) => model.incidents) ? sections : sections.reverse();
}

const banner = (tone, ...content) => h("section.full.notice", { key: "banner", id: "banner", class: tone }, ...content);

function fleetBanner(data) {
  const [sick, all] = [needAttention(data.models), plural(data.models.length, "model")];
  const tally = Object.keys(TERMS.tones).map((name) => [name, data.models.filter((model) => model.state === name).length]);
  return banner(sick.length ? "bad" : "plain",
    h("h2", null, sick.length ? [`${count(sick.length)} of ${all} ${sick.length === 1 ? "needs" : "need"} attention: `, modelLinks(sick)] : all),
    h("p.about", null, tally.filter(([, n]) => n).map(([name, n]) => `${count(n)} ${name}`).join(", "), ". ", origin(data)));
}

function bannerSection(data) {
  const [{ view }, model] = [data, modelOf(data)];
  const isNameless = data.models.length === 1 && !state.live && view.model === "default";
  // A refusal has a notice of its own.
  const reason = !view.refusals.some(({ message }) => message === model.reason) && model.reason;
  // A report is about the past, so an incident that has ended is its news.
  const wasBad = !state.live && view.incidents.length > 0 && model.state === "ok";
  return banner(wasBad ? "warn" : TERMS.tones[model.state],
    h("h2", null, !isNameless && [h("bdi", null, view.label), " "], stateBadge(model), " ",
      view.baseline && h("span.count", null, openIncidents(model.incidents))),
    reason && h("p.reason", null, sentence(reason), "."),
    model.state === "learning" && h("p", null, learning(data)),
    incidentsPart(data, reason),
    h("p.about", null, origin(data), view.positive !== null && ["The positive class is ", h("bdi", null, view.positive), "."]));
}

function learning(data) {
  const { events } = data.view.baseline;
  if (historyOf(data).is_late && !events) return "Mistakes aren’t judged yet: the baseline is learned from settled days.";
  return `The baseline is incomplete, with ${plural(events, "event")}. Until it is whole, a mild fall only warns.`;
}

/** What a saved report is of. */
const origin = ({ sources, timed, time }) => !state.live &&
  ["Of ", h("bdi", null, sources.join(", ")), timed && `, up to ${moment(time, true)} UTC`, ". "];

const modelLinks = (models) => [
  models.slice(0, MAX_LINKED_MODELS).map((model, index) => [index > 0 && ", ", modelLink(model.name)]),
  models.length > MAX_LINKED_MODELS && ", …",
];

function othersSection({ models, view }) {
  const others = needAttention(models.filter(({ name }) => name !== view.model));
  return others.length > 0 && h("p.full.about", { key: "others", id: "others" },
    `${plural(others.length, "other model needs", "other models need")} attention: `, modelLinks(others));
}
