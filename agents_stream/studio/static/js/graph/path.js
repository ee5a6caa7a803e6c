// Works out from a run's steps which nodes and links it went through.

/** Returns each visited node's last `statuses`, and the links that were `taken`. */
export function pathOf(steps, links, isRunning) {
  const stepsOf = Map.groupBy(steps, (step) => step.node);
  const statuses = new Map(steps.map((step) => [step.node, step.status]));
  // A node in a loop has a step for each item, and each may leave it another way.
  const left = links.filter(({ port }) =>
    stepsOf.get(port.from)?.some((step) => leavesBy(port, step)),
  );
  // A step is traced when it ends, so the one under way is known only by the edge to it.
  for (const { to } of isRunning ? left : [])
    if (to && !statuses.has(to)) statuses.set(to, "running");
  const isCertain = (port) =>
    stepsOf
      .get(port.from)
      .some((step) => left.every((link) => isOnly(port, link.port, step)) && leavesBy(port, step));
  const isFollowed = ({ port }) =>
    port.targets.length ? port.targets.some((to) => statuses.has(to)) : isCertain(port);
  const taken = left.filter((link) => (link.to ? statuses.has(link.to) : isFollowed(link)));
  const entered = links.filter(({ port, to }) => !port.key && statuses.has(to));
  return { statuses, taken: new Set([...taken, ...entered]) };
}

const isOnly = (port, other, step) =>
  other === port || other.from !== port.from || !leavesBy(other, step);

/** Where the trace doesn't tell, as when it keeps no content, every port may have been taken. */
function leavesBy({ key: [key, index] = [], isError, targets }, step) {
  if (step.error?.code === "wait_timeout") return key === "on_timeout" && !targets.length;
  if (step.status !== (isError ? "failed" : "succeeded")) return false;
  if (step.spans[0]?.name.startsWith("wait ") && !isError)
    return (key === "on_timeout") === (step.output === null);
  const chosen = step.output?.case;
  return !["cases", "default"].includes(key) || chosen === undefined || chosen === (index ?? null);
}
