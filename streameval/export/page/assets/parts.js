// The pieces that sections are made of. `h` describes an element, and `view` is one window of one model.

/** `size` is "full"; or "wide" and "narrow", or "third", which share a row where there is room. */
function card({ id, title, about, size = "full", controls }, ...content) {
  return h(`section.card.${size}`, { key: id, id, "aria-labelledby": `${id}-title` },
    h("div.card-head", null, h("h2", { id: `${id}-title` }, title), controls),
    h("p.about", null, about),
    ...content);
}

/** Buttons of which one is pressed. `options` are pairs of a value and its label. */
function toggle(label, options, current, change) {
  return h("div.toggle", { role: "group", "aria-label": label },
    options.map(([value, text]) =>
      h("button", { key: value, "aria-pressed": value === current, onclick: () => change(value) },
        text)));
}

/** A user's name for something. It is isolated, so right-to-left text can't reorder its line. */
const named = (name) => h("bdi.name", { vars: { letters: String(name).length } }, name);
const labelOf = (name) => state.data.models.find((model) => model.name === name)?.label ?? name;
const modelLink = (name) => h("a", { href: linkTo({ model: name, class: null }) }, named(labelOf(name)));
const classLink = (view, name) => h("a", { href: linkTo({ model: view.model, class: name }) }, named(name));
const code = (text) => h("code", null, text);
const nothing = (...text) => h("p.nothing", null, ...text);

/** `tone` is "good", "warn", "bad", "info" or "plain". */
const badge = (tone, text) => h(`span.badge.${tone}`, null, text);
const stateBadge = (model) => badge(TERMS.tones[model.state], model.state);

/** Scrolls by itself, also by keyboard, where its content is too large. */
function scroller(label, content) {
  return h("div.scroller", { tabindex: 0, role: "group", "aria-label": label }, content);
}

/**
 * Each column has a `title`, a `cell` function of the row, and perhaps a `class`. With `isHeading`, its
 * cells name their rows. With `sorting`, a pair from `choice`, a column that has a `key` can be sorted.
 */
function table(label, columns, rows, sorting) {
  const heading = (column) => (column.key ? sortHeading(column, ...sorting) : h("th", { scope: "col", class: column.class }, column.title));
  const cell = (column, row) => (column.isHeading ? h("th", { scope: "row" }, column.cell(row))
    : h("td", { key: column.key, class: column.class, "data-title": column.title }, column.cell(row)));
  return scroller(label, h("table.rows", null,
    h("thead", null, h("tr", null, columns.map(heading))),
    h("tbody", null, rows.map((row) => h("tr", { key: row.name ?? (sorting && row.value) }, columns.map((column) => cell(column, row)))))));
}

const numberColumn = (title, cell) => ({ title, class: "number", cell });
/** A phone has no room for it. */
const minor = (column) => ({ ...column, class: `${column.class ?? ""} minor` });

/** From `{ a: [1, 2] }` to `[{ index: 0, a: 1 }, { index: 1, a: 2 }]`. */
function rowsOf(columns) {
  const keys = Object.keys(columns);
  return columns[keys[0]].map((_, index) => ({ index, ...Object.fromEntries(keys.map((key) => [key, columns[key][index]])) }));
}

/** A comparison of rows for `{ key, order }`. Undefined values go last in either order. */
const inOrder = ({ key, order }) => ({ [key]: a }, { [key]: b }) => (a == null) - (b == null) || order * (a - b);

/** A column's `order` is that of the first click, which puts the largest or the worst on top. */
function sortHeading({ key, title, about, order, class: kind }, sort, setSort) {
  const direction = sort.order > 0 ? "ascending" : "descending";
  return h("th", { key, scope: "col", class: kind, "aria-sort": sort.key === key ? direction : null },
    h("button", { onclick: () => setSort({ key, order: sort.key === key ? -sort.order : order }) }, title),
    about && h("small", null, about));
}

/** The first `limit` rows, and a button for the others if there are any. */
function shortened(name, rows, limit) {
  const [all, setAll] = choice(`${name}.all`, false);
  const button = rows.length > limit && h("button.more", { onclick: () => setAll(!all) },
    all ? `Show only ${limit}` : `Show all ${count(rows.length)}`);
  return [all || state.printing ? rows : rows.slice(0, limit), button];
}

/** A share of 0 to 1 as a bar. */
const meter = (value) => h("span.meter", { "aria-hidden": true, vars: { value: value ?? 0 } });
const mistakesColumn = (title, share) => ({ title, class: "number mistakes", cell: (row) => [percent(share(row)), meter(share(row))] });

function tile({ id, title, value, detail, about }) {
  return h("div.tile", { id },
    h("h2", null, title), h("p.value", null, value), h("p.detail", null, detail),
    h("p.about", null, about));
}

const tiles = (id, label, ...content) => h("section.full.tiles", { key: id, id, "aria-label": label }, ...content);
/** `metric` is one of the declarations in TERMS. */
const metricTile = (metric, view, detail) => tile({ ...metric, detail, value: formatOf(metric)(view.metrics[metric.id]) });

/** An entry of a `dl.facts`. */
const fact = (title, about, value) =>
  h("div", { key: title }, h("dt", null, title, h("small", null, about)), h("dd", null, value));

/** On the live page, a time of today goes without its date. */
const when = (value, { timed, time }) => moment(value, timed, state.live ? time : null);

const isActive = (alarm) => alarm.cleared === null;
