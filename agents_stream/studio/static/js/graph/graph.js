// Shows a flow. The canvas edits it, and a run or the debugger marks its path on it.

import { fill, h, svg } from "../ui/dom.js";
import { toneOf } from "../ui/widgets.js";
import { curveThrough } from "./curves.js";
import { drawScene } from "./drawing.js";
import { layOut } from "./layout.js";
import { pathOf } from "./path.js";
import { sceneOf } from "./scene.js";
import { createViewport, drag } from "./viewport.js";

const SHORTEST_DRAG = 24;

/**
 * `onSelect(name, key)` gets a key if a part of the node was clicked. To be edited, a graph needs
 * `onConnect(port, to)`, `onDisconnect(port, to)`, `onInsert({port, before})`, `onDuplicate(name)`
 * and `onDelete(name)`.
 */
export function createGraph({ onSelect = () => {}, ...editing }) {
  const stage = h(".stage");
  const viewport = createViewport(stage, () => onSelect(null));
  let [nodes, links, drawn] = [new Map(), new Map(), ""];

  /** A wire that is dropped on the background asks for a new node. */
  function drawWire(down, port) {
    if (down.button) return;
    down.preventDefault();
    const [origin, wire] = [viewport.toStage(down.clientX, down.clientY), svg("path.wire")];
    const layer = stage.appendChild(svg("svg.edges", wire));
    drag(
      (event) => {
        const point = viewport.toStage(event.clientX, event.clientY);
        wire.setAttribute("d", curveThrough([origin, origin, point]));
      },
      (up) => {
        layer.remove();
        const length = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY);
        const under = document.elementFromPoint(up.clientX, up.clientY);
        if (up.type !== "pointerup" || !viewport.element.contains(under)) return;
        // Inside a loop, the background is that loop's.
        const over = under.closest(".node");
        const to = over?.contains(down.target.closest(".group")) ? null : over?.dataset.node;
        if (to && to !== port.from) editing.onConnect(port, to);
        else if (!to && length > SHORTEST_DRAG)
          editing.onInsert({ port, before: port.key ? [] : port.targets });
      },
    );
  }

  return {
    element: viewport.element,

    /** Most edits, such as a prompt's, change nothing that is drawn, and cost no layout. */
    draw(graph, { isEditable = Boolean(editing.onConnect) } = {}) {
      const scene = sceneOf(graph);
      if (drawn === (drawn = JSON.stringify([scene, isEditable]))) return;
      const layout = layOut(scene);
      const drawing = drawScene(layout, onSelect, isEditable && { ...editing, onDrag: drawWire });
      ({ nodes, links } = drawing);
      fill(stage, drawing.element);
      const [start] = layout.boxes;
      viewport.resize({ ...layout, startX: start.left + start.width / 2 });
    },

    select(selected) {
      for (const [name, element] of nodes) element.firstChild.ariaPressed = name === selected;
      // After the view has been laid out, if it is new.
      if (nodes.has(selected))
        setTimeout(
          () => nodes.has(selected) && viewport.reveal(nodes.get(selected).firstChild),
          50,
        );
    },

    /** Fades all but these nodes, and pans to the current one. Without `names`, nothing is faded. */
    showMatches(names, current) {
      for (const [name, element] of nodes) {
        element.classList.toggle("faded", Boolean(names) && !names.includes(name));
        element.classList.toggle("found", name === current);
      }
      if (nodes.has(current)) viewport.centre(nodes.get(current).firstChild);
    },

    /** Puts what `notesOf` gives for each node's name at that node's corner. */
    annotate(notesOf) {
      for (const [name, element] of nodes)
        fill(element.querySelector(".node-notes"), notesOf(name));
    },

    /** Colours the nodes and edges that these steps went through, and fades the others. */
    showPath(steps, { isRunning = false } = {}) {
      const { statuses, taken } = pathOf(steps || [], [...links.keys()], isRunning);
      stage.classList.toggle("has-path", Boolean(steps));
      for (const [name, element] of nodes)
        element.dataset.tone = statuses.has(name) ? toneOf(statuses.get(name)) : "";
      for (const [link, parts] of links)
        for (const part of parts) part.classList.toggle("taken", taken.has(link));
    },
  };
}
