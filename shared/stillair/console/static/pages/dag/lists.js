import {
  Await,
  Card,
  Duration,
  dagLink,
  Empty,
  html,
  offsetOf,
  Pager,
  runLink,
  Segmented,
  StateBadge,
  sentence,
  setQuery,
  shortName,
  Table,
  Time,
  useApi,
  v2,
} from "../../ui.js";

/** @typedef {{dagId: string, query: Record<string, string>}} TabProps */
/** @typedef {import("../../components/table.js").Column<any>[]} Columns */

const PER_PAGE = 25;
const STATES = ["all", "queued", "running", "success", "failed"].map((id) => ({ id, label: sentence(id) }));

/** A page of one of the API's lists. @param {{path: string, filters: import("../../core/api.js").Query, field: string, label: string, columns: Columns, query: Record<string, string>, empty: unknown}} props */
function List({ path, filters, field, label, columns, query, empty }) {
  const offset = offsetOf(query.offset);
  const list = useApi(
    path,
    { ...filters, limit: PER_PAGE, offset },
    { poll: true, every: 5_000, keep: true },
  );
  return html`<${Await} of=${list}>${() => html`<${Card} flush>
    <${Table} label=${label} columns=${columns} rows=${list.data[field]} empty=${empty} />
    <${Pager} offset=${offset} limit=${PER_PAGE} total=${list.data.total_entries} onChange=${(/** @type {number} */ next) => setQuery({ offset: next || null })} />
  <//>`}<//>`;
}

/** @param {string | null} text */
const orDash = (text) => text ?? html`<span class="muted absent">–</span>`;

/** @param {string} dagId @param {number} version */
const sourceLink = (dagId, version) =>
  html`<a href=${dagLink(dagId, { tab: "source", version })}>v${version}</a>`;

/** @param {TabProps} props */
export function Runs({ dagId, query }) {
  /** @type {Columns} */
  const columns = [
    { title: "State", class: "tight bare", cell: (run) => html`<${StateBadge} state=${run.state} />` },
    {
      title: "Run",
      class: "name lead",
      width: "34%",
      cell: (run) =>
        html`<a href=${runLink(dagId, run.dag_run_id)} >${run.dag_run_id}</a>${run.note && html`<p class="muted dag-note">${run.note}</p>`}`,
    },
    { title: "Type", class: "nowrap", cell: (run) => sentence(run.run_type) },
    {
      title: "Partition or logical date",
      cell: (run) => run.partition_key ?? html`<${Time} value=${run.logical_date} />`,
    },
    { title: "Started", cell: (run) => html`<${Time} value=${run.start_date} />` },
    {
      title: "Duration",
      class: "number",
      cell: (run) => html`<${Duration} start=${run.start_date} end=${run.end_date} />`,
    },
    {
      title: "Version",
      class: "number",
      cell: ({ dag_versions: [version] }) => version && sourceLink(dagId, version.version_number),
    },
  ];
  return html`<div class="row">
      <${Segmented} label="State" options=${STATES} value=${query.state ?? "all"}
        onChange=${(/** @type {string} */ id) => setQuery({ state: id !== "all" && id, offset: null })} />
    </div>
    <${List} label="Runs" path=${v2`/dags/${dagId}/dagRuns`} filters=${{ order_by: "-run_after", state: query.state }} field="dag_runs"
      columns=${columns} query=${query} empty=${html`<${Empty} title=${query.state ? "No recent run is in this state" : "No runs yet"} icon="play" />`} />`;
}

/** @type {Record<string, string>} */
const CHANGES = {
  added: "Added",
  changed: "Its own code",
  rebundled: "Only other files",
  restored: "Rolled back",
};

/** @param {TabProps} props */
export function Versions({ dagId, query }) {
  /** @type {Columns} */
  const columns = [
    { title: "Version", width: "90px", cell: (version) => sourceLink(dagId, version.version_number) },
    { title: "Published", width: "200px", cell: (version) => html`<${Time} value=${version.created_at} />` },
    {
      title: "Change",
      cell: ({ change }) =>
        html`<span class=${change === "rebundled" ? "muted" : ""}>${CHANGES[change]}</span>`,
    },
    { title: "From", cell: (version) => version.bundle_name },
    { title: "Bundle", class: "name mono", width: "30%", cell: (version) => version.bundle_version },
  ];
  return html`<${List} label="Versions" path=${v2`/dags/${dagId}/dagVersions`} filters=${{ order_by: "-version_number" }}
    field="dag_versions" columns=${columns} query=${query} />`;
}

/** @param {{extra: string}} change */
function outcome({ extra }) {
  const { status, exit_status: exit } = JSON.parse(extra);
  if (exit !== undefined)
    return html`<${StateBadge} state=${exit ? "failed" : "success"} label=${exit ? `Exited with ${exit}` : "Made"} />`;
  if (status === null) return html`<${StateBadge} state="missing" label="Unknown" />`;
  return html`<${StateBadge} state=${status < 400 ? "success" : "failed"} label=${status < 400 ? "Made" : `${status < 500 ? "Refused" : "Failed"} (${status})`} />`;
}

/** @param {{extra: string}} change */
function request({ extra }) {
  const { status: _, exit_status: _exit, command: _command, ...rest } = JSON.parse(extra);
  const text = JSON.stringify(rest);
  return html`<details><summary class="clip mono muted">${text}</summary><pre class="lines">${JSON.stringify(rest, null, 2)}</pre></details>`;
}

/** @param {{event: string, extra: string}} change */
function what({ event, extra }) {
  const { command } = JSON.parse(extra);
  return command ? html`<code>${command}</code>` : sentence(event).replace(/\bdag\b/, "DAG");
}

/** @param {TabProps} props */
export function Changes({ dagId, query }) {
  /** @type {Columns} */
  const columns = [
    { title: "When", class: "tight", cell: ({ when }) => html`<${Time} value=${when} />` },
    {
      title: "Who",
      class: "name",
      width: "15%",
      cell: ({ owner }) => html`<span title=${owner}>${shortName(owner)}</span>`,
    },
    { title: "What", class: "name lead", width: "18%", cell: what },
    {
      title: "Run",
      class: "name",
      width: "22%",
      cell: ({ run_id }) =>
        orDash(run_id && html`<a href=${runLink(dagId, run_id)} title=${run_id}>${run_id}</a>`),
    },
    { title: "Request", class: "clip whole bare dag-request", cell: request },
    { title: "Outcome", class: "tight bare", cell: outcome },
  ];
  const empty = html`<${Empty} title="No changes yet">What is done through the console, the API or a command is listed here, with who did it.<//>`;
  return html`<${List} label="Changes" path=${v2`/eventLogs`} filters=${{ dag_id: dagId, order_by: "-when" }} field="event_logs"
    columns=${columns} query=${query} empty=${empty} />`;
}
