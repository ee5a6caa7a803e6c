// Pans and zooms a drawing. It keeps the drawing fitted until a person moves it.

import { h } from "../ui/dom.js";
import { iconButton } from "../ui/widgets.js";

const MARGIN = 28;
const SCALE = { least: 0.1, readable: 0.6, fitted: 1.1, most: 2 };

export function createViewport(stage, onBackground) {
  let [view, size, isFitted] = [{ x: 0, y: 0, scale: 1 }, { width: 1, height: 1, startX: 0 }, true];
  const controls = h(
    ".zoom",
    iconButton("plus", "Zoom in", () => zoom(1.25)),
    iconButton("minus", "Zoom out", () => zoom(0.8)),
    iconButton("fit", "Show all", () => fit(SCALE.least)),
  );
  const element = h(".viewport", { onpointerdown: pan }, stage, controls);

  function move(change, fitted = false) {
    [view, isFitted] = [{ ...view, ...change }, fitted];
    stage.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
  }

  /** A flow that is too large to read at once is shown from its start. */
  function fit(least = SCALE.readable) {
    const [width, height] = [element.clientWidth, element.clientHeight];
    const [across, down] = [(width - 2 * MARGIN) / size.width, (height - 2 * MARGIN) / size.height];
    const scale = Math.max(least, Math.min(SCALE.fitted, across, down));
    const x = (width - (size.width * scale > width ? 2 * size.startX : size.width) * scale) / 2;
    const y = Math.max(MARGIN, (height - size.height * scale) / 2);
    move({ scale, x: Math.round(x), y: Math.round(y) }, least === SCALE.readable);
  }

  function zoom(factor, x = element.clientWidth / 2, y = element.clientHeight / 2) {
    const scale = Math.min(SCALE.most, Math.max(SCALE.least, view.scale * factor));
    const ratio = scale / view.scale;
    move({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
  }

  function pan(down) {
    if (down.button || down.target.closest("button, .port")) return;
    const from = view;
    const moved = (event) => ({
      x: from.x + event.clientX - down.clientX,
      y: from.y + event.clientY - down.clientY,
    });
    drag(
      (event) => move(moved(event)),
      (up) =>
        Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < 4 && onBackground(),
    );
  }

  function onWheel(event) {
    event.preventDefault();
    const { left, top } = element.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey)
      zoom(Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
    else move({ x: view.x - event.deltaX, y: view.y - event.deltaY });
  }

  function reveal(target) {
    const [inner, outer] = [target.getBoundingClientRect(), element.getBoundingClientRect()];
    const beyond = (start, end) =>
      Math.max(0, outer[start] + 8 - inner[start]) + Math.min(0, outer[end] - 8 - inner[end]);
    const [x, y] = [beyond("left", "right"), beyond("top", "bottom")];
    if (outer.width && (x || y))
      move({ x: view.x + x + Math.sign(x) * MARGIN, y: view.y + y + Math.sign(y) * 3 * MARGIN });
  }

  function centre(target) {
    if (view.scale < SCALE.readable) zoom(SCALE.readable / view.scale);
    const [inner, outer] = [target.getBoundingClientRect(), element.getBoundingClientRect()];
    const gap = (start, end) => (outer[start] + outer[end] - inner[start] - inner[end]) / 2;
    move({ x: view.x + gap("left", "right"), y: view.y + gap("top", "bottom") });
  }

  element.addEventListener("wheel", onWheel, { passive: false });
  element.addEventListener(
    "focusin",
    ({ target }) => target.matches(".stage :focus-visible") && reveal(target),
  );
  new ResizeObserver(() => isFitted && fit()).observe(element);
  return {
    element,
    reveal,
    centre,
    /** Once a person has moved the drawing, its start stays where it is. */
    resize(drawn) {
      const shift = (size.startX - drawn.startX) * view.scale;
      size = drawn;
      if (isFitted) fit();
      else move({ x: view.x + shift });
    },
    toStage(x, y) {
      const { left, top } = stage.getBoundingClientRect();
      return { x: (x - left) / view.scale, y: (y - top) / view.scale };
    },
  };
}

export function drag(onMove, onEnd) {
  const ended = new AbortController();
  const { signal } = ended;
  addEventListener("pointermove", onMove, { signal });
  for (const name of ["pointerup", "pointercancel"]) {
    addEventListener(name, (event) => (ended.abort(), onEnd(event)), { signal });
  }
}
