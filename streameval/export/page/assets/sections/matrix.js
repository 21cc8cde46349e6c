// The confusion matrix as a heat map, or for many classes its largest mistakes. A multi-label model has averages instead.

const MAX_NARROW_CLASSES = 6;
// About how many letters fit across all the columns, in a narrow card and in a full one.
const [NARROW_LETTERS, FULL_LETTERS] = [46, 130];

function matrixSection({ view }) {
  const { matrix, classes } = view;
  if (view.multi_label) return averages(view.metrics);
  if (matrix.cells) return heatMap(view);
  const about = `With ${count(classes.name.length)} classes, a grid can’t be read. These mistakes are the most frequent.`;
  return matrix.worst?.length > 0 && card({ id: "matrix", title: "Worst confusions", size: "narrow", about }, worstConfusions(view));
}

/** Chinese, Japanese and Korean characters are twice as wide as letters. */
const letters = (name) => name.length + (name.match(/[\u2e80-\ud7ff]/g)?.length ?? 0);

function averages(metrics) {
  const about = "Micro pools all tags. Macro averages them, weighted does so by their support, and samples averages events.";
  const rates = ["precision", "recall", "f1"].map((rate) => numberColumn(sentence(rate), (name) => percent(metrics[`${name}_${rate}`])));
  return card({ id: "averages", title: "Averages", size: "narrow", about },
    table("Averages", [{ title: "Average", cell: sentence }, ...rates], ["micro", "macro", "weighted", "samples"]));
}

function heatMap(view) {
  const [{ cells }, names] = [view.matrix, view.classes.name];
  const [unit, setUnit] = choice("matrix.unit", "shares");
  const largest = Math.max(...cells.flat());
  const many = names.length > MAX_NARROW_CLASSES;
  const longest = Math.max(...names.map(letters));
  const upright = longest * names.length > (many ? FULL_LETTERS : NARROW_LETTERS);
  const cell = (value, row, column) => {
    const share = value / sum(cells[row]);
    // The power keeps a small share of mistakes in sight beside a large diagonal.
    const heat = value && (unit === "shares" ? share : value / largest) ** 0.6;
    return h("td", {
      class: !value ? "zero" : row === column ? "right" : "wrong",
      vars: { heat: heat.toFixed(2) },
      title: `${names[row]} predicted as ${names[column]}: ${count(value)} (${percent(share)} of its row)`,
    }, many && !value ? "·" : unit === "shares" ? percent(share) : shortCount(value));
  };
  return card({
    id: "matrix", title: "Confusion matrix", size: many ? "full" : "narrow",
    about: "What each true class was taken for. Blue is right, orange is wrong.",
    controls: toggle("Cells", [["shares", "Row shares"], ["counts", view.weighted ? "Weights" : "Counts"]], unit, setUnit),
  }, scroller("Confusion matrix", h("table.heat", { class: many && "many", vars: { n: names.length, longest } },
    h("thead", { class: upright && names.length > 3 && "upright" }, h("tr", null,
      h("td.corner", null, "predicted →", h("br", null), "true ↓"),
      names.map((name) => h("th", { scope: "col", title: name }, named(name))))),
    h("tbody", null, cells.map((values, row) => h("tr", null,
      h("th", { scope: "row" }, classLink(view, names[row])),
      values.map((value, column) => cell(value, row, column))))))));
}

function worstConfusions(view) {
  const [{ worst }, { name, support }] = [view.matrix, view.classes];
  const [rows, more] = shortened("matrix", worst, 8);
  return [table("Worst confusions", [
    { title: "True", cell: (pair) => classLink(view, name[pair.truth]) },
    { title: "Predicted", cell: (pair) => classLink(view, name[pair.prediction]) },
    numberColumn(view.weighted ? "Weight" : "Count", (pair) => count(pair.count)),
    mistakesColumn("Of true class", (pair) => pair.count / support[pair.truth]),
  ], rows), more];
}
