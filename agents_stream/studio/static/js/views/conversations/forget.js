import { api } from "../../api.js";
import { h } from "../../ui/dom.js";
import { clock, plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { notice } from "../../ui/widgets.js";
import { signatureForm } from "../operate/signature.js";

/** Shows what a dry run finds under a key, and asks. */
export async function askToForget(key, tenant, onDone) {
  const subject = { key, tenant, no_tenant: !tenant };
  const found = await api.post("forget", { ...subject, dry_run: true });
  const signature = signatureForm();

  async function submit() {
    const { pending } = await api.post("forget", { ...subject, ...signature.read(), yes: true });
    if (pending) toast(`${key} is not erased yet. A worker will do the rest, unasked.`, "caution");
    else toast(`Erased ${key}.`);
    onDone();
  }

  const counted = {
    "learnt example": found.examples,
    escalation: found.escalations,
    "dead letter": found.dead_letters,
  };
  const erased = [
    found.conversations.length > 0 && "The key's state and history",
    `The monitor's rows of ${plural(found.runs.length, "run")}`,
    Object.entries(counted).map(([noun, number]) => number > 0 && plural(number, noun)),
  ];
  const ending = ({ until, why_unknown: why }) =>
    until
      ? `Until ${clock(until, { seconds: false })}`
      : `With no known end (${why.replace(/\.$/, "")})`;
  const remains = [...Map.groupBy(found.remains, ending)].map(
    ([when, topics]) => `${when}: ${[...new Set(topics.map((each) => each.holds))].join("; ")}.`,
  );
  const list = (items) =>
    h(
      "ul.bullets",
      items
        .flat()
        .filter(Boolean)
        .map((item) => h("li", item)),
    );
  const body = [
    h("div", h("strong", "This erases for good"), list(erased)),
    found.cancelled > 0 &&
      notice("caution", `It first cancels what is unfinished: ${plural(found.cancelled, "run")}.`),
    h("div", h("strong", "Kafka may still hold"), list(remains)),
    h(
      "p.muted",
      "Results files, evaluations, exported spans and what tools were sent are not erased.",
    ),
    signature.element,
  ];
  dialog(`Forget ${key}?`, body, { confirm: "Forget for good", dismiss: "Keep it", submit });
}
