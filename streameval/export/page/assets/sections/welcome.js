// What to do while there is nothing to show. If events have stopped, the model's state has the cause.

function welcomeSection(data) {
  const { view, pipeline, sources, rejected, waiting_labels: labels } = data;
  if (view?.events) return null;
  const advise = (title, about, ...content) => card({ id: "welcome", title, about }, ...content);
  const history = view && historyOf(data);
  if (history?.progress && (history.is_late || history.is_on_time)) {
    const [window, words] = view.windows.includes("settled") ? ["settled", "the newest settled day"] : ["all", "all its events"];
    return advise("No labels in this window",
      [history.is_on_time && "That is as usual: the next labels aren’t overdue. ", !history.points.length && history.progress],
      h("p", null, h("a", { href: linkTo({ window }) }, `Show ${words}`)));
  }
  const made = view?.window_predictions || (view?.last_event === null && view.predictions);
  if (made) {
    return advise(view.last_event === null ? "Waiting for labels" : "No labels in this window",
      [named(view.model), ` has made ${plural(made, "prediction")}, and none has a label yet. Quality can’t be measured without.`],
      view.join && labels > 0 && h("p", null,
        `${plural(labels, "label is", "labels are")} waiting too, so the ids of the two topics may differ. Check `, code("--id-field"), "."));
  }
  if (!view && labels) {
    return advise("Waiting for predictions", `${plural(labels, "label has", "labels have")} come, but no prediction.`);
  }
  const newest = view?.last_event ?? view?.last_output;
  if (newest != null) {
    return advise("No events in this window",
      ["The newest event of ", named(view.model), ` is from ${moment(newest, true)} UTC.`],
      h("p", null, h("a", { href: linkTo({ window: "all" }) }, "Show all its events")));
  }
  const example = { y_true: "cat", y_pred: "dog", ...(view && { model: view.model }) };
  return advise("No events yet",
    pipeline ? "This page fills in by itself when the first one arrives." : "Nothing was counted.",
    h("ol.steps", null,
      h("li", null,
        rejected.length && !view
          ? "All that was read was rejected, for the reasons below. An event looks like this:"
          : [pipeline ? "Write events like this one to " : "Put events like this one in ",
            sources.map((name, index) => [index > 0 && " or ", code(name)]), ":"],
        h("pre", null, JSON.stringify(example, null, 1).replace(/\n ?/g, " "))),
      h("li", null, "If your fields have other names, give them with ", code("--truth-field"),
        " and ", code("--prediction-field"), ".",
        pipeline && [" ", code("streameval check"), " shows how the newest messages are read."]),
      pipeline && h("li", null, "To count events older than the longest window, start with ",
        code("--start earliest"), ". To see simulated models, run ", code("streameval demo"), ".")));
}

/** In place of the numbers of the model that was on show before. */
function waitingSection() {
  const wanted = selection().get("model");
  const subject = wanted === null ? "the list of models" : named(wanted);
  return h("section.card.full", { key: "waiting", id: "waiting" },
    state.silentSince === null ? nothing("Loading ", subject, "…")
      : nothing("There are no numbers for ", subject, " until the service answers."));
}
