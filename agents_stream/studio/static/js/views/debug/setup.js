// What a debug session starts with: an event or a recorded run, and the part of the flow to run.

import { draft } from "../../flow/draft.js";
import { START, findNode, graphOf, nodeNames, upstreamOf } from "../../flow/structure.js";
import { jsonEditor } from "../../forms/free.js";
import { eventForm, sampleOf } from "../../forms/values.js";
import { fill, h } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { card, labelled, notice, select, whileBusy } from "../../ui/widgets.js";
import { keyInput, unsavedNotice } from "../runs/start.js";

let lastEvent;

export function setupForm(query, onChoose, begin) {
  const content = draft.saved.content ?? {};
  let [node, vars] = [null, {}];
  const [event, key] = [eventForm(content, lastEvent), query.run ? null : keyInput()];
  const upstream = h("div");
  const scope = select(
    "What to run",
    [["", "The whole flow"], ...nodeNames(content).map((name) => [name, `${name} alone`])],
    "",
    choose,
  );

  function choose(name) {
    node = findNode(content, name)?.name ?? null;
    scope.value = node ?? "";
    vars = node && !query.run ? blankVars(content, node) : {};
    if (content.conversation) vars.$conversation = { state: {} };
    const label = content.conversation ? "Variables" : "Upstream outputs";
    const editor = () => jsonEditor(vars, (changed) => (vars = changed), label);
    const help = query.run && h("p.help", "What you give here is laid over what the run had.");
    fill(upstream, Object.keys(vars).length > 0 && [labelled(label, editor()), help]);
    onChoose(node);
  }

  function start() {
    const given = query.run ? { from_run: query.run } : { event: (lastEvent = event.read()) };
    given.vars = key?.value ? { $metadata: { key: key.value }, ...vars } : vars;
    return begin({ node, ...given });
  }

  const source = query.run
    ? h(
        "p",
        "A replay of run ",
        h("code", query.run),
        ". Tools and people answer as they did then.",
      )
    : event.element;
  const parts = [
    unsavedNotice(),
    labelled("What to run", scope),
    source,
    key && labelled("Record key", key),
    upstream,
  ];
  const form = startForm(parts, !query.run && "Models and tools are called for real.", start);
  choose(query.node);
  return {
    element: card("New session", form),
    choose,
    get node() {
      return node;
    },
  };
}

export function startForm(parts, hint, start) {
  const submit = h("button.button", { "data-kind": "primary" }, icon("play"), "Start debugging");
  const problem = h("div");

  function onsubmit(event) {
    event.preventDefault();
    fill(problem);
    whileBusy(submit, start).catch((error) => fill(problem, notice("bad", error.message)));
  }

  return h(
    "form.card-body",
    { onsubmit },
    parts,
    problem,
    h(".row", submit, h("span.muted", hint)),
  );
}

function blankVars(content, node) {
  const before = upstreamOf(graphOf(content), node).filter((name) => name !== START);
  const item = findNode(content, node).loop ? { $item: null } : {};
  return {
    ...item,
    ...Object.fromEntries(
      before.map((name) => [name, { output: sampleOf(draft.saved.outputs[name]) }]),
    ),
  };
}
