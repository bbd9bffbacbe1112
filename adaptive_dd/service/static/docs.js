"use strict";
// Renders /openapi.json.
function add(tag, text) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  document.getElementById("routes").append(made);
}

function describe(name, schema) {
  const { title, anyOf, ...rest } = schema;
  const { type, ...limits } = { ...anyOf?.[0], ...rest };
  return `${name}: ${type}${Object.keys(limits).length ? " " + JSON.stringify(limits) : ""}`;
}

fetch("/openapi.json").then((response) => response.json()).then((api) => {
  for (const [path, methods] of Object.entries(api.paths)) {
    for (const [method, route] of Object.entries(methods)) {
      add("h3", `${method.toUpperCase()} ${path}`);
      add("p", `${route.description} Answers ${Object.keys(route.responses)[0]}.`);
      const body = route.requestBody?.content["application/json"].schema;
      const model = api.components.schemas[(body?.$ref ?? body?.anyOf[0].$ref)?.split("/").pop()];
      const lines = [
        ...(route.parameters ?? []).map((p) => describe(`${p.name} (${p.in})`, p.schema)),
        ...Object.entries(model?.properties ?? {}).map(([name, schema]) => describe(name, schema)),
      ];
      if (lines.length) add("pre", lines.join("\n"));
    }
  }
});
