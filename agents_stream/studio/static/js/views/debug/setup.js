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
  const [upstream, problem] = [h("div"), h("div")];
  const scope = select(
    "What to run",
    [["", "The whole flow"], ...nodeNames(content).map((name) => [name, `${name} alone`])],
    "",
    choose,
  );
  const start = h("button.button", { "data-kind": "primary" }, icon("play"), "Start debugging");

  function choose(name) {
    node = findNode(content, name)?.name ?? null;
    scope.value = node ?? "";
    vars = node && !query.run ? blankVars(content, node) : {};
    if (content.conversation) vars.$conversation = { state: {} };
    const label = content.conversation ? "Variables" : "Upstream outputs";
    const editor = () => jsonEditor(vars, (changed) => (vars = changed), label);
    fill(upstream, Object.keys(vars).length > 0 && labelled(label, editor()));
    onChoose(node);
  }

  async function onsubmit(submitted) {
    submitted.preventDefault();
    const given = query.run ? { from_run: query.run } : { event: (lastEvent = event.read()) };
    given.vars = key?.value ? { $metadata: { key: key.value }, ...vars } : vars;
    fill(problem);
    await whileBusy(start, () => begin({ node, ...given })).catch((error) =>
      fill(problem, notice("bad", error.message)),
    );
  }

  const source = query.run
    ? h("p", "A replay of run ", h("code", query.run), ". Tools answer as they did then.")
    : event.element;
  const warning = !query.run && h("span.muted", "Models and tools are called for real.");
  const form = h(
    "form.card-body",
    { onsubmit },
    unsavedNotice(),
    labelled("What to run", scope),
    source,
    key && labelled("Record key", key),
    upstream,
    problem,
    h(".row", start, warning),
  );
  choose(query.node);
  return {
    element: card("New session", form),
    choose,
    get node() {
      return node;
    },
  };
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
