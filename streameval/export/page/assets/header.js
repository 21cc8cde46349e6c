// The bar with the pickers, and the notices under it.

function header(data) {
  const shown = data?.view ?? data?.fleet;
  return h("div.bar", null,
    h("h1", null, "stream", h("span", null, "eval")),
    data?.models.length > 0 && modelPicker(data),
    shown && isCurrent() && h("div.picker", null, h("span", null, "Window"),
      toggle("Window", shown.windows.map((name) => [name, windowName(name)]), shown.window,
        (window) => select({ window }))),
    h("p.source", null,
      data && h("span.name", { title: data.sources.join(", ") }, data.sources.join(", ")),
      connection(data)));
}

function modelPicker({ models, view }) {
  const value = (isCurrent() ? view?.model : selection().get("model")) ?? "";
  return h("label.picker", null, h("span", null, "Model"),
    h("select", {
      "aria-label": "Model", value,
      onchange: (event) => select({ model: event.target.value || null, class: null }),
    },
      models.length > 1 && h("option", { key: "", value: "" }, `All ${count(models.length)} models`),
      models.map((model) => h("option", { key: model.name, value: model.name }, `${model.label} (${model.state})`))));
}

function connection(data) {
  if (!state.live) return badge("plain", `Report of ${data?.written ?? ""}`);
  const [worst] = troubles(data);
  if (worst) return badge(worst.tone, worst.word);
  return data ? badge("good", `Live · ${clock(data.time)} UTC`) : badge("plain", "Connecting");
}

function notices(data) {
  const notice = (tone, title, ...text) => h(`p.notice.${tone}`, null, h("b", null, title), " ", text);
  const wanted = selection().get("model");
  const isUnknown = isCurrent() && wanted !== null && data.models.length > 0 &&
    !data.models.some(({ name }) => name === wanted);
  const [window, shown] = [selection().get("window"), isCurrent() && (data.view ?? data.fleet)];
  return [
    troubles(data).map(({ tone, title, text }) => notice(tone, title, text)),
    isUnknown && notice("warn", "No such model.", "Nothing was counted for ", named(wanted), ", so this is ",
      data.view ? named(data.view.model) : "the list of all", "."),
    shown && window && !shown.windows.includes(window) && notice("warn", "No such window.",
      "There is no window ", named(window), `, so this is ${windowName(shown.window)}. `, code("--window"), " sets them."),
  ];
}

function pageTitle(data) {
  const view = isCurrent() ? data.view : null;
  const [worst] = needAttention(data?.models.filter(({ name }) => !view || name === view.model) ?? []);
  const word = troubles(data).find(({ tone }) => tone === "bad")?.word ?? (worst && sentence(worst.state));
  return `${word ? `${word}: ` : ""}${view ? `${view.label} · ` : ""}streameval`;
}
