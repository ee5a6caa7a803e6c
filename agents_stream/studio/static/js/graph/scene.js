// What there is to draw of a flow, as plain data: boxes with their sizes, and the links between.
//
// A box is a `node`, a `branch` (a port with a label, such as a case) or an `ending`. A link leaves
// a `port`, and has `to` if it is an edge and `isEnding` if no node follows.

import { attachmentsOf, caption } from "../flow/kinds.js";
import { START, entryOf, portsOf } from "../flow/structure.js";

export const NODE = { width: 216, height: 52 };
const ROW = { height: 22, padding: 8, most: 8 };
const LABEL = { character: 6.7, line: 15, padding: 22 };

export function sceneOf({ nodes }, loop) {
  const [boxes, links] = [[], []];
  const idOf = (...parts) => JSON.stringify(parts);

  function addPort(port, owner) {
    const id = idOf(port.from, port.key);
    const source = port.label ? id : owner;
    if (port.label) boxes.push({ id, kind: "branch", port, ...labelOf(port) });
    if (port.label && owner) links.push({ source: owner, target: id, port, isStem: true });
    for (const to of port.targets.length ? port.targets : [undefined]) {
      const isEnding = !nodes.some(({ name }) => name === to && name !== START);
      const target = isEnding ? idOf(port.from, port.key, to) : idOf(to);
      if (isEnding) boxes.push({ id: target, kind: "ending", port, ...endingOf(port, to, nodes) });
      links.push({ source, target, port, to, isEnding });
    }
  }

  if (loop) addPort(entryOf(loop, nodes));
  for (const node of nodes) {
    const ports = node.name === START ? [entryOf(START, nodes)] : portsOf(node);
    boxes.push({ id: idOf(node.name), ...boxOf(node, ports) });
    for (const port of ports) if (!port.isUnused) addPort(port, idOf(node.name));
  }
  return { boxes, links };
}

function boxOf(node, ports) {
  const all = attachmentsOf(node);
  const attachments = all.length > ROW.most ? all.slice(0, ROW.most - 1) : all;
  const more = all.slice(attachments.length);
  const rows = Math.min(all.length, ROW.most);
  return {
    kind: "node",
    name: node.name,
    type: node.type,
    caption: caption(node),
    description: node.spec.description,
    ports,
    attachments,
    more,
    inner: node.inner && sceneOf(node.inner, node.name),
    width: NODE.width,
    height: NODE.height + (rows && rows * ROW.height + ROW.padding),
  };
}

function labelOf({ label, condition }) {
  if (condition === undefined) return sized(label);
  const short = condition.replace(/\$vars\.\w+\??\.output\??\./g, "").replace(/\s+/g, " ");
  return sized(short.trim() || "no condition yet", 3);
}

function endingOf({ from, key }, to, nodes) {
  if (to !== undefined) {
    const about = "No node beside this one has that name.";
    return { ...sized(`no node '${to}'`), tone: "bad", about };
  }
  if (key?.[0] === "on_timeout" && nodes.find(({ name }) => name === from).type === "wait")
    return { ...sized("blocked"), tone: "caution", about: "It ends blocked, as wait_timeout." };
  return { ...sized("end"), about: "The run, or its branch or loop item, ends here as succeeded." };
}

/** A label takes up to three lines. It grows in steps, so that typing seldom moves the graph. */
function sized(text, extra = 0) {
  const wanted = Math.ceil((text.length + extra) / 3) * 3 * LABEL.character;
  const lines = Math.min(3, Math.ceil(wanted / (NODE.width - LABEL.padding)));
  const width = Math.min(NODE.width, Math.ceil(wanted) + LABEL.padding);
  // A wrapped text leaves the ends of its lines empty.
  const spare = lines === 2 && wanted > 1.7 * (NODE.width - LABEL.padding) ? 1 : 0;
  return { text, lines: lines + spare, width, height: (lines + spare) * LABEL.line + 8 };
}
