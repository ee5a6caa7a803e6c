// This page's claim on one escalation. The studio drops a claim that is not renewed for 10 s.

import { api } from "../../api.js";
import { userName } from "../../user.js";

const RENEW_MS = 3000;
const IDLE_MS = 5 * 60_000;

// A page that is opened anew must not take the claim of the tab that it was copied from.
const holder = crypto.getRandomValues(new Uint32Array(3)).join("-");
let lastCall = Promise.resolve();

/** One call at a time, so that a renewal can't overtake a move or a release. */
function inTurn(call) {
  const answer = lastCall.then(call);
  lastCall = answer.catch(() => {});
  return answer;
}

/** Keeps a claim on the ID that `wanted()` gives. `onOthers` gets what others hold, by ID. */
export function keepClaim(signal, wanted, onOthers) {
  let lastUsed = Date.now();

  async function put(escalations, takeOver) {
    if (signal.aborted) return null;
    const by = userName()?.slice(0, 200);
    const answer = await api.put(`claims/${holder}`, { escalations, by, take_over: takeOver });
    onOthers(answer.others);
    return answer.escalation;
  }

  function renew() {
    const isAway = Date.now() - lastUsed > IDLE_MS;
    // The list's polling reports a studio that doesn't answer.
    if (!isAway && wanted()) inTurn(() => put([wanted()].filter(Boolean))).catch(() => {});
  }

  const release = () => api.delete(`claims/${holder}`).catch(() => {});
  const renewing = setInterval(renew, RENEW_MS); // unlike polling, also while the tab is hidden
  for (const kind of ["keydown", "pointermove", "pointerdown"])
    addEventListener(kind, () => (lastUsed = Date.now()), { signal });
  addEventListener("pagehide", release, { signal });
  signal.addEventListener("abort", () => (clearInterval(renewing), inTurn(release)));

  return {
    holder,
    /** Resolves to the first of these IDs that was free, or to null. */
    first: (ids) => inTurn(() => put(ids)),
    takeOver: (id) => inTurn(() => put([id], true)),
  };
}
