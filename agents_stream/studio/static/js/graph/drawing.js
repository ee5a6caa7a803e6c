// Makes the elements of a scene that has been laid out.

import { mark } from "../flow/kinds.js";
import { START, nameOfPort } from "../flow/structure.js";
import { h, svg } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { iconButton } from "../ui/widgets.js";
import { arrowAt, curveOf } from "./curves.js";

const boundsOf = ({ left = 0, top = 0, width, height }) => ({
  left: `${left}px`,
  top: `${top}px`,
  width: `${width}px`,
  height: `${height}px`,
});

/** Returns the `element`, each node's element by name, and each link's elements. */
export function drawScene(scene, onSelect, editing) {
  const [nodes, links] = [new Map(), new Map()];

  function drawGroup(group) {
    const draw = { node: drawNode, branch: drawBranch, ending: drawEnding };
    const boxes = new Map(group.boxes.map((box) => [box.id, draw[box.kind](box)]));
    const lines = group.links.map((link) => {
      const { line, tools } = drawLink(link);
      const label = boxes.get(link.port.key ? link.target : link.source);
      links.set(link, label.matches(".node") ? [line] : [line, label]);
      return [line, tools];
    });
    return h(
      ".group",
      { style: boundsOf(group) },
      svg(
        "svg.edges",
        lines.map(([line]) => line),
      ),
      [...boxes.values()],
      lines.map(([, tools]) => tools),
    );
  }

  function drawNode(box) {
    const { name, inner } = box;
    const face = h(
      "button.node-face",
      { type: "button", "aria-label": name, title: box.description, onclick: () => onSelect(name) },
      mark(box.type),
      h("span.node-text", h("strong", { title: name }, name), h("small", box.caption)),
    );
    const element = h(
      inner ? ".node.loop" : ".node",
      { "data-node": name, style: boundsOf(box) },
      face,
      h(".node-notes"),
      box.attachments.length > 0 && drawAttachments(box),
      inner && drawGroup(inner),
      editing && drawControls(box),
    );
    nodes.set(name, element);
    return element;
  }

  function drawAttachments({ name: owner, attachments, more }) {
    const row = (key, properties, ...children) =>
      h(
        "button.attachment",
        { type: "button", onclick: () => onSelect(owner, key), ...properties },
        children,
      );
    const one = ({ key, icon: look, family, name, detail }) =>
      row(
        key,
        { "data-family": family, title: name },
        icon(look),
        h("span", name),
        h("small", detail),
      );
    const names = more.map(({ name }) => name).join(", ");
    return h(
      ".attachments",
      attachments.map(one),
      more.length > 0 && row(more[0].key, { title: names }, h("small", `${more.length} more`)),
    );
  }

  /** A switch has no `next`, so the port at its foot adds a case. */
  function drawControls({ name, type, ports }) {
    const cases = ports.filter(({ key }) => key?.[0] === "cases").length;
    const foot =
      type === "switch"
        ? { from: name, key: ["cases", cases, "next"], label: "new case", targets: [] }
        : ports[0];
    const spare = (port) =>
      h("span", { "data-tone": port.isError ? "bad" : "caution" }, drawPort(port), port.label);
    return [
      drawPort(foot),
      h(".spare-ports", ports.filter((port) => port.isUnused && port.label).map(spare)),
      name !== START &&
        h(
          ".node-tools",
          iconButton("copy", `Duplicate ${name}`, () => editing.onDuplicate(name)),
          iconButton("trash", `Delete ${name}`, () => editing.onDelete(name)),
        ),
    ];
  }

  function drawPort(port) {
    return h(".port", {
      title: `Drag from ${nameOfPort(port)}`,
      onpointerdown: (event) => editing.onDrag(event, port),
    });
  }

  function drawBranch(box) {
    const { from, key, label, condition, isError } = box.port;
    const isCase = condition !== undefined;
    const open = () => onSelect(from, isCase ? key.with(-1, "when") : (key ?? ["items"]));
    return h(
      isError ? ".edge-label.error" : ".edge-label",
      { style: { ...boundsOf(box), "--lines": box.lines } },
      h(
        "button",
        { type: "button", title: isCase ? `${label}: ${condition}` : null, onclick: open },
        h("span", isCase && h("b", key[1] + 1), box.text),
      ),
      editing && drawPort(box.port),
    );
  }

  function drawEnding(box) {
    return h(
      ".ending",
      { style: boundsOf(box), title: box.about, "data-tone": box.tone ?? "plain" },
      h("span", box.text),
    );
  }

  function drawLink(link) {
    const { d, middle } = curveOf(link.points, !link.isStem);
    const line = svg(
      link.port.isError ? "g.edge.error" : "g.edge",
      svg("path.edge-reach", { d }),
      svg("path.edge-line", { d }),
      !link.isStem && svg("path.edge-head", { d: arrowAt(link.points.at(-1)) }),
    );
    const tools = editing && !link.isStem && drawLinkTools(link, middle);
    for (const name of tools ? ["pointerenter", "pointerleave"] : [])
      line.addEventListener(name, () => tools.classList.toggle("near", name === "pointerenter"));
    return { line, tools };
  }

  function drawLinkTools({ port, to, isEnding }, { x, y }) {
    const from = nameOfPort(port);
    const label = to ? `Insert a node between ${from} and ${to}` : `Insert a node after ${from}`;
    const remove = () => editing.onDisconnect(port, to);
    return h(
      isEnding ? ".edge-tools.open" : ".edge-tools",
      { style: { left: `${x}px`, top: `${y}px` } },
      iconButton("plus", label, () => editing.onInsert({ port, before: to ? [to] : [] })),
      to && port.key && iconButton("close", `Disconnect ${from} from ${to}`, remove),
    );
  }

  return { element: drawGroup(scene), nodes, links };
}
