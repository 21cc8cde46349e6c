// What the reader chose, and the data on show. The model, window and class live in the URL's hash.

const embedded = JSON.parse(document.getElementById("data").textContent);

// A link may give them as a query too.
if (location.search) {
  const given = new URLSearchParams(Object.fromEntries([...new URLSearchParams(location.search), ...selection()]));
  window.history.replaceState(null, "", `${location.pathname}#${given}`);
}

const state = {
  live: embedded === null,
  /** The overview, with the `fleet` or one model's `view` and its entry in `histories`, and if live the `pipeline`. */
  data: null,
  /** The selection that the data answers. */
  answered: null,
  /** When the service stopped answering, in epoch seconds. */
  silentSince: null,
  /** Seconds since the service made the report that it sent. */
  reportAge: 0,
  /** On paper nothing can be unfolded, so all is shown. */
  printing: false,
  /** The sections' own choices, such as a sort order. */
  choices: new Map(),
};

/** A choice that outlasts updates: its value, and a function that changes it. */
function choice(name, initial) {
  const change = (value) => {
    if (value === state.choices.get(name)) return;
    state.choices.set(name, value);
    render();
  };
  return [state.choices.get(name) ?? initial, change];
}

function selection() {
  return new URLSearchParams(location.hash.slice(1));
}

/** Whether the data is of the model that the reader wants, and not of the one before. */
const isCurrent = () => state.answered?.get("model") === selection().get("model");

/** A change to null takes a key out. */
function linkTo(changes) {
  const wanted = Object.entries({ ...Object.fromEntries(selection()), ...changes });
  return `#${new URLSearchParams(wanted.filter(([, value]) => value !== null))}`;
}

function select(changes) {
  location.hash = linkTo(changes);
}
