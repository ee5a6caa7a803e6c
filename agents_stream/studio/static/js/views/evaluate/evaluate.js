import { api } from "../../api.js";
import { draft } from "../../flow/draft.js";
import { nodeNames } from "../../flow/structure.js";
import { go, href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { dialog } from "../../ui/overlays.js";
import { button, empty, labelled, select, tabs } from "../../ui/widgets.js";
import { casesOf, evaluatorsOf } from "./data_set.js";
import { evaluationView, historyView } from "./history.js";
import { jobList, launcher } from "./jobs.js";

export async function evaluateView({ parts: [tab = "sets", chosen], query, signal }) {
  const set = tab === "history" ? query.set : chosen;
  const to = (name) =>
    name === "history"
      ? href(["evaluate", name], { ...query, set, before: null })
      : href(["evaluate", name, ...(set ? [set] : [])], { node: query.node });
  const links = {
    [to("sets")]: "Data sets",
    [to("evaluators")]: "Evaluators",
    [to("history")]: "History",
  };
  const frame = (body, ...tools) =>
    h(".view", h(".toolbar", tabs(links, to(tab)), tools), jobList(signal), body);
  if (tab === "history")
    return frame(h(".page", await (chosen ? evaluationView(chosen, query.before) : historyView())));

  const names = await api.get("data-sets");
  const creating = button("New data set", () => askToCreate(query.node), { icon: "plus" });
  if (!names.length) {
    return frame(
      empty(
        "flask",
        "No data sets yet",
        "A data set is a file of cases beside the flow. Write one here, or add a run to one from its page.",
        creating,
      ),
    );
  }
  const name = names.includes(set) ? set : names[0];
  const dataSet = await api.get(`data-sets/${encodeURIComponent(name)}`);
  const item = (each) =>
    h(
      "a.list-item",
      { href: href(["evaluate", tab, each], query), "aria-current": each === name ? "page" : null },
      each,
    );
  const page = h(
    ".page",
    launcher(dataSet, query.node),
    (tab === "evaluators" ? evaluatorsOf : casesOf)(dataSet),
  );
  return frame(
    h(".split.master.slim", h("nav.inbox", { "aria-label": "Data sets" }, names.map(item)), page),
    creating,
  );
}

function askToCreate(given) {
  let node = given ?? "";
  const name = h("input", {
    value: `${node || "cases"}.yaml`,
    required: true,
    spellcheck: "false",
  });
  const scope = select(
    "It tests",
    [["", "The whole flow"], ...nodeNames(draft.saved.content)],
    node,
    (value) => (node = value),
  );

  async function submit() {
    const created = await api.post("data-sets", { name: name.value.trim(), node: node || null });
    go(["evaluate", "sets", created.name]);
  }

  dialog("New data set", [labelled("File name", name), labelled("It tests", scope)], {
    confirm: "Create",
    submit,
  });
}
