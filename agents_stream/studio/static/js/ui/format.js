export const NONE = "–";

export const count = (number) => number.toLocaleString("en-US");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const score = (value) => (value === null ? NONE : value.toFixed(2));
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;
export const asText = (value) =>
  typeof value === "string" ? value : (JSON.stringify(value) ?? "");

/** It has as many decimals as keep it from reading as all or none, unless it is. */
export function percent(share) {
  if (share === null) return NONE;
  const decimals = [0, 1, 2, 3, 4].find((each) => (share * 100).toFixed(each) % 100 !== 0);
  return `${(share * 100).toFixed(decimals)}%`;
}

export function titled(name) {
  const words = name
    .replaceAll("_", " ")
    .replace(/\b(id|url|api|sql|otlp)\b/g, (short) => short.toUpperCase());
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export function compact(number) {
  return number.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
}

/** Prices are in the flow's own currency, so there is no sign. */
export function cost(amount) {
  if (!amount) return NONE;
  const digits = amount < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 2 };
  return amount.toLocaleString("en-US", digits);
}

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
];

export function duration(ms) {
  if (ms === null || ms === undefined) return NONE;
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? UNITS.at(-1);
  return `${Number((ms / size).toFixed(ms / size < 10 ? 1 : 0))} ${unit}`;
}

export function ago(time) {
  const ms = Date.now() - Date.parse(time);
  return ms < 60_000 ? "just now" : `${duration(ms - (ms % 60_000))} ago`;
}

export function clock(time, { seconds = true } = {}) {
  const date = new Date(time);
  const day =
    date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  const hour = { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined };
  return date.toLocaleString(undefined, { ...day, ...hour, hourCycle: "h23" });
}

/** An object's values on one line, without JSON's punctuation. */
export function brief(value) {
  if (value?.constructor !== Object) return asText(value ?? "");
  return Object.entries(value)
    .map(([key, item]) => `${key}: ${asText(item)}`)
    .join(" · ");
}
