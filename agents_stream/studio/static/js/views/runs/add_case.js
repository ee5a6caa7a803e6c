import { api } from "../../api.js";
import { h } from "../../ui/dom.js";
import { dialog, toast } from "../../ui/overlays.js";
import { labelled } from "../../ui/widgets.js";

export async function askToAdd(id) {
  const names = (await api.get("data-sets")).filter((name) => !/\.[ct]sv$/i.test(name));
  const name = h("input", { value: names[0] ?? "cases.yaml", list: "data-sets", required: true });

  async function submit() {
    const { added, altered } = await api.post(
      `data-sets/${encodeURIComponent(name.value.trim())}/cases`,
      { run_id: id },
    );
    toast(added ? `Added to ${name.value}.` : `${name.value} has this run already.`);
    if (altered.length) toast(`Masking has altered ${altered.join(", ")}.`, "caution");
  }

  const known = h(
    "datalist",
    { id: "data-sets" },
    names.map((value) => h("option", { value })),
  );
  const about = h(
    "p.muted",
    "The case expects this run's output, and its tools answer as they did. A new name makes a new file.",
  );
  dialog("Add to a data set", [about, labelled("Data set", name), known], {
    confirm: "Add",
    submit,
  });
}
