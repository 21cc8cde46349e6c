// Each class against the rest, in a table that can be sorted and searched.

const CLASS_ROWS = 25;
const MAIN_COLUMNS = new Set(["support", "recall", "precision"]);
const HIGH_IS_BAD = new Set(["false_positive_rate", "false_negative_rate"]);

const noun = (view) => (view.multi_label ? "tag" : "class");
const hasTwoClasses = (view) => !view.multi_label && view.classes.name.length === 2;
const interval = (row, key) => row[`${key}_lower_bound`] != null &&
  between(row[`${key}_lower_bound`], row[`${key}_upper_bound`]);

function classColumns(view) {
  const ofTerm = ({ key, short, name }) => ({ key, title: short, about: name !== short && name.toLowerCase() });
  const rate = (term) => ({
    ...ofTerm(term), order: HIGH_IS_BAD.has(term.key) ? -1 : 1,
    cell: (row) => [percent(row[term.key]), h("small", null, interval(row, term.key))],
  });
  const number = (column) => ({ ...column, order: -1, cell: (row) => count(row[column.key]) });
  const [recall, ...otherRates] = TERMS.rates.map(rate);
  return [
    number({ key: "support", title: "Support", about: view.weighted ? "weight of its events" : "its events" }),
    ...TERMS.counts.map(ofTerm).map(number),
    recall,
    view.baseline?.events > 0 &&
      { key: "baseline_recall", title: "Baseline", about: "of the recall", order: 1, cell: (row) => percent(row.baseline_recall) },
    ...otherRates,
  ].filter(Boolean).map((column) => ({ ...column, class: MAIN_COLUMNS.has(column.key) ? "number" : "number minor" }));
}

/** Those with the text in their names: the very name, then in another case, then its beginning. */
function matching(rows, text) {
  const sought = text.toLowerCase();
  const rank = ({ name }) => [name === text, name.toLowerCase() === sought, name.toLowerCase().startsWith(sought), true].indexOf(true);
  return rows.filter(({ name }) => name.toLowerCase().includes(sought)).sort((a, b) => rank(a) - rank(b));
}

function classesSection({ view }) {
  const total = view.classes.name.length;
  const many = total > CLASS_ROWS;
  const [sort, setSort] = choice("classes.sort", many ? { key: "fn", order: -1 } : { key: "index", order: 1 });
  const [search, setSearch] = choice("classes.search", "");
  const matches = matching(rowsOf(view.classes).sort(inOrder(sort)), many ? search.trim() : "");
  const [rows, more] = shortened("classes", matches, CLASS_ROWS);
  const alarmed = new Set(view.alarms.filter(isActive).map((alarm) => alarm.class));
  const openFirst = (event) => {
    if (event.key === "Enter" && matches.length) select({ model: view.model, class: matches[0].name });
  };
  const nameCell = ({ name }) => [classLink(view, name), alarmed.has(name) && badge("bad", "Alarm")];
  const first = { key: "index", title: sentence(noun(view)), about: `${count(total)} in all`, order: 1, isHeading: true, cell: nameCell };
  return card({
    id: "classes", title: view.multi_label ? "Tags" : "Classes",
    about: [
      `Each ${noun(view)} against the rest, with ${level(view)} intervals. A dash means that there is nothing to divide by. `,
      view.weighted && TERMS.weighted, h("span.on-screen", null, ` A name leads to that ${noun(view)}’s own page.`),
      !view.multi_label && view.matrix.cell_limit != null && [` This window keeps confusions for up to ${count(view.matrix.cell_limit)} classes. `,
        view.window !== "all" && h("a", { href: linkTo({ window: "all" }) }, "See those of all time")],
    ],
    controls: many && h("input", {
      type: "search", placeholder: `Find a ${noun(view)}`, "aria-label": `Find a ${noun(view)}`, value: search,
      oninput: (event) => setSearch(event.target.value), onkeydown: openFirst,
    }),
  },
    table("Classes", [first, ...classColumns(view)], rows, [sort, setSort]),
    !rows.length && nothing(`No ${noun(view)} has that in its name.`),
    more,
    !hasTwoClasses(view) && h("ul.meanings.minor", null,
      [...TERMS.counts, ...TERMS.rates].map(({ short, meaning }) => h("li", null, h("b", null, short), " ", meaning))));
}
