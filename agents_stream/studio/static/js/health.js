// Whether runs can go on, as the header of every view shows it.

import { api, poll } from "./api.js";
import { draft } from "./flow/draft.js";
import { href } from "./routes.js";
import { h, redraw } from "./ui/dom.js";
import { plural } from "./ui/format.js";
import { linkButton, notice } from "./ui/widgets.js";

const at = (nodes) => nodes.map((name) => `\`${name}\``).join(", ");

const pausedAt = (nodes) =>
  nodes[0] === "start" ? "No new event is taken." : `${at(nodes) || "The flow"} makes no calls.`;

// The worst first: a word for the header, a tone, and the start of a sentence.
const TROUBLES = {
  broker: ["No broker", "bad", () => "The flow's state is unknown."],
  outage: ["Outage", "bad", (nodes) => `Runs are held up at ${at(nodes)}.`],
  unserved: ["No worker", "bad", (nodes) => `Work waits at ${at(nodes)}, which no worker serves.`],
  pause: ["Paused", "caution", pausedAt],
  degraded: ["Degraded", "caution", (nodes) => `A fallback answers at ${at(nodes)}.`],
};

/** Its event is `change`. */
class Health extends EventTarget {
  /** Null until it is known, and while the studio doesn't answer. */
  latest = null;
  /** The studio's own workers are on their way, so it is no news that none serves. */
  isStarting = false;
  refresh = () => {};

  get troubles() {
    const order = Object.keys(TROUBLES);
    return (this.latest?.troubles ?? [])
      .filter(({ kind }) => kind !== "unserved" || !this.isStarting)
      .toSorted((one, other) => order.indexOf(one.kind) - order.indexOf(other.kind));
  }

  /** Whether the flow is deployed, and its saved version gets no new runs. */
  get isUndeployed() {
    const deployed = this.latest?.deployed ?? [];
    return deployed.length > 0 && !deployed.includes(draft.saved.version);
  }

  /** A word and a tone. */
  get verdict() {
    const [worst] = this.troubles;
    if (!this.latest) return ["Unknown", "plain"];
    if (worst && TROUBLES[worst.kind][1] === "bad") return TROUBLES[worst.kind];
    if (this.latest.firing.length) return [plural(this.latest.firing.length, "alert"), "bad"];
    if (worst) return TROUBLES[worst.kind];
    if (this.latest.workers) return ["Serving", "good"];
    return this.isStarting ? ["Starting", "caution"] : ["No worker", "plain"];
  }
}

export const health = new Health();

export function watchHealth(chip, banners) {
  function show(latest) {
    health.latest = latest;
    const [word, tone] = health.verdict;
    const view = word.includes("alert") ? ["overview", "alerts"] : ["operate"];
    redraw(chip, [word, tone], () =>
      h(
        "a.button",
        { href: href(view), "data-kind": "quiet", "aria-label": `Flow: ${word}` },
        h("span.dot", { "data-tone": tone }),
        word,
      ),
    );
    redraw(banners, [health.troubles, health.isUndeployed], ([troubles, isUndeployed]) => [
      troubles.map(banner),
      isUndeployed && undeployed(),
    ]);
    health.dispatchEvent(new Event("change"));
  }

  const read = async () => show(await api.get("health"));
  health.refresh = poll(new AbortController().signal, 2, read, (error) => error && show(null));
  draft.addEventListener("saved", health.refresh);
  show(null);
}

function banner({ kind, nodes, reason }) {
  const [, tone, lead] = TROUBLES[kind];
  const action = kind === "pause" && linkButton("Show the controls", href(["operate"]));
  return notice(tone, `${lead(nodes)} ${reason}`, action);
}

function undeployed() {
  return notice(
    "plain",
    `${draft.saved.file} is not deployed as it is saved, so new runs don't use it.`,
    linkButton("Show the versions", href(["operate", "versions"])),
  );
}
