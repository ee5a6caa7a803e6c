// Input that can't be applied makes its control invalid, which stops a form's submit and a save.

import { fill, h } from "../ui/dom.js";

/** `attempt(apply)` runs `apply`. What it throws shows in `problem`, and invalidates `control`. */
export function validated(control) {
  const problem = h("p.problem.refusal");

  function attempt(apply) {
    try {
      apply();
      control.setCustomValidity("");
    } catch (error) {
      control.setCustomValidity(error.message);
    }
    control.ariaInvalid = control.validity.customError ? "true" : null;
    fill(problem, control.validity.customError && control.validationMessage);
  }

  // The browser can't point at a control inside a folded card.
  control.addEventListener("invalid", () => {
    for (let card = control; (card = card.parentElement?.closest("details"));) card.open = true;
  });
  return { problem, attempt };
}

export const firstInvalid = (root) => root.querySelector(":is(input, textarea, select):invalid");

/** Whether all that is typed in `root` has been applied. If not, the browser points at the rest. */
export const isApplied = (root) => firstInvalid(root)?.reportValidity() ?? true;
