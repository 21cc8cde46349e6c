// What each page is made of, from top to bottom: the list of all models (the fleet), a model, and a class.
// A section, from sections/, is a function of the data, whose `view` has one window of one model.

/** These sections are left out while the window has no labelled events. */
const ifEvents = (...sections) => sections.map((section) => (data) => data.view.events > 0 && section(data));
const MODEL_SECTIONS = [
  ...ifEvents(headlineSection), historySection, welcomeSection, ...ifEvents(trendSection, matrixSection),
  findingsSection, atFaultSections, comparisonSections, versionsSection,
  ...ifEvents(twoClassesSection, costsSection, valuesSection, pointsSection, classesSection),
  segmentSections, fairnessSections, otherMetricsSection, curveSections, historyTableSection, predictedSection, joinSection, delaysSection,
];
const INPUT_SECTIONS = [rejectsSection, pipelineSection];
const FLEET_PAGE = [openingSections, warningsSection, fleetSection, ...INPUT_SECTIONS];
const WITHHELD_PAGE = [openingSections, withheldSection, warningsSection, othersSection, ...INPUT_SECTIONS];
const MODEL_PAGE = [openingSections, withheldSection, warningsSection, othersSection, ...MODEL_SECTIONS, ...INPUT_SECTIONS];
const CLASS_PAGE = [bannerSection, classSections];
const EMPTY_PAGE = [warningsSection, welcomeSection, ...INPUT_SECTIONS];

function sectionsOf({ fleet, view }) {
  if (fleet) return FLEET_PAGE;
  if (!view) return EMPTY_PAGE;
  if (isWithheld(view)) return WITHHELD_PAGE;
  return selection().has("class") ? CLASS_PAGE : MODEL_PAGE;
}

function content(data) {
  if (!data) return [];
  if (!isCurrent()) return [waitingSection()];
  return [sectionsOf(data).map((section) => section(data)), data.fleet && state.printing && !state.live && everyModel(data)];
}

/** A printed report has each model after the list of them, and a comparison only with its challenger. */
function everyModel(data) {
  return data.fleet.rows.map(({ name, window }) => {
    const view = data.views.find((other) => other.model === name && other.window === window);
    const comparisons = view.comparisons.filter(({ model }) => model === name);
    return h("div.sheet", { key: name }, h("h1", null, named(view.label)),
      [bannerSection, withheldSection, ...(isWithheld(view) ? [] : MODEL_SECTIONS)]
        .map((section) => section({ ...data, view: { ...view, comparisons } })));
  });
}

function render() {
  const { data } = state;
  document.title = pageTitle(data);
  document.body.classList.toggle("stale", state.silentSince !== null);
  patch(document.querySelector("header"), [header(data)]);
  patch(document.getElementById("notices"), [notices(data)]);
  patch(document.querySelector("main"), content(data));
}

function navigate({ oldURL }) {
  const before = new URLSearchParams(new URL(oldURL).hash.slice(1));
  if (before.get("model") !== selection().get("model")) state.choices.clear();
  render(); // before any answer, so that one model's numbers never stand under another's name
  load();
  if (["model", "class"].some((key) => before.get(key) !== selection().get(key))) scrollTo(0, 0);
}

function setPrinting(printing) {
  state.printing = printing;
  render();
}

const load = state.live ? poll : loadEmbedded;
addEventListener("hashchange", navigate);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
document.addEventListener("visibilitychange", () => document.hidden || load());
render();
load();
