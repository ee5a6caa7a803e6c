import { valuesForm } from "../../forms/values.js";
import { fill, h, newId } from "../../ui/dom.js";
import { titled } from "../../ui/format.js";
import { labelled, notice, whileBusy } from "../../ui/widgets.js";

const NAME = "agents-stream.reviewer";

/** Choosing and sending are two steps, so that one stray key decides nothing. */
export function decisionForm({ outcomes, fields }, decide, { isInbox = true } = {}) {
  const values = valuesForm(fields, {}, { isOneLine: true });
  const fieldset = h("fieldset", { hidden: !Object.keys(fields).length }, values.element);
  const [comment, by] = [h("input"), h("input", { value: localStorage.getItem(NAME) ?? "" })];
  const [send, problem, group] = [
    h("button.button", { "data-kind": "primary" }, "Send the decision"),
    h("div"),
    newId(),
  ];
  const radios = Object.entries(outcomes).map(([value, effect]) =>
    h("input", {
      type: "radio",
      name: group,
      value,
      required: true,
      "aria-label": titled(value),
      onchange: () => (fieldset.disabled = effect === "end"),
    }),
  );

  async function onsubmit(event) {
    event.preventDefault();
    const answer = {
      outcome: radios.find((radio) => radio.checked).value,
      fields: fieldset.disabled ? {} : values.read(),
    };
    const signature = isInbox
      ? { by: by.value.trim() || null, comment: comment.value.trim() || null }
      : {};
    localStorage.setItem(NAME, by.value.trim());
    await whileBusy(send, () => decide({ ...answer, ...signature })).catch((error) =>
      fill(problem, notice("bad", error.message)),
    );
  }

  const choice = (radio, index) =>
    h(
      "label.choice",
      radio,
      isInbox && index < 9 && h("kbd", String(index + 1)),
      h(
        "span",
        h("strong", titled(radio.value)),
        h("small", outcomes[radio.value] === "end" ? "Ends the run" : "The run goes on"),
      ),
    );
  const element = h(
    "form.stack",
    { onsubmit },
    h(".choices", { role: "radiogroup", "aria-label": "Outcome" }, radios.map(choice)),
    fieldset,
    isInbox &&
      h(
        ".columns",
        labelled(["Comment", h("small", " optional")], comment),
        labelled(["Your name", h("small", " optional")], by),
      ),
    problem,
    h(".row", send),
  );

  function choose(index) {
    if (!radios[index]) return;
    radios[index].click();
    (fieldset.querySelector(":is(input, select, textarea):enabled") ?? send).focus();
  }

  return { element, choose };
}
