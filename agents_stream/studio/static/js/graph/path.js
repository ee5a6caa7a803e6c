// Works out from a run's steps which nodes and links it went through.

/** Returns each visited node's last `statuses`, and the links that were `taken`. */
export function pathOf(steps, links, isRunning) {
  const statuses = new Map(steps.map((step) => [step.node, step.status]));
  const ports = Map.groupBy(new Set(links.map(({ port }) => port)), ({ from }) => from);
  // A node in a loop has a last step for each item, and each may leave it another way.
  const latest = new Map(steps.map((step) => [`${step.node} ${step.place}`, step]));
  const ways = [...latest.values()].map((step) =>
    (ports.get(step.node) ?? []).filter((port) => mayLeaveBy(port, step)),
  );
  const possible = new Set(ways.flat());
  const certain = new Set(ways.filter((each) => each.length === 1).flat());
  // A step is traced when it ends, so the one under way is known only by the edge to it.
  for (const to of isRunning ? [...possible].flatMap(({ targets }) => targets) : [])
    if (!statuses.has(to)) statuses.set(to, "running");

  function wasTaken({ port, to }) {
    const targets = to ? [to] : port.targets;
    if (!targets.length) return certain.has(port);
    return (!port.key || possible.has(port)) && targets.some((each) => statuses.has(each));
  }

  return { statuses, taken: new Set(links.filter(wasTaken)) };
}

/** Where the trace doesn't tell, as when it keeps no content, several ports are possible. */
function mayLeaveBy({ key: [key, index] = [], label, isError, targets }, step) {
  if (!key && label) return step.status === "waiting"; // into a loop
  if (step.status === "blocked" && step.error?.code === "wait_timeout")
    return key === "on_timeout" && !targets.length;
  if (step.status !== (isError ? "failed" : "succeeded")) return false;
  if (step.spans[0]?.name.startsWith("wait ") && !isError)
    return (key === "on_timeout") === (step.output === null);
  const chosen = step.output?.case;
  return !["cases", "default"].includes(key) || chosen === undefined || chosen === (index ?? null);
}
