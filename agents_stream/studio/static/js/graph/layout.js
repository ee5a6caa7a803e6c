// Has dagre place a scene from top to bottom. A loop's body is placed first, to give it its size.

import { Graph, layout } from "../../vendor/dagre/dagre.esm.js";
import { NODE } from "./scene.js";

const SPACING = { nodesep: 24, edgesep: 16, ranksep: 16, rankalign: "top" };
const GAP = { edge: 26, perSibling: 7, most: 90 };
const LOOP_PADDING = 16;
const MOST_CACHED = 50;

const cache = new Map();

/** Gives each box its `left` and `top`, and each link the `points` that it passes. */
export function layOut(scene) {
  const sized = scene.boxes.map(withBody);
  const graph = placeOnce(sized, scene.links);
  const boxes = sized.map((box) => {
    const { x, y } = graph.node(box.id);
    return { ...box, left: x - box.width / 2, top: Math.round(y - box.height / 2) };
  });
  const byId = new Map(boxes.map((box) => [box.id, box]));
  const bottoms = new Map();
  for (const { top, height } of boxes)
    bottoms.set(top, Math.max(bottoms.get(top) ?? 0, top + height));
  const links = scene.links.map((link) => {
    const { points } = graph.edge(link.source, link.target);
    return {
      ...link,
      points: route(byId.get(link.source), byId.get(link.target), points, bottoms),
    };
  });
  return { width: graph.graph().width, height: graph.graph().height, boxes, links };
}

function withBody(box) {
  if (!box.inner) return box;
  const inner = layOut(box.inner);
  const width = Math.max(NODE.width, inner.width + 2 * LOOP_PADDING);
  const [left, top] = [(width - inner.width) / 2, NODE.height + LOOP_PADDING];
  const height = top + inner.height + LOOP_PADDING;
  return { ...box, width, height, inner: { ...inner, left, top } };
}

/** Typing changes a label far more often than its size. */
function placeOnce(boxes, links) {
  const key = JSON.stringify([boxes, links], ["id", "width", "height", "source", "target"]);
  if (cache.size > MOST_CACHED) cache.clear();
  if (!cache.has(key)) cache.set(key, place(boxes, links));
  return cache.get(key);
}

function place(boxes, links) {
  const graph = new Graph().setGraph({ ...SPACING });
  for (const { id, width, height } of boxes) graph.setNode(id, { width, height });
  const stems = Map.groupBy(
    links.filter((link) => link.isStem),
    (link) => link.source,
  );
  for (const { source, target, isStem, isEnding } of links) {
    // An empty label makes room: for an edge's buttons, and for many edges to fan out.
    const siblings = links.filter((each) => each.source === source || each.target === target);
    const fan = Math.min(GAP.most, (siblings.length - 1) * GAP.perSibling);
    graph.setEdge(source, target, {
      width: 1,
      height: isStem ? fan : Math.max(GAP.edge, fan),
      labelpos: "c",
      // Branches stay right under their node, and what follows that node stays under them.
      weight: isStem ? links.length : 1,
      minlen: !isStem && !isEnding && stems.has(source) ? 2 : 1,
    });
  }
  const constraints = [...stems.values()].flatMap((own) =>
    own.slice(1).map(({ target }, index) => ({ left: own[index].target, right: target })),
  );
  return layout(graph, { constraints });
}

/** Points in pairs: a link runs straight down through each row of boxes, and bends between rows. */
function route(source, target, points, bottoms) {
  const [from, to] = [source, target].map((box) => box.left + box.width / 2);
  const lanes = [...bottoms]
    .filter(([top]) => top > source.top && top < target.top)
    .sort(([one], [other]) => one - other)
    .flatMap(([top, bottom]) => {
      const { x } = points.find(({ y }) => y >= top - 1);
      return [
        { x, y: top },
        { x, y: bottom },
      ];
    });
  return [
    { x: from, y: source.top + source.height },
    { x: from, y: bottoms.get(source.top) },
    ...lanes,
    { x: to, y: target.top },
    { x: to, y: target.top },
  ];
}
