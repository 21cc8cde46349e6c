// Why numbers are withheld, and the warnings about the input. Those of other models come last.

const WITHHELD = {
  all: "The numbers are withheld.",
  scores: "The metrics of scores are withheld.",
  averages: "The averages over the classes are withheld.",
};

function isWithheld(view) {
  return Boolean(view?.refusals.some((own) => own.withholds === "all"));
}

function withheldSection({ view }) {
  if (!view?.refusals.length) return null;
  return h("section.full.notice.bad", { key: "withheld", id: "withheld" },
    view.refusals.map((own) => h("p", null, h("b", null, WITHHELD[own.withholds]), " ",
      sentence(own.message), ". ", code(own.code))),
    h("p", null, `Counting goes on: this window has ${plural(view.events, "event")}.`));
}

function warningsSection({ view, warnings: all }) {
  // The others have places of their own. A topic's refusal may have no model to show it.
  const warnings = all.filter((own) => (own.withholds ? !view && own.model === null : !own.grave));
  if (!warnings.length) return null;
  const isOthers = ({ model }) => model !== null && model !== view?.model;
  const [rows, more] = shortened("warnings", [...warnings].sort((a, b) => isOthers(a) - isOthers(b)), 4);
  return h("section.full.notice.warn", { key: "warnings", id: "warnings" },
    h("p", null, h("b", null, `${plural(warnings.length, "warning")} about the input.`)),
    rows.map((own) => h("p", null, code(own.code), " ",
      own.model !== null && [modelLink(own.model), ": "],
      own.topic !== null && ["topic ", named(own.topic), ": "],
      own.message, ".")),
    more);
}
