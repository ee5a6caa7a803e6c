import { api } from "../../api.js";
import { fill, h, newId } from "../../ui/dom.js";
import { icon } from "../../ui/icons.js";
import { card, iconButton, notice, select, whileBusy } from "../../ui/widgets.js";

const STAGES = [
  ["", "Before"],
  ["after", "After"],
];
const KINDS = [
  ["node", "a node"],
  ["model", "a model call"],
  ["tool", "a tool call"],
  ["guardrail", "a guardrail"],
];

/** Throws for a name that the flow doesn't have. Resolves to its names, by kind. */
const check = (breakpoints) => api.post("debug-sessions/breakpoints", { breakpoints });

/** A breakpoint is `[after:]KIND[:NAME]`. `change` is given the new list, and calls `show`. */
export function breakpointList(change) {
  let [stage, kind, breakpoints, names] = ["", "model", [], null];
  const [chips, problem, offers] = [h("div"), h("div"), h("datalist", { id: newId() })];
  const name = h("input", {
    placeholder: "of any name",
    "aria-label": "Name to break at",
    spellcheck: "false",
    autocomplete: "off",
    list: offers.id,
    onfocus: () => offer().catch(refuse),
  });
  const refuse = (error) => fill(problem, notice("bad", error.message));

  // Not before it is needed: to learn its tools' names, the studio has to open the flow.
  async function offer() {
    names ??= await check([]);
    fill(
      offers,
      names[kind].map((value) => h("option", { value })),
    );
  }

  async function add() {
    const typed = name.value;
    const text = [stage, kind, typed.trim()].filter(Boolean).join(":");
    if (typed.trim()) await check([text]);
    await change([...new Set([...breakpoints, text])]);
    if (name.value === typed) name.value = "";
    fill(problem);
  }

  function chip(text) {
    const words = `${text.startsWith("after:") ? "" : "before "}${text.replaceAll(":", " ")}`;
    const remove = () => change(breakpoints.filter((each) => each !== text));
    return h("span.chip", words, iconButton("close", `Remove: ${words}`, remove));
  }

  function show(changed) {
    breakpoints = changed;
    const hint =
      "Click a node's circle to stop before it. With no breakpoint, the run stops at once.";
    fill(chips, changed.length ? h(".row", changed.map(chip)) : h("p.muted", hint));
  }

  const submit = h("button.button", { "aria-label": "Add the breakpoint" }, icon("plus"), "Add");
  const adding = h(
    "form.filters",
    { onsubmit: (event) => (event.preventDefault(), whileBusy(submit, add).catch(refuse)) },
    select("When to break", STAGES, stage, (value) => (stage = value)),
    select("Where to break", KINDS, kind, (value) => (kind = value)),
    name,
    offers,
    submit,
  );
  return {
    element: card("Breakpoints", h(".card-body", chips, adding, problem)),
    show,
    /** A name that is typed and not yet added is meant too. Throws if it is refused. */
    addTyped: async () => name.value.trim() && add(),
  };
}
