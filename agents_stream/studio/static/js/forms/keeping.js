// Carries the cursor and the open cards over to a form that is drawn anew.

const pathOf = (element) => element.closest("[data-path]")?.dataset.path ?? "";
const nameOf = (element) => `${pathOf(element)} ${element.tagName} ${element.ariaLabel}`;

/**
 * Notes how `root` is now. The function that it returns makes the new content the same, and may be
 * given one that turns an old path's JSON into the new.
 */
export function keepState(root, focused = document.activeElement) {
  const open = [...root.querySelectorAll("details[open]")].map(nameOf);
  const name = root.contains(focused) && focused.ariaLabel ? nameOf(focused) : "";
  const { selectionStart, selectionEnd } = focused ?? {};
  return (moved = (path) => path) => {
    const twinOf = (old) =>
      [...root.querySelectorAll("details, [aria-label]")].find(
        (each) => nameOf(each) === moved(old),
      );
    for (const card of open.map(twinOf)) card?.setAttribute("open", "");
    const twin = twinOf(name);
    twin?.focus({ preventScroll: true });
    twin?.setSelectionRange?.(selectionStart, selectionEnd);
  };
}
