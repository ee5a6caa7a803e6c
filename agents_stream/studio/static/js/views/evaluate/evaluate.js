import { api } from "../../api.js";
import { href } from "../../routes.js";
import { h, redraw } from "../../ui/dom.js";
import { button, empty, linkButton, notice, tabs } from "../../ui/widgets.js";
import { casesOf } from "./data_set.js";
import { evaluationView } from "./evaluation.js";
import { evaluatorsOf, hasUnsavedEdits } from "./evaluators.js";
import { historyView } from "./history.js";
import { jobList, launcher } from "./jobs.js";
import { askToCreate } from "./new_data_set.js";
import { pathOf } from "./save_data_set.js";
import { askToUpload, dropTarget } from "./upload.js";

export async function evaluateView(route) {
  const { parts, query, signal } = route;
  const [tab = "sets", chosen] = parts;
  const { node } = query;
  const names = tab === "history" ? [] : await api.get("data-sets");
  const set = tab === "history" ? query.set : (chosen ?? names[0]);
  const to = (name) =>
    name === "history"
      ? href(["evaluate", name], { node, set })
      : href(["evaluate", name, ...(set ? [set] : [])], { node });
  const links = {
    [to("sets")]: "Data sets",
    [to("evaluators")]: "Evaluators",
    [to("history")]: "History",
  };
  const frame = (body, ...tools) =>
    h(
      ".view",
      dropTarget((file) => askToUpload(node, file)),
      h(".toolbar", tabs(links, to(tab)), tools),
      jobList(signal),
      body,
    );
  if (tab === "history")
    return frame(h(".page", await (chosen ? evaluationView(chosen, route) : historyView())));

  const creating = [
    button("Upload cases", () => askToUpload(node), { icon: "upload" }),
    button("New data set", () => askToCreate(node), { icon: "plus" }),
  ];
  if (!names.length) {
    const about =
      "A data set is a file of cases beside the flow. Upload a table, write one here, or add a run to one from its page.";
    return frame(empty("flask", "No data sets yet", about, creating));
  }
  const item = (name) =>
    h(
      "a.list-item",
      {
        href: href(["evaluate", tab, name], { node }),
        "aria-current": name === set ? "page" : null,
      },
      name,
      name !== set && hasUnsavedEdits(name) && h("small.muted", "Unsaved changes"),
    );
  const dataSet = names.includes(set) && (await api.get(pathOf(set)));
  signal.throwIfAborted(); // or a view that was left would take the evaluators' form
  const page = dataSet
    ? await dataSetPage(dataSet, tab, node, to("evaluators"))
    : empty(
        "warning",
        "No such data set",
        `\`${set}\` is missing, or holds no cases. Choose another.`,
      );
  return frame(
    h(".split.master.slim", h("nav.inbox", { "aria-label": "Data sets" }, names.map(item)), page),
    creating,
  );
}

async function dataSetPage(dataSet, tab, node, evaluatorsLink) {
  const [launching, unsaved] = [h(".stack"), h(".stack")];
  const form = evaluatorsOf(dataSet, draw);
  const beforeStart = () => form.save();

  function draw() {
    const { content } = form;
    redraw(launching, [content?.node], () =>
      launcher({ ...dataSet, content }, node, { beforeStart }),
    );
    redraw(
      unsaved,
      form.isDirty && tab !== "evaluators",
      (isShown) =>
        isShown &&
        notice(
          "caution",
          "The evaluators and simulations have unsaved changes. Run evaluation saves them first.",
          linkButton("Show them", evaluatorsLink),
        ),
    );
  }

  draw();
  const body =
    tab === "evaluators" ? form.element : await casesOf(dataSet, (saved) => (form.dataSet = saved));
  return h(".page", launching, unsaved, body);
}
