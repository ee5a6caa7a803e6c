// Makes a data set from a table: choose a file, map its columns, and see the cases that it gives.

import { api } from "../../api.js";
import { go } from "../../routes.js";
import { fill, h } from "../../ui/dom.js";
import { NONE, plural } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { dialog, toast } from "../../ui/overlays.js";
import { card, labelled, notice, select, table } from "../../ui/widgets.js";
import { expectationOf, inputOf } from "./data_set.js";
import { scopeChoice } from "./new_data_set.js";

const MAX_MB = 10;
const TITLES = {
  none: "Nothing",
  name: "The case's ID",
  behaviour: "Expected behaviour, in words",
  expected: "The whole expected output",
  "input.": "An input field named…",
  "expected.": "An expected field named…",
};
const DECIMAL_MARKS = [
  ["", "As the file shows"],
  [".", "Point: 1,234.5"],
  [",", "Comma: 1.234,5"],
];

/** The listeners that let an element take a dropped file. */
export const dropTarget = (take) => ({
  ondragover(event) {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  },
  ondrop(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    take(event.dataTransfer.files[0]);
  },
});

export function askToUpload(node, dropped) {
  const options = { node: node ?? "", decimal: "", sheet: "", encoding: "" };
  let [file, targets, newest] = [null, [], null];
  const [chosen, mapping, outcome] = [
    h("strong", "Choose a file, or drop one here"),
    h("div"),
    h(".stack"),
  ];
  const name = h("input", { required: true, spellcheck: "false" });

  function send(path, more = {}) {
    if (!file) throw new Error("Choose a file first.");
    if (file.size > MAX_MB * 1e6) throw new Error(`${file.name} is over ${MAX_MB} MB. Split it.`);
    const given = Object.entries({ file: file.name, ...options, ...more }).filter(
      ([, value]) => value,
    );
    const query = new URLSearchParams([...given, ...targets.map((each) => ["target", each])]);
    return api.post(`${path}?${query}`, file);
  }

  async function preview() {
    const asked = (newest = {});
    outcome.ariaBusy = "true";
    try {
      const found = await send("data-set-uploads/preview");
      if (asked !== newest) return;
      if (!targets.length) drawMapping(found);
      fill(outcome, outcomeOf(found));
    } catch (error) {
      if (asked !== newest) return;
      fill(outcome, notice("bad", error.message));
    }
    outcome.ariaBusy = null;
    // A problem may ask for one of these options by its flag.
    reading.open ||= /--(decimal|sheet|encoding)/.test(outcome.textContent);
  }

  function drawMapping({ columns, targets: offered }) {
    targets = columns.map((column) => column.target);
    const choice = (column, index) =>
      targetChoice(column, offered, (target) => {
        targets[index] = target;
        preview();
      });
    const cells = (column) => column.cells.map((cell) => cell || NONE).join("  ·  ");
    const head = [
      ["Column", (column) => h("strong", column.name), "short"],
      ["First rows", cells, "wide"],
      ["Use as", choice],
    ];
    fill(mapping, h(".card.mapping", table(head, columns)));
  }

  /** The columns may be others now, so they are mapped anew. */
  function reread(changes) {
    Object.assign(options, changes);
    targets = [];
    fill(mapping);
    fill(outcome, file && h("p.muted", `Reading ${file.name}…`));
    if (file) preview();
  }

  async function take(given) {
    // A copy, since a browser refuses to read a file that has changed since it was chosen.
    file = given.size > MAX_MB * 1e6 ? given : new File([await given.arrayBuffer()], given.name);
    picker.value = "";
    fill(chosen, file.name);
    name.value = `${file.name.replace(/^\.+|\.[^.]*$/g, "") || "cases"}.yaml`;
    reread({ sheet: (sheet.value = "") });
  }

  async function submit() {
    const made = await send("data-set-uploads", { name: name.value.trim() });
    toast(`Created ${made.name}, with ${plural(made.case_count, "case")}.`);
    go(["evaluate", "sets", made.name]);
  }

  const picker = h("input", {
    type: "file",
    "aria-label": "File",
    onchange: () => picker.files[0] && take(picker.files[0]),
  });
  const textOption = (key, placeholder) =>
    h("input", { placeholder, onchange: ({ target }) => reread({ [key]: target.value.trim() }) });
  const sheet = textOption("sheet", "The one that fits");
  const decimal = select("Decimal mark", DECIMAL_MARKS, "", (mark) => {
    options.decimal = mark;
    if (file) preview();
  });
  const flagged = (label, flag, control) =>
    labelled([label, " ", h("small", h("code", flag))], control);
  const reading = h(
    "details",
    h("summary.help", "How to read the file…"),
    h(
      ".columns.read-options",
      flagged("Decimal mark", "--decimal", decimal),
      flagged("Sheet", "--sheet", sheet),
      flagged("Encoding", "--encoding", textOption("encoding", "As the file shows")),
    ),
  );
  const body = [
    h(
      "label.choice.drop-zone",
      picker,
      icon("upload"),
      h(
        "span",
        chosen,
        h("small", `CSV, TSV, Excel, Parquet or JSON Lines, up to ${MAX_MB} MB and 20,000 rows.`),
      ),
    ),
    h(
      ".columns",
      labelled("File name", name),
      labelled(
        "It tests",
        scopeChoice(options.node, (node) => reread({ node })),
      ),
    ),
    mapping,
    outcome,
    reading,
  ];
  const element = dialog("Upload cases", body, {
    confirm: "Create the data set",
    submit,
    wide: true,
  });
  Object.assign(element, dropTarget(take));
  if (dropped) take(dropped);
}

/** A field that the flow doesn't declare is named in a box below the choice. */
function targetChoice(column, offered, set) {
  const undeclared = offered.includes("expected") ? ["input.", "expected."] : ["input."];
  const [, ownKind, ownName] = offered.includes(column.target)
    ? []
    : column.target.match(/^(\w+\.)(.*)$/s);
  const options = [...offered.slice(0, -1), ...undeclared, "none"].map((each) => [
    each,
    titleOf(each),
  ]);
  const choice = select(`Use ${column.name} as`, options, ownKind ?? column.target, change);
  const name = h("input", {
    "aria-label": `Field for ${column.name}`,
    value: ownName ?? column.name,
    hidden: !ownKind,
    spellcheck: "false",
    onchange: change,
  });

  function change() {
    name.hidden = !undeclared.includes(choice.value);
    name.value = name.value.trim() || column.name;
    set(name.hidden ? choice.value : choice.value + name.value);
  }

  return [choice, name];
}

function titleOf(target) {
  return (
    TITLES[target] ?? target.replace(/^input\./, "Input: ").replace(/^expected\./, "Expected: ")
  );
}

function outcomeOf({ problems, notes, cases, case_count: total }) {
  const columns = [
    ["Case", (each, index) => each.name ?? String(index + 1), "short"],
    ["Input", inputOf, "wide"],
    ["Expected", expectationOf, "half"],
  ];
  return [
    problems.length > 0 && notice("bad", problems.join("\n")),
    notes.map((note) => notice("caution", note)),
    !problems.length &&
      card(
        total > cases.length ? `The first of ${plural(total, "case")}` : plural(total, "case"),
        table(columns, cases),
      ),
  ];
}
