// Carries the cursor, the open cards and a click over to a form that is drawn anew.

const CONTROLS = "a, button, select, summary, [type=checkbox]";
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

/**
 * A browser drops a click whose control is replaced between press and release. This gives it to the
 * control that has taken its place, which has the same label or the one that `relabelled` gives.
 */
export function finishClick(relabelled) {
  const pressed = [...document.querySelectorAll(`:is(${CONTROLS}):active`)].at(-1);
  if (!pressed) return;
  const labelOf = (control) => control.ariaLabel ?? control.textContent;
  const labels = [labelOf(pressed), relabelled(labelOf(pressed))];

  function finish({ target, button }) {
    const twin = target.closest(CONTROLS);
    if (button || pressed.isConnected || !twin || !labels.includes(labelOf(twin))) return;
    if (twin.matches("select")) twin.showPicker?.();
    else twin.click();
  }
  addEventListener("mouseup", finish, { once: true });
}
