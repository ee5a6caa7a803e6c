// The form for a data set's evaluators and simulations. With unsaved edits, it outlives its view.

import { catalog, only, reshaped } from "../../forms/catalog.js";
import { formEditor } from "../../forms/form.js";
import { showProblems } from "../../forms/problems.js";
import { firstInvalid, isApplied } from "../../forms/validity.js";
import { fill, h } from "../../ui/dom.js";
import { sameJson } from "../../ui/json.js";
import { toast } from "../../ui/overlays.js";
import { button, card, notice } from "../../ui/widgets.js";
import { saveChange } from "./save_data_set.js";

const KEYS = ["evaluators", "tools", "decisions", "node", "model"];
const forms = new Map();

addEventListener("beforeunload", (event) => {
  if ([...forms.values()].some((form) => form.isDirty)) event.preventDefault();
});

export const hasUnsavedEdits = (name) => forms.get(name)?.isDirty ?? false;

/** The data set's one form. It calls `onChange` after each edit, save and discard. */
export function evaluatorsOf(dataSet, onChange) {
  if (!hasUnsavedEdits(dataSet.name)) forms.set(dataSet.name, new EvaluatorsForm(dataSet));
  return Object.assign(forms.get(dataSet.name), { dataSet, onChange });
}

class EvaluatorsForm {
  /** The data set as it was last read or saved. */
  dataSet;
  /** Its content with the edits, which were made to `#base`. */
  content;
  isDirty = false;
  onChange = () => {};
  #base;
  #body = h(".card-body", { oninput: () => this.#update() });
  #tools = h(".row");
  #saving = Promise.resolve();

  constructor(dataSet) {
    this.dataSet = dataSet;
    this.element = dataSet.revision
      ? h(".readable", card("Evaluators and simulations", this.#body, this.#tools))
      : notice(
          "plain",
          dataSet.content
            ? "This file holds only cases, and each gets the evaluators that suit it. For others, name it under `cases` in a YAML data set."
            : "This file can't be read. The Data sets tab says why.",
        );
    this.discard();
  }

  /** Throws unless all that the form shows is saved. */
  save() {
    const save = () => (this.isDirty ? this.#save() : undefined);
    return (this.#saving = this.#saving.then(save, save));
  }

  discard() {
    this.content = this.#base = this.dataSet.content;
    if (!this.dataSet.revision) return;
    const evaluators = { kind: "map", of: { kind: "family", name: "evaluator" } };
    const form = reshaped(only(catalog.forms.data_set, KEYS), "evaluators", evaluators);
    const isUsual = (key) => ["evaluators", "tools"].includes(key.name);
    const set = (changed) => {
      this.content = changed;
      this.#update();
    };
    fill(
      this.#body,
      formEditor(form, this.content, set, { path: [] }, { hidden: ["cases"], isUsual }),
    );
    this.#showProblems();
    this.#update(false);
  }

  async #save() {
    const sent = this.content;
    if (!isApplied(this.#body))
      throw new Error(
        `Not saved: mend what is marked under Evaluators. ${firstInvalid(this.#body).validationMessage}`,
      );
    this.dataSet = await saveChange(this.dataSet, this.#base, sent);
    this.#base = sent;
    if (this.#differs()) {
      this.#showProblems();
      this.#update();
      throw new Error("What you typed during the save is not saved yet.");
    }
    this.discard();
    toast(`Saved ${this.dataSet.name}.`);
  }

  #differs() {
    return !sameJson(this.#base, this.content) || Boolean(firstInvalid(this.#body));
  }

  #update(isDirty = this.#differs()) {
    if (isDirty !== this.isDirty || !this.#tools.hasChildNodes()) {
      fill(
        this.#tools,
        isDirty && [h("span.muted", "Unsaved changes"), button("Discard", () => this.discard())],
        button("Save", () => this.save(), { kind: "primary", disabled: !isDirty }),
      );
    }
    this.isDirty = isDirty;
    this.onChange();
  }

  #showProblems() {
    showProblems(
      this.#body,
      this.dataSet.problems.filter(({ path }) => KEYS.includes(path[0])),
    );
  }
}
