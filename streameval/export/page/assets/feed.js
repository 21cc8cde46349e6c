// Where the data comes from: the file itself, or the service.

const POLL_MS = 1000;
const TIMEOUT_MS = 8000;
let pollTimer;
let latestPoll = 0;

/** As the service chooses: the model that the URL names, else the only one, else the fleet. */
function loadEmbedded() {
  const { models, views, fleets } = embedded;
  const asked = selection();
  const model = models.length === 1 ? models[0] : models.find(({ name }) => name === asked.get("model"));
  const view = model && inWindow(views.filter((other) => other.model === model.name), asked.get("window"));
  state.data = { ...embedded, view, fleet: model ? null : inWindow(fleets, asked.get("window")) };
  state.answered = asked;
  render();
}

/** A file is read for the whole of it, so `all` comes first here. */
const inWindow = (choices, name) =>
  choices.find(({ window }) => window === name) ?? choices.find(({ window }) => window === "all");

async function poll() {
  clearTimeout(pollTimer);
  const [number, asked] = [++latestPoll, selection()];
  const answer = await ask(asked).catch(() => null);
  if (number !== latestPoll) return; // the reader has chosen something else meanwhile
  // A hidden tab costs the service nothing, and polls again when it is shown.
  if (!document.hidden) pollTimer = setTimeout(poll, POLL_MS);
  if (answer) Object.assign(state, answer, { answered: asked, silentSince: null });
  else state.silentSince ??= Date.now() / 1000;
  render();
}

async function ask(asked) {
  const url = new URL(`page.json?${asked}`, location.href);
  url.username = url.password = ""; // fetch refuses them, and the browser sends them anyway
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) return null;
  return { data: await response.json(), reportAge: Number(response.headers.get("Report-Age")) };
}
