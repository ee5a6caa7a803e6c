import { h } from "../../ui/dom.js";
import { optional } from "../../ui/widgets.js";
import { keepUserName, userName } from "../../user.js";

/** Who gives a control, and why. Both are stored with it. */
export function signatureForm() {
  const reason = h("input", { maxlength: 500 });
  const by = h("input", { maxlength: 200, value: userName() });

  function read() {
    keepUserName(by.value);
    return { reason: reason.value.trim() || undefined, by: userName() };
  }

  return { element: h(".columns", optional("Reason", reason), optional("Your name", by)), read };
}

/** What the workers have said of a control, as a sentence and a tone. */
export function confirmation({ workers, confirmed }) {
  if (!workers) return ["No worker is running. The next one will obey.", "caution"];
  if (confirmed === workers) return ["Every worker has confirmed it.", "good"];
  return [`Only ${confirmed} of ${workers} workers have confirmed it so far.`, "caution"];
}
