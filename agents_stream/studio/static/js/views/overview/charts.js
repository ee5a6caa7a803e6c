// The overview's charts. A bar is a sum and no rate, so it agrees with the runs that it opens.

import { href } from "../../routes.js";
import { compact, cost, count, duration, tokensOf } from "../../ui/format.js";
import { toneOf } from "../../ui/widgets.js";
import { chart, endOf } from "./chart.js";
import { OUTCOMES, flowRuns } from "./tiles.js";

const during = (point) => ({ since: point.at, until: endOf(point) });
const endedRuns = (filter) => (point) => flowRuns({ ...filter, ...during(point), by: "end" });

export function chartsOf(points) {
  const ended = { nothing: "No run ended in this period.", link: endedRuns() };
  const outcomes = OUTCOMES.map(({ name, filter, read }) => ({
    label: name,
    tone: toneOf(name),
    read,
    link: endedRuns(filter),
  }));
  const latencies = [
    { label: "median", tone: "busy", read: (point) => point.p50_ms },
    { label: "95th percentile", tone: "waiting", read: (point) => point.p95_ms },
  ];
  const isPriced = points.some((point) => point.usage.cost);
  const spending = {
    label: isPriced ? "cost" : "tokens",
    tone: "accent",
    read: ({ usage }) => (isPriced ? usage.cost : tokensOf(usage)),
  };
  return [
    chart("Runs that ended", points, outcomes, { ...ended, format: count, least: 2 }),
    chart("Time from event to result", points, latencies, {
      ...ended,
      format: duration,
      lines: true,
    }),
    chart(isPriced ? "Cost" : "Tokens", points, [spending], {
      format: isPriced ? cost : compact,
      nothing: "No model used tokens in this period.",
      link: (point) => href(["runs"], { ...during(point), by: "step", step: "model_call" }),
    }),
  ];
}
