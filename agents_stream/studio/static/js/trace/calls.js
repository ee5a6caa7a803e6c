// Draws what a model or tool call sent, and its attempts. A value that was too long is text.

import { data, section } from "../ui/data.js";
import { h } from "../ui/dom.js";
import { asText, clock, count, duration, plural } from "../ui/format.js";
import { badge } from "../ui/widgets.js";

const box = (label, ...body) => h(".datum", h("h4", label), h(".datum-body.turns", body));
const turn = (who, ...said) => h(".turn", h("span.muted", who), h("div", said));
const remark = (text) => h("p.muted", text);

export function messagesOf(label, messages, attributes = {}) {
  if (!Array.isArray(messages)) return section(label, messages);
  const [earlier, leftOut] = ["earlier", "left_out"].map(
    (which) => attributes[`agents_stream.request.${which}_messages`],
  );
  const said = (message) => textOf(message?.parts ?? message);
  if (messages.length === 1 && !earlier && !leftOut) return section(label, said(messages[0]));
  return box(
    label,
    earlier && remark(`The system prompt and ${plural(earlier, "message")} as before, and then:`),
    leftOut && remark(`${plural(leftOut, "message")} too many for the trace, and then:`),
    messages.map((message) => turn(message?.role, data(said(message)))),
  );
}

export function textOf(parts) {
  if (!Array.isArray(parts)) return asText(parts);
  const read = (part) => {
    if (part.type === "tool_call_response") return asText(part.response);
    return part.content ?? (part.name ? `→ ${part.name}(${asText(part.arguments)})` : asText(part));
  };
  return parts.map(read).join("\n");
}

export function requestOf(request) {
  if (!request.method) return section("Sent", request);
  const { method, url, headers = {}, body } = request;
  // As JSON, so that "120" and 120 look as different as they are.
  const isJson = /json/.test(headers["content-type"]);
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  return box(
    "Request",
    h("pre", h("strong", method), ` ${url}`),
    lines.length > 0 && h("pre.muted", lines.join("\n")),
    body !== undefined && h("pre", isJson ? JSON.stringify(body, null, 2) : asText(body)),
  );
}

export function attemptsOf({ failed_attempts: failures = [], attributes, error }) {
  if (!failures.length) return null;
  const ordered = failures.toSorted((one, other) => one.number - other.number);
  const [total, last] = [attributes["agents_stream.attempts"], ordered.at(-1).number];
  const rows = ordered.map((failure, index) => {
    const skipped = failure.number - (ordered[index - 1]?.number ?? 0) - 1;
    const pause = failure.pause_seconds && ` · paused ${duration(failure.pause_seconds * 1000)}`;
    return [
      skipped > 0 && remark(`${count(skipped)} more, which the trace doesn't list`),
      turn(
        `#${failure.number}`,
        h("p", badge(failure.fault, "bad"), h("small.muted", ` ${clock(failure.ended_at)}`, pause)),
        data(failure.error),
      ),
    ];
  });
  const ending = error ? badge("ended the call", "bad") : badge("answered", "good");
  return box("Attempts", rows, total > last && turn(`#${total}`, ending));
}
