// A data set's cases, a page at a time. Only those in a YAML file can be edited.

import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { asObject, startsWith } from "../../flow/structure.js";
import { sampleOf } from "../../forms/values.js";
import { data } from "../../ui/data.js";
import { fill, h } from "../../ui/dom.js";
import { NONE, asText, brief, count, plural } from "../../ui/format.js";
import { dialog } from "../../ui/overlays.js";
import { badge, button, card, empty, iconButton, notice, table } from "../../ui/widgets.js";
import { problemList } from "../canvas/saving.js";
import { askForCase } from "./case_form.js";
import { pathOf, saveChange } from "./save_data_set.js";

const PAGE_SIZE = 50;
const SHOWN_PROBLEMS = 20;

export const inputOf = (each) => brief(each.input ?? each.events ?? each.generate);
export const expectationOf = (each) =>
  brief(each.expected ?? each.behaviour ?? each.status ?? each.tool_calls) ||
  brief(each.expected_state ?? each.tool_counts) ||
  NONE;

/** `onSaved` gets the data set after each change. */
export async function casesOf(first, onSaved) {
  const [element, problems, title, rows] = [h(".stack"), h(".stack"), h("span"), h("div")];
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the cases",
    oninput: () => turnTo(0),
  });
  let [dataSet, offset, newest] = [first, 0, null];
  const isEditable = Boolean(first.revision) && typeof first.content.cases !== "string";
  const cases = () => (Array.isArray(dataSet.content.cases) ? dataSet.content.cases : []);

  async function save(changed) {
    const { content } = dataSet;
    onSaved((dataSet = await saveChange(dataSet, content, { ...content, cases: changed })));
    await turnTo(offset);
  }

  const edit = ({ index, case: given }) =>
    askForCase(asObject(given), dataSet.expectable, (changed) =>
      save(cases().with(index, changed)),
    );

  function add() {
    askForCase({ input: sampleOf(draft.saved.outputs.start) }, dataSet.expectable, (added) => {
      [search.value, offset] = ["", cases().length - (cases().length % PAGE_SIZE)];
      return save([...cases(), added]);
    });
  }

  const remove = ({ index, case: given }) =>
    dialog("Remove this case?", h("p", inputOf(asObject(given))), {
      confirm: "Remove",
      submit: () => save(cases().toSpliced(index, 1)),
    });
  const show = ({ case: given }) => dialog("Case", data(given), { wide: true });
  const hasProblem = (index) =>
    dataSet.problems.some(({ path }) => startsWith(path, ["cases", index]));
  const columns = [
    [
      "Case",
      ({ index, case: each }) => [
        asText(each?.name ?? index + 1),
        " ",
        hasProblem(index) && badge("error", "bad"),
      ],
      "short",
    ],
    ["Input", (row) => inputOf(asObject(row.case)), "wide"],
    ["Expected", (row) => expectationOf(asObject(row.case)), "half"],
    [
      "",
      (row) =>
        isEditable
          ? [
              iconButton("sliders", "Edit this case", () => edit(row)),
              iconButton("trash", "Remove this case", () => remove(row)),
            ]
          : iconButton("search", "Show this case", () => show(row)),
      "number",
    ],
  ];
  const adding = () => isEditable && button("Add a case", add, { icon: "plus" });
  const turnBy = (step) => turnTo(offset + step).then(() => list.scrollIntoView());
  const previous = button("Previous", () => turnBy(-PAGE_SIZE));
  const next = button("Next", () => turnBy(PAGE_SIZE));
  const range = h("span.muted", { role: "status" });
  const pager = h(".row.end.pager", { hidden: true }, range, previous, next);
  const list = card(title, [rows, pager], search, adding());

  async function turnTo(wanted) {
    const query = (newest = { text: search.value.trim(), offset: wanted, limit: PAGE_SIZE });
    let page;
    try {
      page = await (isEditable
        ? pageOf(cases(), query)
        : api.get(`${pathOf(first.name)}/cases`, query));
    } catch (error) {
      if (query === newest) fill(rows, h(".card-body", notice("bad", error.message)));
      return;
    }
    if (query !== newest) return;
    if (wanted > 0 && !page.cases.length) return turnTo(wanted - PAGE_SIZE);
    offset = wanted;
    draw(page);
  }

  function draw({ cases: shown, matching, total }) {
    fill(title, matching < total && `${count(matching)} of `, plural(total, "case"));
    fill(
      rows,
      shown.length
        ? table(columns, shown, isEditable ? edit : show)
        : h("p.card-body.muted", "No case holds that text."),
    );
    const end = offset + shown.length;
    fill(range, `${count(offset + 1)}–${count(end)} of ${count(matching)}`);
    [previous.disabled, next.disabled] = [offset === 0, end === matching];
    pager.hidden = matching <= PAGE_SIZE;
    if (total) drawProblems();
    if (total && !list.isConnected) fill(element, problems, list);
    if (!total)
      fill(
        element,
        empty(
          "flask",
          "No cases yet",
          "Each case is an input, and what is expected of it.",
          adding(),
        ),
      );
  }

  function drawProblems() {
    const { problems: all, content } = dataSet;
    fill(
      problems,
      all.length > 0 && problemList(all.slice(0, SHOWN_PROBLEMS)),
      all.length > SHOWN_PROBLEMS &&
        h("p.muted", `And ${plural(all.length - SHOWN_PROBLEMS, "more problem")}.`),
      typeof content?.cases === "string" &&
        notice(
          "plain",
          `Its cases are in \`${content.cases}\`. Change them there, with an editor.`,
        ),
    );
  }

  drawProblems();
  fill(element, problems, first.content && list);
  if (first.content) await turnTo(0);
  return element;
}

/** As the API pages a file that can't be edited. */
function pageOf(cases, { text, offset, limit }) {
  const wanted = text.toLowerCase();
  const holds = (value) =>
    value && typeof value === "object"
      ? Object.values(value).some(holds)
      : String(value ?? "")
          .toLowerCase()
          .includes(wanted);
  const found = cases
    .map((each, index) => ({ index, case: each }))
    .filter((row) => !text || holds(row.case));
  return {
    cases: found.slice(offset, offset + limit),
    matching: found.length,
    total: cases.length,
  };
}
