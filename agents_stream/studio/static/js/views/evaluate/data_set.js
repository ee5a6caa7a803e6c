// A data set's cases and its evaluators. Only YAML can be edited here.

import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { asObject, startsWith } from "../../flow/structure.js";
import { catalog, only, reshaped } from "../../forms/catalog.js";
import { formEditor } from "../../forms/form.js";
import { showProblems } from "../../forms/problems.js";
import { sampleOf } from "../../forms/values.js";
import { fill, h } from "../../ui/dom.js";
import { NONE, brief, count, plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { badge, button, card, empty, iconButton, notice, table } from "../../ui/widgets.js";
import { problemList } from "../canvas/saving.js";

const put = ({ name, revision }, content) =>
  api.put(`data-sets/${encodeURIComponent(name)}`, { revision, content });

export function casesOf(first) {
  const element = h(".stack");

  function draw(dataSet) {
    const { content, revision, problems } = dataSet;
    const cases = Array.isArray(content?.cases) ? content.cases.map(asObject) : [];
    const save = async (changed) => draw(await put(dataSet, { ...content, cases: changed }));
    const edit = (given, index) =>
      askForCase(given, (changed) => save(cases.toSpliced(index, 1, changed)));
    const remove = (index) =>
      dialog("Remove this case?", h("p", brief(cases[index].input ?? cases[index].events)), {
        confirm: "Remove",
        submit: () => save(cases.toSpliced(index, 1)),
      });
    const isEditable = revision && typeof content.cases !== "string";
    const adding =
      isEditable &&
      button("Add a case", () => edit(blankCase(content.node), cases.length), { icon: "plus" });
    const hasProblem = (index) => problems.some(({ path }) => startsWith(path, ["cases", index]));
    const columns = [
      [
        "Case",
        (each, index) => [
          String(each.name ?? index + 1),
          " ",
          hasProblem(index) && badge("error", "bad"),
        ],
        "short",
      ],
      ["Input", (each) => brief(each.input ?? each.events ?? each.generate), "wide"],
      [
        "Expected",
        (each) =>
          brief(each.expected ?? each.behaviour ?? each.status ?? each.tool_calls) ||
          brief(each.expected_state ?? each.tool_counts) ||
          NONE,
        "half",
      ],
      [
        "",
        (each, index) =>
          isEditable && [
            iconButton("sliders", "Edit this case", () => edit(each, index)),
            iconButton("trash", "Remove this case", () => remove(index)),
          ],
        "number",
      ],
    ];
    const title =
      dataSet.case_count > cases.length && !revision
        ? `The first ${cases.length} of ${count(dataSet.case_count)} cases`
        : plural(cases.length, "case");
    const elsewhere =
      typeof content?.cases === "string" &&
      notice("plain", `Its cases are in \`${content.cases}\`.`);
    const none =
      content &&
      empty("flask", "No cases yet", "Each case is an input, and what is expected of it.", adding);
    const isEmpty = content && !cases.length && !elsewhere;
    fill(
      element,
      !isEmpty && problems.length > 0 && problemList(problems),
      cases.length
        ? card(title, table(columns, cases, isEditable ? edit : null), adding)
        : elsewhere || none,
    );
  }

  draw(first);
  return element;
}

/** An agent's `content` only repeats its typed outputs, so it is expected only without them. */
function blankCase(node) {
  const { outputs, content: flow } = draft.saved;
  const ofFlow = Object.fromEntries(Object.keys(asObject(flow.output)).map((key) => [key, ""]));
  const expected = node ? sampleOf(outputs[node]) : ofFlow;
  if (node && Object.keys(expected).length > 1) delete expected.content;
  return { input: sampleOf(outputs.start), expected };
}

function askForCase(given, save) {
  let value = given;
  const form = formEditor(
    catalog.forms.case,
    given,
    (changed) => (value = changed),
    { path: [] },
    { isUsual: (key) => ["input", "expected"].includes(key.name) },
  );
  dialog("Case", form, { confirm: "Save", submit: () => save(value), wide: true });
}

export function evaluatorsOf(first) {
  if (!first.revision)
    return notice(
      "plain",
      "This file holds only cases, and each gets the evaluators that suit it. For others, name it under `cases` in a YAML data set.",
    );
  const names = ["evaluators", "tools", "decisions", "node", "model"];
  const form = reshaped(only(catalog.forms.data_set, names), "evaluators", {
    kind: "map",
    of: { kind: "family", name: "evaluator" },
  });
  const body = h(".card-body");
  const saving = button("Save", save, { kind: "primary", disabled: true });
  let [dataSet, content] = [first, first.content];

  async function save() {
    draw(await put(dataSet, content));
    toast(`Saved ${dataSet.name}.`);
  }

  function draw(saved) {
    [dataSet, content, saving.disabled] = [saved, saved.content, true];
    const set = (changed) => ([content, saving.disabled] = [changed, false]);
    fill(
      body,
      formEditor(
        form,
        content,
        set,
        { path: [] },
        { hidden: ["cases"], isUsual: (key) => ["evaluators", "tools"].includes(key.name) },
      ),
    );
    showProblems(
      body,
      dataSet.problems.filter(({ path }) => names.includes(path[0])),
    );
  }

  draw(first);
  return h(".readable", card("Evaluators and simulations", body, saving));
}
