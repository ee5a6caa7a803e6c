import { h } from "../../ui/dom.js";
import { button, card, iconButton, select } from "../../ui/widgets.js";

const KINDS = [
  ["node", "a node"],
  ["model", "a model call"],
  ["tool", "a tool call"],
  ["guardrail", "a guardrail"],
];

/** A breakpoint is `[after:]KIND[:NAME]`. */
export function breakpointList(breakpoints, change) {
  let [stage, kind] = ["", "model"];
  const name = h("input", {
    placeholder: "of any name",
    "aria-label": "Name to break at",
    spellcheck: "false",
  });
  const add = () =>
    change([
      ...new Set([...breakpoints, [stage, kind, name.value.trim()].filter(Boolean).join(":")]),
    ]);
  const chip = (text) => {
    const words = `${text.startsWith("after:") ? "" : "before "}${text.replaceAll(":", " ")}`;
    return h(
      "span.chip",
      words,
      iconButton("close", `Remove: ${words}`, () =>
        change(breakpoints.filter((each) => each !== text)),
      ),
    );
  };
  const hint = h(
    "p.muted",
    "Click a node's circle to stop before it. With no breakpoint, the run stops at once.",
  );
  const adding = h(
    ".filters",
    select(
      "When to break",
      [
        ["", "Before"],
        ["after", "After"],
      ],
      stage,
      (value) => (stage = value),
    ),
    select("Where to break", KINDS, kind, (value) => (kind = value)),
    name,
    button("Add", add, { icon: "plus", "aria-label": "Add the breakpoint" }),
  );
  return card(
    "Breakpoints",
    h(".card-body", breakpoints.length ? h(".row", breakpoints.map(chip)) : hint, adding),
  );
}
