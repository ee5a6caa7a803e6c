// Draws a flow. The canvas edits it, and a run or the debugger marks its path on it.

import { caption, mark } from "../flow/kinds.js";
import { asList } from "../flow/structure.js";
import { fill, h, svg } from "../ui/dom.js";
import { plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { iconButton, toneOf } from "../ui/widgets.js";
import { NODE, layOut } from "./layout.js";
import { createViewport, drag } from "./viewport.js";

const ARROW = 6;

const px = (box) =>
  Object.fromEntries(Object.entries(box).map(([name, value]) => [name, `${value}px`]));

/** With `onConnect` and `onDisconnect`, edges can be drawn and removed. */
export function createGraph({ onSelect = () => {}, onConnect, onDisconnect }) {
  const stage = h(".stage");
  const viewport = createViewport(stage, () => onSelect(null));
  let [nodes, edges] = [new Map(), new Map()];

  function drawGroup({ width, height, boxes, routes }, place = {}) {
    const drawn = routes.map(drawEdge);
    const lines = svg(
      "svg.edges",
      { width, height },
      drawn.map(([line]) => line),
    );
    return h(
      ".group",
      { style: px({ width, height, ...place }) },
      lines,
      boxes.map(drawNode),
      drawn.map(([, label]) => label),
    );
  }

  function drawNode({ node, x, y, width, height, inner, innerTop }) {
    const guardrails = asList(node.spec.guardrails).length;
    const face = h(
      "button.node-face",
      {
        type: "button",
        "aria-label": node.name,
        title: node.spec.description,
        onclick: () => onSelect(node.name),
      },
      mark(node.type),
      h("span.node-text", h("strong", node.name), h("small", caption(node))),
      guardrails > 0 && h("span.muted", { title: plural(guardrails, "guardrail") }, icon("shield")),
    );
    const element = h(
      inner ? ".node.loop" : ".node",
      { "data-node": node.name, style: px({ left: x - width / 2, top: y, width, height }) },
      face,
      h(".node-notes"),
      inner && drawGroup(inner, { left: (width - inner.width) / 2, top: innerTop }),
      onConnect &&
        h(".port", {
          title: "Drag to the next node",
          onpointerdown: (event) => drawWire(event, node.name),
        }),
    );
    nodes.set(node.name, element);
    return element;
  }

  function drawEdge({ edge, points }) {
    const end = points.at(-1);
    const d = end.y < points[0].y ? curveBack(points[0], end) : curveThrough(points);
    const line = svg(
      edge.isError ? "g.edge.error" : "g.edge",
      svg("path.edge-reach", { d }),
      svg("path.edge-line", { d }),
      svg("path.edge-head", { d: `M${end.x} ${end.y}l-4 ${-ARROW}h8z` }),
    );
    const [from, to] = points.slice(1, 3);
    const [across, down] = edge.label ? [0.8, 0.6] : [0.5, 0.5];
    const label = h(
      ".edge-label",
      {
        style: px({
          left: from.x + (to.x - from.x) * across,
          top: from.y + (to.y - from.y) * down,
        }),
      },
      edge.label &&
        h("span", { title: edge.label }, edge.label.replace(/\$vars\.\w+\??\.output\./g, "")),
      onDisconnect &&
        edge.key &&
        iconButton("close", `Disconnect ${edge.from} from ${edge.to}`, () => onDisconnect(edge), {
          tabindex: -1,
        }),
    );
    for (const name of ["pointerenter", "pointerleave"]) {
      line.addEventListener(name, () => label.classList.toggle("near", name === "pointerenter"));
    }
    edges.set(edge, [line, label]);
    return [line, label];
  }

  function drawWire(down, from) {
    down.preventDefault();
    const [origin, wire] = [viewport.toStage(down.clientX, down.clientY), svg("path.wire")];
    const layer = stage.appendChild(svg("svg.edges", wire));
    drag(
      (event) => {
        const point = viewport.toStage(event.clientX, event.clientY);
        wire.setAttribute("d", curveThrough([origin, origin, point, point]));
      },
      (up) => {
        layer.remove();
        const to = document.elementFromPoint(up.clientX, up.clientY)?.closest(".node")
          ?.dataset.node;
        if (to && to !== from) onConnect(from, to);
      },
    );
  }

  return {
    element: viewport.element,

    draw(graph) {
      const layout = layOut(graph);
      [nodes, edges] = [new Map(), new Map()];
      fill(stage, drawGroup(layout));
      viewport.resize(layout);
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

    /** Puts what `notesOf` gives for each node's name at that node's corner. */
    annotate(notesOf) {
      for (const [name, element] of nodes)
        fill(element.querySelector(".node-notes"), notesOf(name));
    },

    /** Colours the nodes and edges that these steps went through, and fades the others. */
    showPath(steps, { isRunning = false } = {}) {
      const last = new Map(steps?.map((step) => [step.node, step]));
      // A step is traced when it ends, so the one under way is known only by the edge to it.
      const ahead = [...edges.keys()].filter(
        (edge) => isRunning && !last.has(edge.to) && wasTaken(edge, last.get(edge.from)),
      );
      for (const { to } of ahead) last.set(to, { status: "running" });
      stage.classList.toggle("has-path", Boolean(steps));
      for (const [name, element] of nodes)
        element.dataset.tone = last.has(name) ? toneOf(last.get(name).status) : "";
      for (const [edge, parts] of edges) {
        for (const part of parts)
          part.classList.toggle("taken", last.has(edge.to) && wasTaken(edge, last.get(edge.from)));
      }
    },
  };
}

function wasTaken(edge, step) {
  if (step?.status !== (edge.isError ? "failed" : "succeeded")) return false;
  const [key, index] = edge.key ?? [];
  if (step.spans[0]?.name.startsWith("wait ") && !edge.isError)
    return (key === "on_timeout") === (step.output === null);
  const chosen = step.output?.case;
  return !["cases", "default"].includes(key) || chosen === undefined || chosen === (index ?? null);
}

/** An edge's SVG path: straight and curved parts in turn, ending where the arrowhead begins. */
function curveThrough(points) {
  const shortened = points.map(({ x, y }, index) => ({
    x,
    y: index < points.length - 2 ? y : y - ARROW,
  }));
  const parts = shortened.slice(1).map(({ x, y }, index) => {
    const from = shortened[index];
    const bend = Math.max(12, Math.abs(y - from.y) * 0.6);
    return index % 2 ? `C${from.x} ${from.y + bend} ${x} ${y - bend} ${x} ${y}` : `L${x} ${y}`;
  });
  return `M${points[0].x} ${points[0].y}${parts.join("")}`;
}

/** An edge that closes a cycle goes around the side, where it can be seen and removed. */
function curveBack(from, to) {
  const [side, swing] = [Math.max(from.x, to.x) + NODE.width * 0.65, NODE.height * 0.6];
  const [down, up] = [from.y + swing, to.y - swing];
  return `M${from.x} ${from.y}C${from.x} ${down} ${side} ${down} ${side} ${from.y - swing}
    V${to.y + swing}C${side} ${up} ${to.x} ${up} ${to.x} ${to.y - ARROW}`;
}
