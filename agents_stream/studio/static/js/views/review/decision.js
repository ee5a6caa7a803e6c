// The form that answers an escalation, in the inbox and in the debugger.

import { valuesForm } from "../../forms/values.js";
import { fill, h, isTyping, newId } from "../../ui/dom.js";
import { titled } from "../../ui/format.js";
import { sameJson } from "../../ui/json.js";
import { notice, prose, whileBusy } from "../../ui/widgets.js";

const CONTROLS = "input, select, textarea";
const HIDDEN = /\$\{\w+\}|\[secret\]/;

/**
 * Choosing and sending are two steps, so that one stray key decides nothing.
 *
 * `decide` gets `{outcome, fields}`. `more` goes below the fields, `hasKeys` shows each outcome's
 * number, and `proposed` is a decision to start from.
 */
export function decisionForm(escalation, decide, { more, hasKeys, proposed } = {}) {
  const { outcomes, fields } = escalation;
  const values = fieldsForm(escalation, proposed?.fields);
  const fieldset = h(
    "fieldset",
    { hidden: !Object.keys(fields).length, disabled: outcomes[proposed?.outcome] === "end" },
    values.element,
  );
  const send = h("button.button", { "data-kind": "primary" }, "Send the decision");
  const [problem, group] = [h("div"), newId()];
  let [isTouched, isLocked] = [false, false];
  const radios = Object.entries(outcomes).map(([value, effect]) =>
    h("input", {
      type: "radio",
      name: group,
      value,
      checked: value === proposed?.outcome,
      required: true,
      "aria-label": titled(value),
      onchange: () => (fieldset.disabled = effect === "end"),
    }),
  );

  function onsubmit(event) {
    event.preventDefault();
    if (isLocked) return;
    fill(problem);
    const outcome = radios.find((radio) => radio.checked).value;
    whileBusy(send, () =>
      decide({ outcome, fields: fieldset.disabled ? {} : values.read() }),
    ).catch((error) => fill(problem, notice("bad", error.message)));
  }

  function onkeydown(event) {
    const sends = event.ctrlKey || event.metaKey || event.target.matches("select");
    if (event.key !== "Enter" || !sends) return;
    event.preventDefault();
    element.requestSubmit();
  }

  const choice = (radio, index) =>
    h(
      "label.choice",
      radio,
      hasKeys && index < 9 && h("kbd", String(index + 1)),
      h("span", h("strong", titled(radio.value)), h("small", effectOf(escalation, radio.value))),
    );
  const element = h(
    "form.stack.decision",
    { onsubmit, onkeydown, oninput: () => (isTouched = true) },
    h(".choices", { role: "radiogroup", "aria-label": "Outcome" }, radios.map(choice)),
    fieldset,
    more,
    h(".stack.sending", problem, h(".row", send)),
  );

  function choose(index) {
    if (isLocked || send.ariaBusy || !radios[index]) return;
    radios[index].click();
    const first = fieldset.querySelector(`:is(${CONTROLS}):enabled`);
    // In a text of several lines, the Enter that is meant to send would add a line.
    const takesEnter = first?.matches(".code") || first?.value.includes("\n");
    const skips = takesEnter && first.value && radios[index].value !== "edit";
    (!first || skips ? send : first).focus();
    if (!takesEnter) first?.select?.(); // or typing 90 after 25 would give 2590
  }

  /** A locked form sends nothing. The field being typed in stays, or its keys would be shortcuts. */
  function lock(locks) {
    isLocked = send.hidden = locks;
    element.toggleAttribute("data-locked", locks);
    for (const control of element.querySelectorAll(CONTROLS)) {
      const isInUse = control === document.activeElement && isTyping({ target: control });
      control.disabled = locks && !isInUse;
    }
  }

  return {
    element,
    choose,
    lock,
    get isInUse() {
      return isTouched || element.contains(document.activeElement);
    },
  };
}

// An ID ends in its slot, which for a tool is the index of its call.
const isFromTool = ({ id }) => /-\d+$/.test(id);

function effectOf(escalation, outcome) {
  if (escalation.outcomes[outcome] === "end") return "Ends the run";
  if (isFromTool(escalation) && escalation.name !== escalation.node)
    return "The agent is told, and goes on";
  return Object.keys(escalation.fields).length
    ? "Goes on with the values below"
    : "The run goes on";
}

/** Each field starts from the value under review: the argument of its name, or else its default. */
function fieldsForm(escalation, proposed = {}) {
  const { fields, details } = escalation;
  const entries = Object.entries(fields);
  const asked = isFromTool(escalation) ? details : {};
  const given = entries.map(([name, field]) => [
    name,
    proposed[name] ?? asked[name] ?? field.default,
  ]);
  // Only text can be emptied. Any other field would silently get its default back.
  const shown = entries.map(([name, { default: value, ...field }]) => {
    const isText = field.type === "string" && !field.enum;
    return [name, value === null || isText ? fields[name] : field];
  });
  const form = valuesForm(Object.fromEntries(shown), Object.fromEntries(given), {
    isOneLine: true,
  });
  // An unchanged default is left out, so that a guardrail's decision holds only the edits.
  const isChanged = ([name, value]) => !sameJson(value, fields[name].default);
  const hasHidden = HIDDEN.test(JSON.stringify(given));
  const help = isFromTool(escalation)
    ? "A variable that shows as `${NAME}` goes on as its value, and a credential as `[secret]`."
    : "A value that shows as `${NAME}` or `[secret]` goes on as it is.";
  return {
    element: h(".stack", form.element, hasHidden && h("p.help", prose(help))),
    read: () => Object.fromEntries(Object.entries(form.read()).filter(isChanged)),
  };
}
