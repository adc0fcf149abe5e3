// Choosing a param's input from its JSON schema, and reading that input's text back as a value.

/**
 * @typedef {object} Param
 * @property {string} name
 * @property {string | null} description
 * @property {Record<string, any>} json_schema
 * @property {boolean} has_default
 * @property {unknown} default
 * @property {boolean} is_secret
 * @property {boolean} is_masked
 */
/** @typedef {"choice" | "choices" | "boolean" | "integer" | "number" | "string" | "json"} Kind */
/** @typedef {{value?: unknown, error?: string}} Reading With neither, the param is left to its default. */

const MASK = /(^|[:/="])\*{3}(?![*\w])/;
const TOO_LARGE = "is too large for a browser to send exactly. Use the `stillair` command for it.";
/** @type {[string, string, (value: number, bound: number) => boolean][]} */
const BOUNDS = [
  ["minimum", "at least", (value, bound) => value >= bound],
  ["exclusiveMinimum", "over", (value, bound) => value > bound],
  ["maximum", "at most", (value, bound) => value <= bound],
  ["exclusiveMaximum", "under", (value, bound) => value < bound],
];
/** @type {typeof BOUNDS} */
const LENGTHS = [
  ["minLength", "at least", (length, bound) => length >= bound],
  ["maxLength", "at most", (length, bound) => length <= bound],
];

/** @param {Param} param @returns {string[]} */
const typesOf = (param) => [param.json_schema.type ?? []].flat();

/** @param {Param} param */
const takesNull = (param) =>
  typesOf(param).includes("null") || (!typesOf(param).length && param.default === null);

/** @param {Param} param */
export const isRequired = (param) => !param.has_default || (param.default === null && !takesNull(param));

/** @param {Param} param @returns {unknown[] | undefined} */
export function optionsOf(param) {
  const schema = param.json_schema;
  const types = typesOf(param);
  if (Object.hasOwn(schema, "const")) return [schema.const];
  if (types.includes("array")) return [schema.items?.enum, schema.examples].find(arePlain);
  if (Array.isArray(schema.enum)) return schema.enum;
  const isYesOrNo = types.includes("boolean") && types.every((type) => ["boolean", "null"].includes(type));
  // A checkbox has no way to say "neither".
  if (isYesOrNo && typeof param.default !== "boolean" && !takesNull(param)) return [true, false];
  return isYesOrNo && takesNull(param) ? [true, false, null] : undefined;
}

/** @param {unknown} list */
const arePlain = (list) => Array.isArray(list) && list.every((each) => typeof each !== "object");

/** @param {Param} param @returns {Kind} */
export function kindOf(param) {
  const types = typesOf(param).filter((type) => type !== "null");
  if (optionsOf(param) && !param.is_masked) return types.includes("array") ? "choices" : "choice";
  if (types.length > 1) return "json";
  const type = types[0] ?? (param.default === null ? "string" : typeof param.default);
  if (type === "boolean" && !param.is_masked) return type;
  return type === "integer" || type === "number" || type === "string" ? type : "json";
}

/** Gives the param's bounds in words, or "". @param {Param} param */
export function boundsOf({ json_schema: schema }) {
  /** @param {typeof BOUNDS} rules */
  const words = (rules) =>
    rules
      .flatMap(([word, said]) => (typeof schema[word] === "number" ? [`${said} ${schema[word]}`] : []))
      .join(" and ");
  return [words(BOUNDS), words(LENGTHS) && `${words(LENGTHS)} characters`].filter(Boolean).join(", ");
}

/** @param {Param} param @param {unknown} value */
export function textOf(param, value) {
  if (value == null) return "";
  return kindOf(param) === "string" && typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/** @param {Param} param @param {string} text @returns {Reading} */
export function read(param, text) {
  const kind = kindOf(param);
  if (kind === "string" ? !text : !text.trim()) {
    if (param.is_masked) return {};
    if (takesNull(param)) return { value: null };
    if (kind !== "string" || isRequired(param)) return { error: "Give a value." };
  }
  const reading =
    kind === "string" ? { value: text } : kind === "json" ? readJson(text) : readNumber(text, kind);
  const error = reading.error ?? faultOf(param, reading.value);
  return error ? { error } : reading;
}

/** The server judges the rest of the schema. @param {Param} param @param {unknown} value */
export function faultOf(param, value) {
  if (param.is_masked && MASK.test(JSON.stringify(value))) {
    return "The value holds the mask ***. Give the secret itself, or leave this out to keep the default.";
  }
  const [rules, size] = typeof value === "string" ? [LENGTHS, [...value].length] : [BOUNDS, value];
  const schema = param.json_schema;
  const isOut = rules.some(
    ([word, , holds]) =>
      typeof size === "number" && typeof schema[word] === "number" && !holds(size, schema[word]),
  );
  return isOut ? `The value must be ${boundsOf(param)}.` : undefined;
}

/** @param {string} text @param {Kind} kind @returns {Reading} */
function readNumber(text, kind) {
  const value = Number(text);
  if (!Number.isFinite(value)) return { error: "Give a number." };
  if (kind === "integer" && !Number.isInteger(value)) return { error: "Give a whole number." };
  return isInexact(value) ? { error: `The number ${TOO_LARGE}` } : { value };
}

/** @param {unknown} value */
const isInexact = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;

/** @param {string} text @returns {Reading} */
export function readJson(text) {
  let error;
  try {
    const value = JSON.parse(text, (_, each) => {
      if (isInexact(each)) error = `A number in the JSON ${TOO_LARGE}`;
      return each;
    });
    return error ? { error } : { value };
  } catch (fault) {
    return { error: `The text is not JSON: ${/** @type {Error} */ (fault).message}` };
  }
}
