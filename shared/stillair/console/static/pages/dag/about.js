import { Await, Card, Code, Facts, html, link, linkHere, Table, Time, useApi, v2 } from "../../ui.js";

/** @typedef {import("./lists.js").TabProps & {dag: any}} Props */

/** @param {Props} props */
export function Source({ dagId, dag, query }) {
  const source = useApi(v2`/dagSources/${dagId}`, { version_number: query.version });
  const language = /\.(ya?ml|json)$/.test(dag.fileloc) ? "yaml" : "python";
  return html`<${Await} of=${source}>${() => html`
    <div class="row">
      <strong class="clip">${dag.fileloc}</strong>
      <span class="muted nowrap">Version ${source.data.version_number}</span>
      ${query.version && html`<a href=${linkHere({ version: null })}>Show the latest</a>`}
    </div>
    <${Code} label="Source" text=${source.data.content ?? ""} language=${language} numbered />`}<//>`;
}

/** @type {import("../../components/table.js").Column<[string, any]>[]} */
const PARAM_COLUMNS = [
  { title: "Name", class: "nowrap", cell: ([name]) => name },
  { title: "Default", class: "mono", cell: ([, param]) => JSON.stringify(param.value) },
  { title: "Description", cell: ([, param]) => param.description },
];

/** @param {any} dag @returns {[string, unknown][]} */
const factsOf = (dag) => [
  ["Id", dag.dag_id],
  ["Description", dag.description],
  ["Owners", dag.owners.join(", ")],
  [
    "Tags",
    dag.tags.length > 0 &&
      html`<span class="row wrap">${dag.tags.map((/** @type {{name: string}} */ { name }) => html`<a class="tag" href=${link("/", { tag: name })}>${name}</a>`)}</span>`,
  ],
  ["Schedule", dag.timetable_summary ?? "By hand"],
  ["Time zone", dag.timezone],
  ["Start date", dag.start_date && html`<${Time} value=${dag.start_date} />`],
  ["End date", dag.end_date && html`<${Time} value=${dag.end_date} />`],
  ["Catches up", dag.catchup ? "Yes" : "No"],
  ["Runs at once", dag.max_active_runs],
  ["Tasks at once in a run", dag.max_active_tasks],
  ["Run timeout", dag.dag_run_timeout],
  ["File", dag.fileloc],
  ["Published from", dag.bundle_name],
  ["Published", dag.last_parsed_time && html`<${Time} value=${dag.last_parsed_time} />`],
];

/** @param {Props} props */
export function Details({ dagId }) {
  const details = useApi(v2`/dags/${dagId}/details`);
  /** @param {any} dag */
  const draw = (dag) => {
    const params = Object.entries(dag.params ?? {});
    return html`<div class="columns">
      <${Card} title="Settings"><${Facts} items=${factsOf(dag)} /><//>
      <div class="stack">
        ${dag.doc_md && html`<${Card} title="Documentation"><p class="lines">${dag.doc_md}</p><//>`}
        ${params.length > 0 && html`<${Card} title="Params" flush><${Table} label="Params" columns=${PARAM_COLUMNS} rows=${params} /><//>`}
      </div>
    </div>`;
  };
  return html`<${Await} of=${details}>${draw}<//>`;
}
