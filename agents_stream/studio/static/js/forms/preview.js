// Shows under a field what its template, condition or script gives on sample data.

import { api } from "../api.js";
import { draft } from "../flow/draft.js";
import { graphOf, ownerOf, valueAt } from "../flow/structure.js";
import { fill, h } from "../ui/dom.js";
import { button, prose } from "../ui/widgets.js";
import { askForSample, describeSample, sample } from "./sample.js";

const AFTER_MS = 200;
const MOST_PATHS = 50;
const KEY = /\["(?:\\.|[^"\\])*"\]|[$\w]+/g;

const fields = new Set();
let [timer, latest] = [undefined, Promise.resolve()];

/** `onNames` is called once `sampleAt` has newer values. */
export function createPreview(area, place, kind, onNames) {
  const isScript = kind === "code";
  const element = h(".preview", { role: "group", "aria-label": "Preview", hidden: true });
  let names = {};

  const field = {
    area,
    place,
    isScript,
    // Text that is not valid has not reached the draft.
    hasCode: () => area.validity.valid && (kind === "template" ? /\{\{/ : /\S/).test(area.value),
    take(newer) {
      names = newer;
      onNames();
    },
    show(result, answer) {
      element.ariaBusy = null;
      element.hidden = !result;
      if (!result) return;
      element.dataset.tone = result.error ? "bad" : result.unknown ? "plain" : "accent";
      fill(element, outcome(result), h("footer", isScript && tryIt, source(result, answer)));
    },
    reset() {
      if (isScript) field.show(field.hasCode() && { isWaiting: true });
      else if (field.hasCode()) element.ariaBusy = "true";
      else element.hidden = true;
    },
  };
  const tryIt = button("Try it", () => load([field], [field]), { kind: "quiet", icon: "play" });

  function source({ made_up: madeUp, isWaiting }, answer) {
    const change = () =>
      askForSample(ownerOf(graphOf(draft.content), place.path)?.name, () => refreshSoon(0));
    const label = isWaiting ? "Sample data…" : describeSample(answer, madeUp);
    return button(label, change, { kind: "quiet", title: "Choose the sample data" });
  }

  fields.add(field);
  area.addEventListener("focus", () => refreshSoon(0, { resets: false }));
  area.addEventListener("input", () => field.hasCode() || field.reset());
  field.reset();
  refreshSoon(0, { resets: false });
  return { element, sampleAt: (text) => valueAt(names, text.match(KEY).map(unquoted)) };
}

const unquoted = (key) => (key.startsWith("[") ? JSON.parse(key)[0] : key);

function outcome({ value, error, unknown, isWaiting }) {
  if (isWaiting) return null;
  if (error || unknown) return h("p.outcome", prose(error ?? unknown));
  if (typeof value === "string")
    return h("pre.outcome", isMisleading(value) ? `"${value}"` : value);
  const isShort = JSON.stringify(value).length < 50;
  return h("pre.outcome", JSON.stringify(value, null, isShort ? 0 : 2));
}

/** Whether text would be taken for nothing or for another type, as "120" for 120. */
const isMisleading = (text) => /^\s*(-?\d[\d.e+-]*|true|false|null|\[.*\]|\{.*\})?\s*$/s.test(text);

function refreshSoon(ms, { resets = true } = {}) {
  if (resets) for (const field of fields) field.reset();
  clearTimeout(timer);
  // One request at a time, so that typing can't pile up slow expressions.
  const own = (timer = setTimeout(() => {
    latest = latest.then(() => own === timer && refresh());
  }, ms));
}

async function refresh() {
  for (const field of fields) if (!field.area.isConnected) fields.delete(field);
  const focused = [...fields].filter(({ area }) => area === document.activeElement);
  const wanted = [...fields].filter((field) => !field.isScript && field.hasCode());
  for (let at = 0; at < wanted.length || (!at && focused.length); at += MOST_PATHS)
    await load(wanted.slice(at, at + MOST_PATHS), at ? [] : focused);
}

/** Shows the results of `shown`, and gives the sample's values to the field in `focused`, if any. */
async function load(shown, [focused]) {
  const [{ content }, choice] = [draft, sample.choice];
  const paths = shown.map(({ place }) => place.path);
  const answer = await api
    .post("flow/previews", { content, paths, names_at: focused?.place.path, ...choice })
    .catch((error) => ({ previews: shown.map(() => ({ unknown: error.message })) }));
  if (answer.names) focused.take(answer.names);
  if (content !== draft.content || choice !== sample.choice) return;
  shown.forEach((field, index) => field.show(answer.previews[index], answer));
}

draft.addEventListener("edit", () => refreshSoon(AFTER_MS));
