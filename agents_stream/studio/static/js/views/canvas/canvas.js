import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { connect, disconnect } from "../../flow/edits.js";
import { findNode, graphOf, ownerOf } from "../../flow/structure.js";
import { createGraph } from "../../graph/graph.js";
import { note } from "../../routes.js";
import { fill, h, isTyping } from "../../ui/dom.js";
import { compact, plural } from "../../ui/format.js";
import { toast } from "../../ui/overlays.js";
import { badge, empty } from "../../ui/widgets.js";
import { createInspector } from "./inspector.js";
import { problemList, save } from "./saving.js";
import { createToolbar } from "./toolbar.js";

export function canvasView({ parts, signal }) {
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
        ? editing(parts[0], AbortSignal.any([signal, inner.signal]))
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

function editing(first, signal) {
  let [selected, ledger, totals] = [first, null, null];
  const graph = createGraph({
    onSelect: select,
    onConnect: (from, to) => edit((content) => connect(content, from, to)),
    onDisconnect: (edge) => edit((content) => disconnect(content, edge)),
  });
  const inspector = createInspector(select);
  const toolbar = createToolbar(select, () => selected);

  function edit(mutate) {
    try {
      draft.change(mutate);
    } catch (error) {
      toast(error.message, "bad");
    }
  }

  function select(name) {
    selected = findNode(draft.content, name)?.name;
    note(selected ? ["canvas", selected] : ["canvas"]);
    graph.select(selected);
    inspector.show(selected);
  }

  function draw() {
    graph.draw(graphOf(draft.content));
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
    if (document.querySelector("dialog") || !(event.ctrlKey || event.metaKey)) return;
    const action = { s: save, z: !isTyping(event) && (() => draft.undo()) }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  draft.addEventListener("replace", () => select(selected), { signal });
  draft.addEventListener("edit", draw, { signal });
  draft.addEventListener("verdict", judge, { signal });
  addEventListener("keydown", onKey, { signal });
  poll(signal, 2, async () => ((totals = await api.get("metrics/totals")), annotate()));
  poll(signal, 2, async () => ((ledger = await api.get("ledger")), annotate()));
  select(selected);
  draw();
  return h(".split", h(".pane", toolbar.element, graph.element), inspector.element);
}

function notesOf(problems, status, figures) {
  const errors = problems.filter((problem) => !problem.warning).length;
  const tally = (number, label, tone) => number > 0 && badge(`${compact(number)} ${label}`, tone);
  return [
    errors
      ? badge(plural(errors, "error"), "bad")
      : problems.length > 0 && badge("warning", "caution"),
    status?.paused && h("span", { title: status.paused }, badge("paused", "caution")),
    tally(status?.lag, "lag", "busy"),
    tally(status?.waits, "waiting", "waiting"),
    tally(figures?.failed, "failed", "bad"),
    tally(figures?.blocked, "blocked", "caution"),
    tally(figures?.succeeded, "done", "plain"),
  ];
}
