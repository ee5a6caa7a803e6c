import { api } from "../../api.js";
import { mergeOrAsk } from "../../forms/conflicts.js";
import { sameJson } from "../../ui/json.js";

export const pathOf = (name) => `data-sets/${encodeURIComponent(name)}`;

/** Saves the change from `base` to `mine`, and keeps whatever else has changed in the file. */
export async function saveChange({ name, revision, content }, base, mine) {
  if (!revision) throw new Error(`${name} can't be read now, so nothing is saved. Mend the file.`);
  const merged = sameJson(base, content) ? mine : await mergeOrAsk(base, mine, content, name);
  if (!merged) throw new Error(`${name} is not saved. Your edits are still here.`);
  try {
    return await api.put(pathOf(name), { revision, content: merged });
  } catch (error) {
    if (error.status !== 409) throw error;
    const latest = await api.get(pathOf(name));
    if (latest.revision === revision) throw error;
    return saveChange(latest, content, merged);
  }
}
