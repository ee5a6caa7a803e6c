// Lays a graph out in layers from top to bottom, after Sugiyama, Tagawa and Toda.

export const NODE = { width: 204, height: 52 };
const GAP = { across: 28, down: 36, labelled: 64 };
const LOOP_PADDING = 16;
const LANE = { plain: 4, labelled: 110 };
const SWEEPS = 8;

/** Gives each node a box, and each edge the points that it passes. */
export function layOut({ nodes, edges }) {
  const boxes = new Map(nodes.map((node) => [node.name, boxOf(node)]));
  rank(boxes, edges);
  const layers = [];
  for (const box of boxes.values()) (layers[box.rank] ??= []).push(box);
  const chains = edges.map((edge) => chainOf(edge, boxes, layers));
  untangle(layers);
  const width = placeAcross(layers);
  const height = placeDown(
    layers,
    new Set(edges.filter((e) => e.label).map((e) => boxes.get(e.from).rank)),
  );
  const routes = chains.map((chain, index) => ({ edge: edges[index], points: pointsOf(chain) }));
  return { width, height, boxes: [...boxes.values()], routes };
}

function boxOf(node) {
  const box = { node, ...NODE, rank: 0, above: [], below: [] };
  if (!node.inner) return box;
  const inner = layOut(node.inner);
  const width = Math.max(NODE.width, inner.width) + 2 * LOOP_PADDING;
  return {
    ...box,
    inner,
    width,
    height: NODE.height + inner.height + 2 * LOOP_PADDING,
    innerTop: NODE.height + LOOP_PADDING,
  };
}

/** Assigns layers by the longest path. It ignores an edge that closes a cycle in a draft. */
function rank(boxes, edges) {
  const [seen, order] = [new Set(), []];
  const visit = (name) => {
    if (seen.has(name)) return;
    seen.add(name);
    for (const edge of edges) if (edge.from === name) visit(edge.to);
    order.unshift(name);
  };
  for (const name of boxes.keys()) visit(name);
  for (const [index, name] of order.entries()) {
    for (const { to } of edges.filter(
      (edge) => edge.from === name && order.indexOf(edge.to) > index,
    )) {
      boxes.get(to).rank = Math.max(boxes.get(to).rank, boxes.get(name).rank + 1);
    }
  }
}

/** An edge gets a lane of its own in each layer that it passes, so it runs under no node. */
function chainOf(edge, boxes, layers) {
  const [first, last] = [boxes.get(edge.from), boxes.get(edge.to)];
  if (last.rank <= first.rank) return [first, last];
  const chain = [first];
  for (let rank = first.rank + 1; rank < last.rank; rank++) {
    const width = edge.label && chain.length === 1 ? LANE.labelled : LANE.plain;
    chain.push({ width, above: [], below: [] });
    layers[rank].push(chain.at(-1));
  }
  chain.push(last);
  chain.slice(1).forEach((box, index) => {
    box.above.push(chain[index]);
    chain[index].below.push(box);
  });
  return chain;
}

const mean = (numbers) => numbers.reduce((sum, each) => sum + each, 0) / numbers.length;

function sweep(layers, times, visit) {
  for (let turn = 0; turn <= times; turn++) {
    const [side, order] = turn % 2 ? ["below", layers.toReversed()] : ["above", layers];
    for (const layer of order) visit(layer, side);
  }
}

/** Reduces crossings, by sorting each layer by its neighbours' positions. */
function untangle(layers) {
  const number = (layer) => layer.forEach((box, index) => (box.order = index));
  layers.forEach(number);
  sweep(layers, SWEEPS, (layer, side) => {
    for (const box of layer)
      box.pull = box[side].length ? mean(box[side].map((other) => other.order)) : box.order;
    number(layer.sort((one, other) => one.pull - other.pull));
  });
}

function placeAcross(layers) {
  for (const layer of layers) pack(layer, () => 0);
  const towards = (others, box) => (others.length ? mean(others.map((other) => other.x)) : box.x);
  sweep(layers, SWEEPS, (layer, side) => pack(layer, (box) => towards(box[side], box)));
  const all = layers.flat();
  const left = Math.min(...all.map((box) => box.x - box.width / 2));
  for (const box of all) box.x = Math.round(box.x - left);
  return Math.max(0, ...all.map((box) => box.x + box.width / 2));
}

/** Places each item as near its wanted position as the order allows. Colliding ones move together. */
function pack(layer, wanted) {
  const clumps = [];
  let edge = 0;
  for (const box of layer) {
    box.offset = edge + box.width / 2;
    edge += box.width + GAP.across;
    clumps.push({ boxes: [box], shifts: [wanted(box) - box.offset] });
    while (clumps.length > 1 && mean(clumps.at(-2).shifts) > mean(clumps.at(-1).shifts)) {
      const { boxes, shifts } = clumps.pop();
      clumps.at(-1).boxes.push(...boxes);
      clumps.at(-1).shifts.push(...shifts);
    }
  }
  for (const { boxes, shifts } of clumps)
    for (const box of boxes) box.x = box.offset + mean(shifts);
}

function placeDown(layers, labelled) {
  let [top, bottom] = [0, 0];
  layers.forEach((layer, rank) => {
    bottom = top + Math.max(...layer.map((box) => box.height ?? 0));
    for (const box of layer) Object.assign(box, { y: top, bottom });
    top = bottom + (labelled.has(rank) ? GAP.labelled : GAP.down);
  });
  return bottom;
}

/** An edge's points, in pairs: it runs straight down through each layer, and bends between them. */
function pointsOf(chain) {
  return chain.flatMap((box, index) => [
    { x: box.x, y: index ? box.y : box.y + box.height },
    { x: box.x, y: index < chain.length - 1 ? box.bottom : box.y },
  ]);
}
