// The flow as it is being edited. It outlives the views, so that leaving the canvas loses nothing.

import { api } from "../api.js";
import { mergeOrAsk } from "../forms/conflicts.js";
import { sameJson } from "../ui/json.js";
import { rebase, rebaseFlow } from "./rebase.js";

const CHECK_AFTER_MS = 350;
const ONE_UNDO_MS = 1000;

/** Events: `edit` for any change, `replace` for one that no form made, `verdict` and `saved`. */
class Draft extends EventTarget {
  saved = null;
  content = null;
  problems = [];
  /** Whether `problems` are those of `content`. */
  isChecked = false;
  /** Why `content` could not be checked, or null. */
  checkFailure = null;
  /** Each node's output schema, as of the last valid version. */
  outputs = {};
  /** The file has changed on disk under unsaved edits. */
  isStale = false;
  /** What is typed in the form, and is not in `content` yet. `apply` throws if it can't be. */
  typed = { isPending: () => false, apply() {}, drop() {} };
  #history = [];
  #undone = [];
  #typedAt = 0;
  #timer;
  #saving = null;

  get isDirty() {
    return this.typed.isPending() || !sameJson(this.content, this.saved.content);
  }

  get canUndo() {
    return this.typed.isPending() || this.#history.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  async load() {
    this.#take(await api.get("flow"));
  }

  /** Reads the file again, and makes the unsaved edits in what it holds now. */
  async reloadKeepingEdits() {
    const current = await api.get("flow");
    if (!current.content)
      throw new Error(`${current.file} can't be read. Fix it in an editor first.`);
    this.typed.apply();
    const [base, theirs] = [this.saved.content, current.content];
    const merged = await mergeOrAsk(base, this.content, theirs, current.file, rebaseFlow);
    if (!merged) return;
    // Undo takes back this page's edits, and never what the file has gained.
    const moved = (steps) =>
      steps
        .map((step) => rebaseFlow(base, step, theirs, () => "theirs"))
        .filter((step, index, all) => !sameJson(step, all[index + 1] ?? merged));
    [this.#history, this.#undone] = [moved(this.#history), moved(this.#undone)];
    [this.saved, this.isStale, this.#typedAt] = [current, false, 0];
    this.#become(merged, false);
  }

  /** Follows the file on disk, unless that would lose edits. */
  async notice({ revision, version }) {
    const known = this.saved;
    const isKnown = revision === known.revision && version === known.version;
    if (this.isStale ? this.isDirty && !isKnown : isKnown) return;
    const current = await api.get("flow"); // the status may be from before a save
    if (known !== this.saved || this.#saving) return;
    if (known.content && sameJson(current.content, known.content)) {
      // Only a comment, a file that the flow names or the studio's process is new: the forms stay.
      Object.assign(known, current);
      this.isStale = false;
      return this.check();
    }
    if (!this.isDirty) return this.#take(current);
    this.isStale = true;
    this.#tell("verdict");
  }

  /**
   * `typed` changes come from a form, which must not be rebuilt under the cursor. Any other change
   * rebuilds it, and so throws while the form holds text that can't be applied.
   */
  change(mutate, { typed = false } = {}) {
    if (!typed) this.typed.apply();
    const before = this.content;
    const after = structuredClone(before);
    mutate(after);
    if (sameJson(before, after)) return;
    if (!typed || Date.now() - this.#typedAt > ONE_UNDO_MS) this.#history.push(before);
    this.#typedAt = typed ? Date.now() : 0;
    this.#undone = [];
    this.#become(after, typed);
  }

  undo() {
    if (!this.typed.isPending()) return this.#move(this.#history, this.#undone);
    this.typed.drop();
    this.#tell("replace", "edit");
  }

  redo() {
    this.typed.apply();
    this.#move(this.#undone, this.#history);
  }

  /** Resolves to the content that was sent. The file may differ, as an alias follows its anchor. */
  async save() {
    while (this.#saving) await this.#saving.catch(() => {}); // its caller reports it
    this.typed.apply();
    const sent = this.content;
    this.#typedAt = 0;
    this.#saving = api.put("flow", { revision: this.saved.revision, content: sent });
    try {
      this.saved = await this.#saving;
    } catch (error) {
      this.isStale ||= error.status === 409;
      this.#tell("verdict");
      throw error;
    } finally {
      this.#saving = null;
    }
    // What was typed meanwhile stays, and a credential that was typed in becomes a mark.
    const content = rebase(sent, this.content, this.saved.content, () => "mine");
    this.isStale = false;
    this.#become(content, sameJson(content, this.content));
    if (sameJson(content, this.saved.content)) this.#judge(this.saved);
    this.#tell("saved");
    return sent;
  }

  async check() {
    const { content, saved } = this;
    const isCurrent = () => content === this.content && saved === this.saved;
    try {
      const verdict = await api.post("flow/check", { revision: saved.revision, content });
      if (isCurrent()) this.#judge(verdict);
    } catch ({ status, message }) {
      if (!isCurrent()) return;
      if ([400, 422].includes(status))
        return this.#judge({ problems: [{ path: [], message, warning: false }] });
      [this.problems, this.isChecked, this.checkFailure] = [[], false, message];
      this.#tell("verdict");
    }
  }

  #move(from, to) {
    if (!from.length) return;
    to.push(this.content);
    this.#typedAt = 0;
    this.#become(from.pop(), false);
  }

  #take(saved) {
    this.typed.drop();
    [this.saved, this.#history, this.#undone, this.isStale] = [saved, [], [], false];
    this.#become(structuredClone(saved.content), false);
    this.#judge(saved);
  }

  #become(content, typed) {
    [this.content, this.isChecked, this.checkFailure] = [content, false, null];
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), CHECK_AFTER_MS);
    this.#tell(...(typed ? [] : ["replace"]), "edit");
  }

  #judge({ version, problems, outputs }) {
    clearTimeout(this.#timer);
    [this.problems, this.isChecked, this.checkFailure] = [problems, true, null];
    if (version) this.outputs = outputs;
    this.#tell("verdict");
  }

  #tell(...names) {
    for (const name of names) this.dispatchEvent(new Event(name));
  }
}

export const draft = new Draft();

addEventListener("beforeunload", (event) => draft.saved && draft.isDirty && event.preventDefault());
