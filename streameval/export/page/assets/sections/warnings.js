// The reasons why numbers are withheld (`refusals`), and the warnings about the input.

const WITHHELD = {
  all: "The numbers are withheld.",
  scores: "The metrics of scores are withheld.",
  averages: "The averages over the classes are withheld.",
};

const isWithheld = (view) => view.refusals.some((warning) => warning.withholds === "all");

function withheldSection({ view }) {
  if (!view.refusals.length) return null;
  return h("section.full.notice.bad", { key: "withheld", id: "withheld" },
    view.refusals.map((warning) => h("p", null, h("b", null, WITHHELD[warning.withholds]), " ",
      sentence(warning.message), ". ", code(warning.code))),
    h("p", null, `Counting goes on: this window has ${plural(view.events, "event")}.`));
}

function warningsSection(data) {
  const { view } = data;
  // The others have places of their own. A topic's refusal may have no model to show it.
  const warnings = (view ?? data).warnings.filter((warning) => (warning.withholds ? !view && warning.model === null : !warning.grave && !isUnknownChampion(warning)));
  if (!warnings.length) return null;
  const [rows, more] = shortened("warnings", warnings, 2);
  return h("section.full.notice.warn", { key: "warnings", id: "warnings" },
    h("p", null, h("b", null, `${plural(warnings.length, "warning")} about the input.`)),
    rows.map((warning) => h("p", null, code(warning.code), " ",
      !view && warning.model !== null && [modelLink(warning.model), ": "],
      warning.topic !== null && ["topic ", named(warning.topic), ": "],
      warning.message, ".")),
    more);
}
