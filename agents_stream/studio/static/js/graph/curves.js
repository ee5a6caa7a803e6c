// The SVG paths of edges.

import { NODE } from "./scene.js";

const ARROW = 6;

export const arrowAt = ({ x, y }) => `M${x} ${y}l-4 ${-ARROW}h8z`;

/** Returns an edge's path `d`, and the `middle` at which its buttons go. */
export function curveOf(points, hasArrow) {
  const [first, from, to] = points;
  const last = points.at(-1);
  if (last.y < first.y) return curveBack(first, last);
  const end = { x: last.x, y: last.y - (hasArrow ? ARROW : 0) };
  const middle = { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 };
  return { d: curveThrough([...points.slice(0, -2), end]), middle };
}

/** Straight and curved parts in turn. */
export function curveThrough(points) {
  const parts = points.slice(1).map(({ x, y }, index) => {
    const from = points[index];
    const bend = Math.max(12, Math.abs(y - from.y) * 0.6);
    return index % 2 ? `C${from.x} ${from.y + bend} ${x} ${y - bend} ${x} ${y}` : `L${x} ${y}`;
  });
  return `M${points[0].x} ${points[0].y}${parts.join("")}`;
}

/** An edge that closes a cycle goes around the side, where it can be seen and removed. */
function curveBack(from, to) {
  const [side, swing] = [Math.max(from.x, to.x) + NODE.width * 0.65, NODE.height * 0.5];
  const [down, up] = [from.y + swing, to.y - swing];
  const d = `M${from.x} ${from.y}C${from.x} ${down} ${side} ${down} ${side} ${from.y - swing}
    V${to.y + swing}C${side} ${up} ${to.x} ${up} ${to.x} ${to.y - ARROW}`;
  return { d, middle: { x: side, y: (from.y + to.y) / 2 } };
}
