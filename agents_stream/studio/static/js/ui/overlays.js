import { fill, h, newId } from "./dom.js";
import { icon } from "./icons.js";

const toasts = h(".toasts", { role: "status", popover: "manual" });

export function toast(text, tone = "good") {
  const element = h(
    ".toast",
    { "data-tone": tone },
    icon(tone === "good" ? "check" : "warning"),
    text,
  );
  document.body.append(toasts);
  toasts.append(element);
  toasts.showPopover(); // the top layer, or an open dialog would cover it
  setTimeout(() => element.remove(), tone === "good" ? 4000 : 10_000);
}

/** With `submit` it is a form, which stays open and shows the error if that throws. */
export function dialog(title, body, { confirm, dismiss = "Cancel", submit, wide = false } = {}) {
  const [heading, problem] = [h("h2", { id: newId() }, title), h("p.problem", { role: "alert" })];
  const go = submit && h("button.button", { "data-kind": "primary" }, confirm);
  const cancel = h(
    "button.button",
    { type: "button", onclick: () => element.close() },
    submit ? dismiss : "Close",
  );

  async function onsubmit(event) {
    event.preventDefault();
    if (!go || go.ariaBusy) return;
    go.ariaBusy = "true";
    try {
      await submit();
      element.close();
    } catch (error) {
      fill(problem, error.message);
    }
    go.ariaBusy = null;
  }

  let isTypedIn = false;
  function oncancel(event) {
    // A file input's `cancel` bubbles up to here too.
    if (!submit || !isTypedIn || event.target !== element) return;
    event.preventDefault();
    isTypedIn = false;
    fill(problem, "Press Esc again to discard what you have entered.");
  }

  const element = h(
    wide ? "dialog.wide" : "dialog",
    { "aria-labelledby": heading.id, oncancel, onclose: () => element.remove() },
    h(
      "form",
      { onsubmit, oninput: () => (isTypedIn = true) },
      heading,
      h(".dialog-body.stack", body),
      h("footer", problem, cancel, go),
    ),
  );
  document.body.append(element);
  element.showModal();
  return element;
}
