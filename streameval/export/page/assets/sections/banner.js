// The banner at the top: this model's state, such as "degraded", with its reason, and which others need attention.

const MAX_LINKED_MODELS = 8;

/** The models in a red state, the worst first. */
const needAttention = (models) => Object.entries(TERMS.tones)
  .flatMap(([name, tone]) => (tone === "bad" ? models.filter((model) => model.state === name) : []));

function bannerSection({ view, fleet, models }) {
  const shown = models.find(({ name }) => name === view?.model);
  const others = needAttention(fleet?.rows ?? models.filter((model) => model !== shown));
  // The picker tells the other states, and their reasons have sections of their own.
  const first = fleet ? others.shift() : ["degraded", "shifted"].includes(shown?.state) && shown;
  if (!first && !others.length) return null;
  return h("section.full.notice", { key: "banner", id: "banner", class: first ? TERMS.tones[first.state] : "warn" },
    first && h("p", null, stateBadge(first), " ", fleet ? [modelLink(first.name), ": ", first.reason] : sentence(first.reason), "."),
    others.length > 0 && h("p", null, h("b", null, `${plural(others.length, "other model needs", "other models need")} attention: `),
      others.slice(0, MAX_LINKED_MODELS).map((model, index) => [index > 0 && ", ", modelLink(model.name), " ", stateBadge(model)]),
      others.length > MAX_LINKED_MODELS && ", …"));
}
