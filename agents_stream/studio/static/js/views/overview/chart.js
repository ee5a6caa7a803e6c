// Stacked bars or lines over time. The drawing stretches, and its labels are HTML, so they don't.

import { fill, h, svg } from "../../ui/dom.js";
import { clock } from "../../ui/format.js";
import { card } from "../../ui/widgets.js";

/** Each of `series` is `{label, tone, read}`, where `read` gives a point's value or null. */
export function chart(title, points, series, { format, lines = false, nothing }) {
  const valuesAt = (point) => series.map(({ read }) => read(point) ?? 0);
  const highest = Math.max(
    0,
    ...points.map((point) =>
      lines ? Math.max(...valuesAt(point)) : valuesAt(point).reduce((a, b) => a + b),
    ),
  );
  if (!highest) return card(title, h("p.chart.chart-empty", nothing));
  const { y, ticks } = lines ? logScale(points.flatMap(valuesAt)) : linearScale(highest);
  const legend = h(".legend");
  const explain = (point) =>
    fill(
      legend,
      series.map(({ label, tone, read }) =>
        h(
          "span",
          h("span.dot", { "data-tone": tone }),
          label,
          point && h("strong", format(read(point))),
        ),
      ),
      point && h("span.muted", clock(point.at)),
    );
  const columns = points.map((point, x) =>
    svg("rect.chart-column", {
      x,
      y: 0,
      width: 1,
      height: 100,
      onpointerenter: () => explain(point),
    }),
  );
  const drawing = svg(
    "svg",
    {
      viewBox: `0 0 ${points.length} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title}, up to ${format(highest)}`,
      onpointerleave: () => explain(),
    },
    [0, 50, 100].map((at) => svg("path.chart-grid", { d: `M0 ${at}H${points.length}` })),
    lines
      ? series.map((each) => lineOf(points, each, y))
      : points.map((point, x) => barsOf(point, x, series, y)),
    columns,
  );
  explain();
  const times = [points[0], points[points.length >> 1], points.at(-1)].map(({ at }) =>
    h("span", clock(at, { seconds: false })),
  );
  const heights = ticks.map((tick) => h("span", tick ? format(tick) : "0"));
  return card(title, h(".chart", h(".chart-y", heights), drawing, h(".chart-x", times), legend));
}

function barsOf(point, x, series, y) {
  let sum = 0;
  return series.map(({ read, tone }) => {
    const value = read(point) ?? 0;
    sum += value;
    return (
      value > 0 &&
      svg("rect.chart-bar", {
        "data-tone": tone,
        x: x + 0.15,
        width: 0.7,
        y: y(sum),
        height: 100 - y(value),
      })
    );
  });
}

/** Draws a line, which breaks where nothing was measured. A point that stands alone is a dot. */
function lineOf(points, { read, tone }, y) {
  const parts = points.map((point, index) => {
    if (read(point) === null) return "";
    const isJoined = index > 0 && read(points[index - 1]) !== null;
    return `${isJoined ? "L" : "M"}${index + 0.5} ${y(read(point))}h0`;
  });
  return svg(
    "g",
    { "data-tone": tone },
    svg("path.chart-line", { d: parts.join("") }),
    svg("path.chart-line.dots", { d: parts.join("").replaceAll("L", "M") }),
  );
}

function linearScale(highest) {
  const power = 10 ** Math.floor(Math.log10(highest));
  const top = [1, 2, 4, 6, 8, 10].find((step) => step * power >= highest * 0.999) * power;
  return { y: (value) => 100 - (100 * value) / top, ticks: [top, top / 2, 0] };
}

/** The scale for times, since one run that waited a day would flatten all the others. */
function logScale(values) {
  const powers = values.filter(Boolean).map(Math.log10);
  const low = Math.floor(Math.min(...powers));
  const half = Math.max(1, Math.ceil((Math.max(...powers) - low) / 2));
  return {
    y: (value) => Math.min(100, 100 - (50 * (Math.log10(value) - low)) / half),
    ticks: [2, 1, 0].map((steps) => 10 ** (low + steps * half)),
  };
}
