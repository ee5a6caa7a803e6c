// The keys of a flow with `conversation`, beside the chosen one.

import { api, poll } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { go, href } from "../../routes.js";
import { h, redraw } from "../../ui/dom.js";
import { ago, count, plural } from "../../ui/format.js";
import { empty, select, showFailure } from "../../ui/widgets.js";
import { conversationPage } from "./conversation.js";
import { statusBadge } from "./timeline.js";

const KINDS = [
  ["", "All"],
  ["true", "Not idle"],
];
// They stay as they are from one key to the next.
const filters = { text: "", busy: "" };

export const hasConversation = () => Boolean(draft.saved.content?.conversation);

export async function conversationsView({ parts: [key], query: { tenant, run }, signal }) {
  if (!hasConversation())
    return empty(
      "chat",
      "No conversations",
      "This flow has no `conversation`, so its runs have no keys.",
    );
  const [found] = run ? (await api.get("conversations", { run })).keys : [];
  if (found && !signal.aborted) location.replace(linkTo(found));
  const nothing =
    run && !found
      ? empty(
          "chat",
          "No key lists this run",
          "A key lists its last 10 runs, once they have begun. A run that has ended has its key in its result.",
        )
      : empty("chat", "Choose a conversation", "Pick a key, or type a whole one and press Enter.");
  return h(
    ".split.master",
    keyList(key, tenant, signal),
    key ? conversationPage(key, tenant, signal) : nothing,
  );
}

const linkTo = ({ key, tenant }) => href(["conversations", key], { tenant });

function keyList(chosen, chosenTenant, signal) {
  const [items, trouble] = [h("nav", { "aria-label": "Conversations" }), h(".banners")];

  const load = async () => {
    const asked = { ...filters };
    const found = await api.get("conversations", asked);
    const keys = found.keys.map((each) => ({ ...each, ago: ago(each.active_at) }));
    redraw(items, [keys, found.matching, asked], () => [
      keys.map(item),
      h("p.help.list-note", summary(found, asked)),
    ]);
  };
  const refresh = poll(signal, 2, load, (error) => showFailure(trouble, error));
  const filter = (changes) => {
    Object.assign(filters, changes);
    refresh();
  };

  function item(each) {
    const isChosen = each.key === chosen && each.tenant === (chosenTenant ?? null);
    return h(
      "a.list-item",
      { href: linkTo(each), "aria-current": isChosen ? "page" : null },
      h(".row", h("p.grow", each.key), statusBadge(each.status)),
      h(
        "small.muted",
        [
          each.tenant,
          each.waiting_at && `at ${each.waiting_at}`,
          each.queued && `${count(each.queued)} queued`,
          each.ago,
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    );
  }

  /** Also an idle key that the list doesn't reach, or one that has expired. */
  async function open(event) {
    event.preventDefault();
    const key = filters.text;
    const { keys = [] } = await api.get("conversations", { text: key }).catch(() => ({}));
    const exact = keys.filter((each) => each.key === key);
    if (key && exact.length < 2)
      go(["conversations", key], { tenant: exact[0]?.tenant ?? chosenTenant });
  }

  const search = h("input", {
    type: "search",
    value: filters.text,
    placeholder: "Search keys",
    "aria-label": "Search keys",
    oninput: () => filter({ text: search.value.trim() }),
  });
  const kind = select("Which keys", KINDS, filters.busy, (busy) => filter({ busy }));
  return h(".inbox.keys", h("form.filters", { onsubmit: open }, search, kind), trouble, items);
}

function summary({ keys, matching, is_partial: isPartial }, { text, busy }) {
  const none = text || busy ? "No key matches." : "No key has anything stored yet.";
  return [
    !matching && none,
    matching > keys.length && `These are the newest of ${plural(matching, "key")}.`,
    isPartial && "Older idle keys aren't searched. Type a whole key and press Enter.",
  ]
    .filter(Boolean)
    .join(" ");
}
