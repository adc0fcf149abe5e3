import { BackfillButton, PauseButton, TriggerButton } from "../actions/index.js";
import {
  Await,
  Boundary,
  Button,
  dagLink,
  html,
  link,
  loadStyles,
  Notice,
  own,
  Page,
  StateBadge,
  sentence,
  Tabs,
  Time,
  useApi,
  v2,
} from "../ui.js";
import { Details, Source } from "./dag/about.js";
import { Board } from "./dag/board.js";
import { Changes, Runs, Versions } from "./dag/lists.js";

await loadStyles("pages/dag/dag.css");

const VIEWS = {
  grid: Board,
  graph: Board,
  runs: Runs,
  source: Source,
  versions: Versions,
  details: Details,
  changes: Changes,
};
const CRUMBS = [{ label: "DAGs", href: "#/" }];

/** @param {any} dag */
function subtitle(dag) {
  const next =
    dag.next_dagrun_run_after && html`Next run <${Time} relative value=${dag.next_dagrun_run_after} />`;
  const parts = [dag.description, dag.timetable_summary ?? "Run by hand", next].filter(Boolean);
  return html`<div class="row dag-subtitle">${parts.map((part) => html`<span class="clip" title=${typeof part === "string" ? part : undefined}>${part}</span>`)}</div>`;
}

/** @param {any} dag */
const badges = (dag) => html`
  ${dag.is_stale ? html`<${StateBadge} state="removed" />` : dag.is_paused && html`<${StateBadge} state="paused" />`}
  ${dag.has_import_errors && html`<a href="#/"><${StateBadge} state="unhealthy" label="The DAG's file no longer loads" /></a>`}`;

/** @param {any} dag */
const actions = ({ dag_id: dagId, ...dag }) => html`
  ${dag.timetable_partitioned && html`<${Button} kind="quiet" icon="calendar" href=${link("/partitions", { dag: dagId })}>Partitions<//>`}
  <${Button} kind="quiet" icon="layers" href=${link("/lineage", { dag: dagId })}>Lineage<//>
  ${
    !dag.is_stale &&
    html`${dag.is_backfillable && html`<${BackfillButton} dagId=${dagId} />`}
      <${PauseButton} dagId=${dagId} isPaused=${dag.is_paused} />
      <${TriggerButton} kind="primary" dagId=${dagId} />`
  }`;

/** @param {{dagId: string}} props */
function PauseReason({ dagId }) {
  const reason = useApi(own`/console/dags/${dagId}/pauseEffects`, {}, { once: true }).data?.pause_reason;
  return reason && html`<${Notice} tone="warn">${reason}<//>`;
}

/** @param {import("../core/router.js").PageProps} props */
export default function Dag({ params: { dagId }, query }) {
  const loaded = useApi(v2`/dags/${dagId}`, {}, { poll: true, every: 10_000 });
  const dag = loaded.data;
  const [tab, View] = Object.entries(VIEWS).find(([id]) => id === query.tab) ?? ["grid", Board];
  const { run, groups, toggled } = query;
  const tabs = Object.keys(VIEWS).map((id) => ({
    id,
    label: sentence(id),
    href: dagLink(dagId, { tab: id, run, groups, toggled }),
  }));
  return html`<${Page} title=${dag?.dag_display_name ?? dagId} crumbs=${CRUMBS} fill=${View === Board}
    badges=${dag && badges(dag)} subtitle=${dag && subtitle(dag)} actions=${dag && actions(dag)}>
    <${Await} of=${loaded}>${() => html`
      ${dag.is_paused && dag.max_consecutive_failed_dag_runs > 0 && html`<${PauseReason} dagId=${dagId} />`}
      <${Tabs} tabs=${tabs} current=${tab} />
      <${Boundary}><${View} dagId=${dagId} dag=${dag} query=${query} publishedAt=${dag.last_parsed_time} isGraph=${tab === "graph"} /><//>`}
    <//>
  <//>`;
}
