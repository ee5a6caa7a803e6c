import { monitorGap } from "../../services.js";
import { clock, plural } from "../../ui/format.js";

const BEHIND_MS = 10_000;

/** Says how far what the monitor has stored falls short of the present, or returns null. */
export function monitorNotice(pulse) {
  if (!pulse) return null;
  const { alive, lag, read_until: until, seen_at: seen } = pulse;
  const missing = until ? ` What happened after ${clock(until)} may be missing.` : "";
  if (!alive) return `${monitorGap() ?? "The monitor is not running."}${missing}`;
  if (lag === null) return `The monitor can't reach Kafka.${missing}`;
  const isBehind = lag > 0 && (!until || Date.parse(seen) - Date.parse(until) > BEHIND_MS);
  return isBehind ? `The monitor has ${plural(lag, "trace")} yet to read.${missing}` : null;
}
