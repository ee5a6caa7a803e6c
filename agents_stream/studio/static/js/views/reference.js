// The API's reference, drawn from its OpenAPI document.

import { api } from "../api.js";
import { h } from "../ui/dom.js";
import { badge, card, prose, table } from "../ui/widgets.js";

const TONES = { get: "busy", post: "good", put: "caution", delete: "bad" };

export async function referenceView() {
  const { info, paths, components } = await api.get("openapi.json");
  const named = (schema) => schema.$ref?.split("/").at(-1);

  function typeOf(schema) {
    if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
    if (schema.items) return `${typeOf(schema.items)}[]`;
    return named(schema) ?? schema.enum?.join(" | ") ?? schema.type ?? "any";
  }

  function fields(title, rows) {
    const columns = [
      [title, (row) => h("code", row.name)],
      ["Type", (row) => typeOf(row.schema)],
      ["", (row) => prose(row.description ?? ""), "prose"],
    ];
    return rows.length > 0 && table(columns, rows);
  }

  function bodyOf(title, body) {
    const schema = body?.content?.["application/json"]?.schema;
    if (!schema) return null;
    const { properties = {} } =
      components.schemas[named(schema.items ?? schema.anyOf?.[0] ?? schema)] ?? {};
    const rows = Object.entries(properties).map(([name, field]) => ({
      name,
      schema: field,
      description: field.description,
    }));
    return (
      fields(`${title}: ${typeOf(schema)}`, rows) || h("p.muted", `${title}: ${typeOf(schema)}`)
    );
  }

  function entry({ method, path, description, parameters, requestBody, responses }) {
    const [first, ...rest] = description.split("\n\n");
    const [status, response] = Object.entries(responses)[0];
    const summary = h(
      "summary",
      badge(method.toUpperCase(), TONES[method]),
      h("code", path),
      h("span.muted", prose(first)),
    );
    return h(
      "details.operation",
      summary,
      h(
        ".card-body",
        rest.map((text) => h("p", prose(text))),
        fields("Parameter", parameters ?? []),
        bodyOf("Body", requestBody),
        bodyOf(`Answer ${status}`, response),
      ),
    );
  }

  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })),
  );
  const groups = [...Map.groupBy(operations, (operation) => operation.tags[0])].map(([tag, own]) =>
    card(tag, own.map(entry)),
  );
  const about = h("p", prose(`${info.description} The OpenAPI document is \`/api/openapi.json\`.`));
  return h(
    ".view",
    h(".toolbar", h("h2", "HTTP API"), h("span.muted", `Version ${info.version}`)),
    h(".page", about, groups),
  );
}
