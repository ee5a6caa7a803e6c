// Stacked bars or lines over time. The drawing stretches, and its labels are HTML, so they don't.

import { fill, h, svg } from "../../ui/dom.js";
import { clock, duration } from "../../ui/format.js";
import { card } from "../../ui/widgets.js";

export const endOf = (point) => new Date(Date.parse(point.at) + point.seconds * 1000).toISOString();

/**
 * Each of `series` is `{label, tone, read, link}`, where `read` gives a point's value or null.
 * A `link` gives the address of a point's runs. The last point is still filling.
 */
export function chart(title, points, series, { format, link, nothing, lines = false, least = 0 }) {
  const valuesAt = (point) => series.map(({ read }) => read(point) ?? 0);
  const highest = Math.max(
    0,
    ...points.map((point) =>
      lines ? Math.max(...valuesAt(point)) : valuesAt(point).reduce((a, b) => a + b),
    ),
  );
  if (!highest) return card(title, h("p.chart.chart-empty", nothing));
  const { y, ticks } = lines
    ? logScale(points.flatMap(valuesAt))
    : linearScale(Math.max(highest, least));
  const [legend, when] = [h(".legend"), h("span.muted")];
  const timeOf = (point) =>
    `${clock(point.at)} to ${point === points.at(-1) ? "now" : clock(endOf(point))}`;

  function explain(point) {
    const entry = ({ label, tone, read }) =>
      h(
        "span",
        h("span.dot", { "data-tone": tone }),
        label,
        point && h("strong", format(read(point))),
      );
    fill(legend, series.map(entry));
    fill(when, point ? timeOf(point) : `each ${duration(points[0].seconds * 1000)}`);
  }

  const linkOf = (point, parts, href, ...shapes) => {
    const said = parts
      .filter(({ read }) => read(point))
      .map(({ label, read }) => `${label} ${format(read(point))}`);
    const name = `${timeOf(point)}: ${said.join(", ")}`;
    return said.length ? svg("a", { href, tabindex: -1, "aria-label": name }, shapes) : shapes;
  };
  const columns = points.map((point, x) =>
    svg(
      point === points.at(-1) ? "g.chart-point.filling" : "g.chart-point",
      { onpointerenter: () => explain(point), onfocusin: () => explain(point) },
      linkOf(
        point,
        series,
        link(point),
        svg("rect.chart-column", { x, y: 0, width: 1, height: 100 }),
      ),
      !lines &&
        barsOf(point, x, series, y).map((bar, index) =>
          series[index].link ? linkOf(point, [series[index]], series[index].link(point), bar) : bar,
        ),
    ),
  );
  const drawing = svg(
    "svg",
    {
      viewBox: `0 0 ${points.length} 100`,
      preserveAspectRatio: "none",
      role: "group",
      "aria-label": `${title}, up to ${format(highest)}`,
      onpointerleave: () => explain(),
      onkeydown: moveFocus,
    },
    [0, 50, 100].map((at) => svg("path.chart-grid", { d: `M0 ${at}H${points.length}` })),
    lines && series.map((each) => lineOf(points, each, y)),
    columns,
  );
  explain();
  [...drawing.querySelectorAll("a")].at(-1).setAttribute("tabindex", 0);
  const times = [points[0], points[points.length >> 1], points.at(-1)].map(({ at }) =>
    h("span", clock(at, { seconds: false })),
  );
  const heights = ticks.map((tick) => h("span", tick ? format(tick) : "0"));
  const body = h(".chart", h(".chart-y", heights), drawing, h(".chart-x", times), legend);
  return card(title, body, when);
}

/** Tab stops once in a chart, and the arrow keys go from link to link. */
function moveFocus({ key, target, currentTarget }) {
  const links = [...currentTarget.querySelectorAll("a")];
  links[links.indexOf(target) + { ArrowLeft: -1, ArrowRight: 1 }[key]]?.focus();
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
  const half = Math.max(2, Math.ceil(Math.max(...powers)) - low) / 2;
  return {
    y: (value) => Math.min(100, 100 - (50 * (Math.log10(value) - low)) / half),
    ticks: [2, 1, 0].map((steps) => 10 ** (low + steps * half)),
  };
}
