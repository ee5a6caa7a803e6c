import { api, poll } from "../../api.js";
import { href } from "../../routes.js";
import { h, redraw } from "../../ui/dom.js";
import { NONE, clock, count, plural } from "../../ui/format.js";
import { dialog, toast } from "../../ui/overlays.js";
import { button, card, empty, showFailure, table } from "../../ui/widgets.js";

export const STALE_RETRY =
  "The conversation has had another run since, or has expired, so a retry could do a thing twice. " +
  "If that is safe, use `agents-stream dead retry --force`.";

export function deadLetters({ signal }) {
  const [element, trouble] = [h(".stack", h("p.muted", "Reading the dead letters…")), h("div")];
  const load = async () => redraw(element, await api.get("dead-letters"), draw);
  const refresh = poll(signal, 10, load, (error) => showFailure(trouble, error));

  async function retry(choice) {
    const { runs, stale, too_large: tooLarge } = await api.post("dead-letters/retries", choice);
    const retried = Object.keys(runs).length;
    if (retried || !stale.length) toast(`Asked the workers to retry ${plural(retried, "run")}.`);
    if (stale.length)
      toast(`Not retried: ${plural(stale.length, "run")}. ${STALE_RETRY}`, "caution");
    if (tooLarge.length)
      toast(
        `Too large to have been kept: ${plural(tooLarge.length, "run")}. Send those events again.`,
        "caution",
      );
    refresh();
  }

  function askToRetry({ code, node, count }) {
    const text = `Each starts again at '${node}', as a new run under the workers' current flow.`;
    dialog(`Retry ${plural(count, "run")}?`, h("p", text), {
      confirm: "Retry",
      submit: () => retry({ causes: [code], nodes: [node] }),
    });
  }

  function draw({ causes, letters }) {
    if (!causes.length)
      return empty("check", "No dead letters", "A run that fails waits here until it is retried.");
    const byCause = [
      ["Cause", (cause) => h("code", cause.code)],
      ["Node", (cause) => cause.node, "wide"],
      ["Runs", (cause) => count(cause.count), "number"],
      ["", (cause) => button("Retry all", () => askToRetry(cause), { icon: "loop" }), "number"],
    ];
    const byRun = [
      [
        "Run",
        (letter) => h("a.mono", { href: href(["runs", letter.run_id]) }, letter.run_id.slice(0, 8)),
      ],
      ["Event ID", (letter) => String(letter.event_id ?? NONE), "short"],
      ["Node", (letter) => letter.error.node],
      ["Error", (letter) => letter.error.message, "wide"],
      ["Failed", (letter) => clock(letter.failed_at), "number"],
      [
        "",
        (letter) =>
          button("Retry", () => retry({ runs: [letter.run_id] }), { disabled: !letter.can_retry }),
        "number",
      ],
    ];
    return [
      card("By cause", table(byCause, causes)),
      card(
        "The newest",
        table(byRun, letters, { link: (letter) => href(["runs", letter.run_id]) }),
      ),
    ];
  }

  return [trouble, element];
}
