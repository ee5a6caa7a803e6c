// What a debug session starts with when it runs a case of a stored evaluation.

import { api } from "../../api.js";
import { href } from "../../routes.js";
import { section } from "../../ui/data.js";
import { fill, h } from "../../ui/dom.js";
import { card, linkButton, notice } from "../../ui/widgets.js";
import { unsavedNotice } from "../runs/start.js";
import { startForm } from "./setup.js";

const PARTS = {
  vars: "Variables",
  state: "Conversation state",
  key: "Record key",
  headers: "Headers",
  tools: "Simulated tools",
  decisions: "Decisions",
};

export function caseForm({ evaluation, case: name = "" }, onChoose, begin) {
  const body = h("div", h("p.card-body.muted", "Loading the case…"));
  let node = null;

  function draw({ node: target, trial, result, given }) {
    onChoose((node = target));
    const parts = [
      unsavedNotice(),
      trial && notice("caution", "The evaluation tried unsaved changes. This runs the saved flow."),
      !given &&
        notice("caution", "An earlier release stored this case, with no variables or simulations."),
      h(
        "p",
        "Case ",
        h("code", name),
        ", through ",
        node ? [h("code", node), " alone."] : "the whole flow.",
      ),
      section("Input", result.input),
      Object.entries(PARTS).map(([key, label]) => section(label, given?.[key])),
      section("Expected", result.expected),
      section("It gave", result.problem ?? result.cause?.message ?? result.output),
    ];
    const hint = "Models are called for real, and so are idempotent tools that are not simulated.";
    fill(
      body,
      startForm(parts, hint, () => begin({ evaluation, case: name })),
    );
  }

  api
    .get(`evaluations/${encodeURIComponent(evaluation)}/case`, { name })
    .then(draw)
    .catch((error) => fill(body, h(".card-body", notice("bad", error.message))));
  return {
    element: card("Debug a case", body, linkButton("Another input", href(["debug"]))),
    choose: () => onChoose(node), // the case says what runs
    get node() {
      return node;
    },
  };
}
