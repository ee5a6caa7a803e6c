// Every component's keys, as the server declares them. Forms are built from this.

import { api } from "../api.js";

export const catalog = { forms: {}, families: {} };

export async function loadForms() {
  Object.assign(catalog, await api.get("forms"));
}

/** The form with only these keys, or without them. */
export const only = (form, names) => ({
  ...form,
  keys: form.keys.filter((key) => names.includes(key.name)),
});
export const without = (form, names) => ({
  ...form,
  keys: form.keys.filter((key) => !names.includes(key.name)),
});

export function reshaped(form, name, shape) {
  return { ...form, keys: form.keys.map((key) => (key.name === name ? { ...key, shape } : key)) };
}

export const shapeOf = (form, name) => form.keys.find((key) => key.name === name).shape;
