import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { connect, deleteNode, disconnect, duplicateNode } from "../../flow/edits.js";
import { findNode, graphOf, ownerOf, startsWith, valueAt } from "../../flow/structure.js";
import { createGraph } from "../../graph/graph.js";
import { fill, h, isTyping } from "../../ui/dom.js";
import { compact, plural } from "../../ui/format.js";
import { toast } from "../../ui/overlays.js";
import { badge, empty } from "../../ui/widgets.js";
import { askToAddNode } from "./add_node.js";
import { createInspector } from "./inspector.js";
import { problemList, save } from "./saving.js";
import { createSearch } from "./search.js";
import { createToolbar } from "./toolbar.js";

export function canvasView({ parts, signal, note }) {
  const element = h(".view");
  let inner;

  // The file may stop being YAML, or start to be, at any time.
  function show() {
    if (inner && draft.content && !inner.signal.aborted) return;
    inner?.abort();
    inner = draft.content && new AbortController();
    const text = "Fix it in an editor. The canvas comes back as soon as it is saved.";
    fill(
      element,
      inner
        ? editing(parts[0], AbortSignal.any([signal, inner.signal]), note)
        : empty(
            "warning",
            `${draft.saved.file} can't be read`,
            text,
            problemList(draft.saved.problems),
          ),
    );
  }

  draft.addEventListener("replace", show, { signal });
  show();
  return element;
}

function editing(first, signal, note) {
  let [selected, ledger, totals] = [first, null, null];
  const graph = createGraph({
    onSelect: select,
    onConnect: (port, to) => edit((content) => connect(content, port, to)) && askForCondition(port),
    onDisconnect: (port, to) => edit((content) => disconnect(content, port, to)),
    onInsert: (place) =>
      askToAddNode({ place }, (...added) => (select(...added), askForCondition(place.port))),
    onDuplicate: duplicate,
    onDelete: remove,
  });
  const inspector = createInspector(select);
  const toolbar = createToolbar(select, () => selected);
  const search = createSearch(graph, select);

  /** Returns whether the edit was made. */
  function edit(mutate) {
    try {
      draft.change(mutate);
      return true;
    } catch (error) {
      toast(error.message, "bad");
      return false;
    }
  }

  function duplicate(name) {
    let copy;
    if (edit((content) => (copy = duplicateNode(content, name)))) select(copy);
  }

  function remove(name) {
    if (edit((content) => deleteNode(content, name))) toast(`Deleted ${name}. Ctrl+Z undoes it.`);
  }

  function askForCondition({ from, key }) {
    const condition = key?.[0] === "cases" && key.with(-1, "when");
    if (condition && valueAt(findNode(draft.content, from).spec, condition) === "")
      select(from, condition);
  }

  /** With a `key`, the node opens at that field. */
  function select(name, key) {
    const node = findNode(draft.content, name);
    selected = node?.name;
    note(selected ? ["canvas", selected] : ["canvas"]);
    graph.select(selected);
    inspector.show(selected);
    if (key && selected === name) openField(inspector.element, [...(node?.path ?? []), ...key]);
  }

  function draw() {
    graph.draw(graphOf(draft.content), { isEditable: !("agent" in draft.content) });
    graph.select(selected);
    judge();
  }

  function judge() {
    annotate();
    toolbar.update();
    inspector.showProblems();
  }

  function annotate() {
    const model = graphOf(draft.content);
    const problemsOf = (name) =>
      draft.problems.filter(({ path }) => ownerOf(model, path)?.name === name);
    graph.annotate((name) => notesOf(problemsOf(name), ledger?.nodes[name], totals?.nodes[name]));
  }

  function onKey(event) {
    if (document.querySelector("dialog")) return;
    const held = `${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${event.key?.toLowerCase()}`;
    const anywhere = { "Ctrl+s": save, "Ctrl+k": search.focus };
    const outsideFields = {
      "Ctrl+z": () => (event.shiftKey ? draft.redo() : draft.undo()),
      "Ctrl+y": () => draft.redo(),
      "/": search.focus,
    };
    const action =
      anywhere[held] ?? (!isTyping(event) && (outsideFields[held] ?? nodeKeys(event)[held]));
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** In the panel, Delete would seem to be about the item that has the focus. */
  function nodeKeys({ target }) {
    if (findNode(draft.content, selected)?.path[0] !== "nodes") return {};
    if (inspector.element.contains(target)) return {};
    return {
      "Ctrl+d": () => duplicate(selected),
      delete: () => remove(selected),
      // A Mac's delete key. Elsewhere it may be meant for a field that has just lost the focus.
      backspace: graph.element.contains(target) && (() => remove(selected)),
    };
  }

  draft.addEventListener("replace", () => select(selected), { signal });
  draft.addEventListener("edit", draw, { signal });
  draft.addEventListener("verdict", judge, { signal });
  addEventListener("keydown", onKey, { signal });
  poll(signal, 2, async () => ((totals = await api.get("metrics/totals")), annotate()));
  poll(signal, 2, async () => ((ledger = await api.get("ledger")), annotate()));
  select(selected);
  draw();
  const board = h(".board", search.element, graph.element);
  return h(".split", h(".pane", toolbar.element, board), inspector.element);
}

/** Unfolds the deepest field on this path, and gives it the focus. */
function openField(panel, path) {
  const field = [...panel.querySelectorAll("[data-path]")].findLast((each) =>
    startsWith(path, JSON.parse(each.dataset.path)),
  );
  if (!field) return;
  for (const item of panel.querySelectorAll("details")) item.open ||= item.contains(field);
  field.scrollIntoView({ block: field.offsetHeight > panel.offsetHeight / 2 ? "start" : "center" });
  // A timer, since a dialog that is closing gives the focus back to its opener.
  setTimeout(() => field.querySelector("summary, input, textarea, select")?.focus());
}

const holdUp = (reason) =>
  reason.startsWith("Paused by ") ? badge("paused", "caution") : badge("outage", "bad");

function notesOf(problems, status, figures) {
  const errors = problems.filter((problem) => !problem.warning).length;
  const tally = (number, label, tone) => number > 0 && badge(`${compact(number)} ${label}`, tone);
  return [
    errors
      ? badge(plural(errors, "error"), "bad")
      : problems.length > 0 && badge("warning", "caution"),
    status?.paused && h("span", { title: status.paused }, holdUp(status.paused)),
    tally(status?.lag, "lag", "busy"),
    tally(status?.waits, "waiting", "waiting"),
    figures?.failed > 0 &&
      h("span", { title: "So far, retried or not" }, tally(figures.failed, "failed", "bad")),
    tally(figures?.blocked, "blocked", "caution"),
    tally(figures?.succeeded, "done", "plain"),
  ];
}
