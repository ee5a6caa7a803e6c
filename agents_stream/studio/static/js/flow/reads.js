// Finds where JavaScript names a node, and gives it another name.

import { parse, parseExpressionAt } from "../../vendor/acorn/acorn.mjs";

const SYNTAX = {
  ecmaVersion: "latest",
  allowReturnOutsideFunction: true,
  allowAwaitOutsideFunction: true,
};

/** `kind` is `code`, `expression`, or else a template's. Throws SyntaxError. */
export function renameReads(text, kind, { name, fresh, merges }) {
  const places = treesOf(text, kind)
    .flatMap((tree) => namingPlaces(tree, merges))
    .filter(({ key, isComputed = true }) => keyOf(key, isComputed) === name)
    .sort((one, other) => other.key.start - one.key.start);
  for (const { key, isShorthand } of places) {
    const quote = key.type === "Identifier" ? "" : text[key.start];
    // `{a} = $vars` keeps its variable, as `{b: a}`.
    const written = isShorthand ? `${fresh}: ${name}` : quote + fresh + quote;
    text = text.slice(0, key.start) + written + text.slice(key.end);
  }
  return text;
}

function treesOf(text, kind) {
  if (kind === "code") return [parse(text, SYNTAX)];
  if (kind === "expression" && !text.trim().startsWith("{{"))
    return [parseExpressionAt(text, 0, SYNTAX)];
  const [trees, opening] = [[], /\{\{+/g];
  while (opening.test(text)) {
    trees.push(parseExpressionAt(text, opening.lastIndex, SYNTAX));
    opening.lastIndex = trees.at(-1).end;
  }
  return trees;
}

/** The keys and strings that stand where a node's name does. */
function namingPlaces(tree, merges) {
  const [places, aliases] = [[], new Map()];
  const hasNodesAsKeys = (path) =>
    path === "$vars" || merges.some((merge) => path === `$vars.${merge}.output`);
  const isNodeName = (path) =>
    /^\$metadata\.node$|^\$vars\.\w+\.(error\.node|output\.next\.\d+)$/.test(path);

  /** What an expression reads, such as `$vars.a.output`, as far as it is spelled out. */
  function pathOf(node) {
    if (node?.type === "Identifier") return aliases.get(node.name) ?? node.name;
    if (node?.type === "ChainExpression") return pathOf(node.expression);
    if (node?.type === "LogicalExpression") return pathOf(node.left);
    if (node?.type !== "MemberExpression") return "?";
    return `${pathOf(node.object)}.${keyOf(node.property, node.computed) ?? "?"}`;
  }

  function bind(pattern, path) {
    if (pattern.type === "Identifier") aliases.set(pattern.name, path);
    if (pattern.type === "AssignmentPattern") bind(pattern.left, path);
    for (const { key, value, computed, shorthand } of pattern.properties ?? []) {
      if (!key) continue;
      if (hasNodesAsKeys(path)) places.push({ key, isComputed: computed, isShorthand: shorthand });
      bind(value, `${path}.${keyOf(key, computed) ?? "?"}`);
    }
  }

  function visit(node) {
    const { type, left, right, operator } = node;
    const outer = node.params && new Map(aliases);
    for (const parameter of node.params ?? []) bind(parameter, "?");
    if (type === "VariableDeclarator") bind(node.id, pathOf(node.init));
    if (type === "AssignmentExpression") bind(left, pathOf(right));
    if (type === "MemberExpression" && hasNodesAsKeys(pathOf(node.object)))
      places.push({ key: node.property, isComputed: node.computed });
    if (operator === "in" && hasNodesAsKeys(pathOf(right))) places.push({ key: left });
    if (/^[=!]==?$/.test(operator) && [left, right].map(pathOf).some(isNodeName))
      places.push({ key: left }, { key: right });
    if (type === "CallExpression") {
      const [called, [first, second]] = [pathOf(node.callee), node.arguments];
      if (/^\$vars\.(hasOwnProperty|\w+\.output\.next\.includes)$/.test(called))
        places.push({ key: first });
      if (called === "Object.hasOwn" && hasNodesAsKeys(pathOf(first))) places.push({ key: second });
    }
    for (const child of Object.values(node).flat()) if (child?.type) visit(child);
    if (outer) {
      aliases.clear();
      outer.forEach((path, alias) => aliases.set(alias, path));
    }
  }

  visit(tree);
  return places;
}

/** A key's text, unless it is only known when the code runs. */
function keyOf(node, isComputed) {
  if (node?.type === "Identifier") return isComputed ? undefined : node.name;
  if (node?.type === "TemplateLiteral" && !node.expressions.length)
    return node.quasis[0].value.cooked;
  return node?.type === "Literal" ? node.value : undefined;
}
