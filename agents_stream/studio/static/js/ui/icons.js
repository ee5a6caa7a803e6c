import { svg } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

// Strokes on a 16 by 16 grid.
const PATHS = {
  agent: "M7 2.5l1.4 4.1L12.5 8l-4.1 1.4L7 13.5 5.6 9.4 1.5 8l4.1-1.4zM13 1.5v3M11.5 3h3",
  script: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  switch: "M8 2v4.5L3.5 11v3M8 6.5l4.5 4.5v3",
  merge: "M3.5 2v3L8 9.5V14M12.5 2v3L8 9.5",
  clock: `${ring(8, 8, 6)}M8 4.8V8l2.2 1.5`,
  loop: "M2.5 7.5V7a3 3 0 0 1 3-3H13l-2-2M13.5 8.5V9a3 3 0 0 1-3 3H3l2 2",
  globe: `${ring(8, 8, 6)}M2 8h12M8 2c-3.2 3.5-3.2 8.5 0 12 3.2-3.5 3.2-8.5 0-12`,
  plug: "M6 1.5v3M10 1.5v3M4 4.5h8V7a4 4 0 0 1-8 0zM8 11v3.5",
  terminal: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  person: `${ring(8, 5, 2.7)}M2.8 14a5.2 4.5 0 0 1 10.4 0`,
  file: "M3.5 2h5.5l3.5 3.5V14h-9zM6 8.5h4M6 11h4",
  graph: "M6 2h4v3.5H6zM1.5 10.5h4V14h-4zM10.5 10.5h4V14h-4zM8 5.5V8M3.5 10.5V8h9v2.5",
  shield: "M8 1.8l5 2v4c0 3-2 5.2-5 6.4-3-1.2-5-3.4-5-6.4v-4z",
  search: `${ring(7, 7, 4.5)}M10.5 10.5L14 14`,
  play: "M4.5 2.8v10.4L13 8z",
  step: "M3.5 3v10l7-5zM13 3v10",
  stop: "M4 4h8v8H4z",
  list: "M5.5 4H14M5.5 8H14M5.5 12H14M2.3 4h.1M2.3 8h.1M2.3 12h.1",
  debug: `${ring(8, 8, 6)}M6.5 5.8v4.4M9.5 5.8v4.4`,
  flask: "M5.5 2h5M6.5 2v4.5L2.8 13a.7.7 0 0 0 .6 1h9.2a.7.7 0 0 0 .6-1L9.5 6.5V2M4.7 10h6.6",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  chart: "M3 13.5V9M8 13.5v-11M13 13.5V6",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3 8.5l3.2 3.2L13 4.5",
  warning: "M8 2.2l6.3 11.3H1.7zM8 6.5v3M8 11.5v.1",
  trash: "M2.5 4h11M6 4V2.2h4V4M4 4l.6 10h6.8L12 4",
  undo: "M5.5 3L2.5 6l3 3M2.5 6h7.3a3.6 3.6 0 0 1 0 7.2H7",
  redo: "M10.5 3l3 3-3 3M13.5 6H6.2a3.6 3.6 0 0 0 0 7.2H9",
  copy: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
  pause: "M5.5 3v10M10.5 3v10",
  upload: "M8 10.5v-8M4.8 5.5L8 2.5l3.2 3M2.5 10.5v3h11v-3",
  download: "M8 2.5v8M4.8 7.5l3.2 3 3.2-3M2.5 10.5v3h11v-3",
  chat: "M2 3h12v8H7.5l-3 3v-3H2z",
  versions: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  back: "M13 8H3M7 4L3 8l4 4",
  up: "M8 13V3M4 7l4-4 4 4",
  sliders: `M2 5h6M12 5h2M2 11h2M8 11h6${ring(10, 5, 2)}${ring(6, 11, 2)}`,
  braces:
    "M6 2.5C2.5 2.5 6 8 2.5 8 6 8 2.5 13.5 6 13.5M10 2.5c3.5 0 0 5.5 3.5 5.5-3.5 0 0 5.5-3.5 5.5",
  theme: `${ring(8, 8, 6)}M8 2v12M8 5.5l2.8-2.6M8 9l5-4.3M8 12.5l6-5`,
};

export function icon(name) {
  return svg(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": true },
    svg("path", { d: PATHS[name] }),
  );
}
