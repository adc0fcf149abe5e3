// A run's conf, as a form made from the DAG's params or as JSON. It holds only what differs from the defaults.
import { Field, html, Segmented, useState } from "../ui.js";
import { ParamField } from "./param-field.js";
import { faultOf, isRequired, read, readJson } from "./params.js";
import { typed } from "./parts.js";

/** @typedef {import("./params.js").Param} Param */
/** @typedef {import("./params.js").Reading} Reading */
/** @typedef {{text: string, error?: string}} Draft */

const MODES = [
  { id: "form", label: "Form" },
  { id: "json", label: "JSON" },
];
// Each of the server's complaints about a param starts like this.
const ABOUT_A_PARAM = /\b[Tt]he param (['"])(.*?)\1 (?:is not valid: )?(.*)/s;

/** @param {Param[]} params @param {string} text @returns {Reading} */
function readConf(params, text) {
  const { value, error } = readJson(text.trim() || "{}");
  if (error) return { error };
  if (typeof value !== "object" || !value || Array.isArray(value)) return { error: "Give a JSON object." };
  const given = new Map(Object.entries(value));
  for (const param of params) {
    const fault = given.has(param.name) && faultOf(param, given.get(param.name));
    if (fault) return { error: `${param.name}: ${fault}` };
  }
  return { value };
}

/** @param {Param[]} params */
export function useConf(params) {
  const [values, setValues] = useState(/** @type {Map<string, unknown>} */ (new Map()));
  const [drafts, setDrafts] = useState(/** @type {Map<string, Draft>} */ (new Map()));
  const [json, setJson] = useState(/** @type {Draft | null} */ (null));
  const [refusal, setRefusal] = useState(/** @type {{name: string, message: string} | null} */ (null));
  const conf = Object.fromEntries(values);
  const isJson = Boolean(json) || !params.length;
  const lacking = params.filter((param) => isRequired(param) && !values.has(param.name));
  const hasErrors = Boolean(json?.error) || [...drafts.values()].some((draft) => draft.error);

  /** @param {Param} param @param {Reading} reading @param {string} [text] */
  const change = (param, { value, error }, text) => {
    const changed = new Map(values).set(param.name, value);
    const isDefault = !isRequired(param) && JSON.stringify(value) === JSON.stringify(param.default);
    if (value === undefined || isDefault) changed.delete(param.name);
    setValues(changed);
    if (text !== undefined) setDrafts(new Map(drafts).set(param.name, { text, error }));
    if (refusal?.name === param.name) setRefusal(null);
  };
  /** @param {string} text */
  const changeJson = (text) => {
    const { value, error } = readConf(params, text);
    setJson({ text, error });
    setRefusal(null);
    if (value) setValues(new Map(Object.entries(value)));
  };
  /** A value with an error is not in the conf, so switching to the other mode would lose it. @param {string} mode */
  const switchTo = (mode) => {
    if (hasErrors) return;
    setDrafts(new Map());
    setJson(mode === "json" ? { text: JSON.stringify(conf, null, 2) } : null);
  };

  /** @param {Param} param */
  const field = (param) => {
    const { name } = param;
    const unchanged = param.is_masked || !param.has_default ? undefined : param.default;
    return html`<${ParamField} key=${name} param=${param} value=${values.has(name) ? values.get(name) : unchanged}
      draft=${drafts.get(name)?.text} error=${drafts.get(name)?.error ?? (refusal?.name === name ? refusal.message : undefined)}
      onType=${(/** @type {string} */ text) => change(param, read(param, text), text)}
      onChoose=${(/** @type {unknown} */ value) => change(param, { value })} />`;
  };
  const jsonHint = lacking.length
    ? `The conf needs ${lacking.map(({ name }) => name).join(", ")}.`
    : params.length
      ? "A param that is left out takes its default."
      : "Optional. Tasks read it as dag_run.conf.";
  const others = [...values.keys()].filter((key) => !params.some(({ name }) => name === key));

  return {
    conf,
    isValid: !hasErrors && !lacking.length,
    needsInput: params.some(isRequired) || Boolean(refusal),
    /** Moves the server's complaint about a param to its field. @param {Error} error @returns {never} */
    explain(error) {
      const [, , name, reason] = ABOUT_A_PARAM.exec(error.message) ?? [];
      if (!params.some((param) => param.name === name)) throw error;
      setRefusal({ name, message: reason });
      throw new Error(`The param ${name} was refused. Correct it above.`);
    },
    fields: html`<div class="action-conf">
      ${
        params.length > 0 &&
        html`<div class="row"><h3 class="grow">Params</h3>
          <fieldset disabled=${hasErrors} title=${hasErrors ? "Correct the error first." : undefined}>
            <${Segmented} label="How to give the params" options=${MODES} value=${isJson ? "json" : "form"} onChange=${switchTo} />
          </fieldset>
        </div>`
      }
      ${
        isJson
          ? html`<${Field} label="Conf" hint=${jsonHint} error=${json?.error ?? (refusal ? `${refusal.name}: ${refusal.message}` : undefined)}>
              <textarea class="mono" rows=${params.length ? 8 : 3} spellcheck=${false} placeholder="{}"
                value=${json?.text ?? ""} onInput=${typed(changeJson)} />
            <//>`
          : html`<div class="action-fields">${params.map(field)}</div>
            ${others.length > 0 && html`<p class="muted">The JSON also gives ${others.join(", ")}.</p>`}`
      }
    </div>`,
  };
}
