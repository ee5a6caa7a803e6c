import { startsWith } from "../flow/structure.js";
import { h } from "../ui/dom.js";
import { prose } from "../ui/widgets.js";

/** Puts each problem under the deepest field on its path, or else at the top of `root`. */
export function showProblems(root, problems) {
  for (const old of root.querySelectorAll(".finding")) old.remove();
  const fields = [...root.querySelectorAll("[data-path]")].map((element) => [
    element,
    JSON.parse(element.dataset.path),
  ]);
  for (const { path, message, warning } of problems) {
    const [field] = fields.findLast(([, own]) => startsWith(path, own)) ?? [];
    const finding = h(
      "p.finding",
      { "data-tone": warning ? "caution" : "bad" },
      prose(message.charAt(0).toUpperCase() + message.slice(1)),
    );
    if (field) field.append(finding);
    else root.prepend(finding);
    for (const item of root.querySelectorAll("details")) item.open ||= item.contains(finding);
  }
}
