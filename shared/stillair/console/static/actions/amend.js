// Clearing and marking a run, a group or a task.
import {
  api,
  Checkbox,
  ConfirmDialog,
  html,
  Icon,
  instanceName,
  lookOf,
  Notice,
  navigate,
  plural,
  runLink,
  Segmented,
  StateBadge,
  toast,
  useState,
  v2,
} from "../ui.js";
import { Caveats, Name, Touched } from "./parts.js";
import { useScope } from "./scope.js";

/** @typedef {import("./scope.js").Target & import("./parts.js").DialogProps} Props */
/** @typedef {import("./scope.js").Change} Change */
/** @typedef {import("./scope.js").Effects} Effects */

const NAMED = 8;
/** @type {Record<string, string>} */
const AFTER_A_MARK = {
  success: "Tasks that wait for it go on if their trigger rules are met. A mark sends no asset event.",
  failed: "Tasks that need it to succeed do not run, and become upstream failed.",
  skipped: "Tasks that need it to succeed are skipped too.",
};

/** @param {string[]} ids */
const some = (ids) =>
  ids.slice(0, NAMED).join(", ") + (ids.length > NAMED ? ` and ${plural(ids.length - NAMED, "other")}` : "");

/** @param {Effects} effects */
const countOf = (effects) =>
  Object.values(effects.counts_by_new_state).reduce((sum, count) => sum + count, 0);

/** @param {Effects} effects */
const changesAnything = (effects) => effects.changes_anything;

/** The tasks' states are left out, since they keep changing in a run that is under way. @param {Effects} effects */
const touches = (effects) => [effects.latest_version, countOf(effects), effects.instances.map(nameOf)];

/** A task that an ExternalTaskMarker leads to is named with its DAG and run. @param {Change} change */
const nameOf = (change) =>
  [change.dag_id, change.run_id, instanceName(change.task_id, change.map_index)].filter(Boolean).join(" · ");

/** Named checkboxes. @template {Record<string, boolean>} T @param {T} initial */
function useSwitches(initial) {
  const [on, setOn] = useState(initial);
  /** @param {keyof T} name @param {string} label */
  const box = (name, label) =>
    html`<${Checkbox} checked=${on[name]} onChange=${(/** @type {boolean} */ isOn) => setOn({ ...on, [name]: isOn })}>${label}<//>`;
  return { on, box };
}

/** @param {Props} props */
export function ClearDialog({ onClose, onDone, ...target }) {
  const { dagId, runId } = target;
  const scope = useScope(target);
  const { taskId, mapIndex, name, stayLabel, hasMarkers } = scope;
  const { on, box } = useSwitches({
    upstream: false,
    downstream: Boolean(taskId),
    recursive: Boolean(taskId),
    only_failed: false,
    original_version: false,
  });
  /** @param {Effects} effects */
  const confirm = async (effects) => {
    const shared = {
      dry_run: false,
      only_failed: on.only_failed,
      run_on_latest_version: !on.original_version,
    };
    const tasks = { task_ids: [mapIndex >= 0 ? [taskId, mapIndex] : taskId] };
    const relatives = {
      include_upstream: on.upstream,
      include_downstream: on.downstream,
      include_downstream_dags: on.recursive,
    };
    await (taskId
      ? api.post(v2`/dags/${dagId}/clearTaskInstances`, {
          ...shared,
          ...tasks,
          ...relatives,
          dag_run_id: runId,
        })
      : api.post(v2`/dags/${dagId}/dagRuns/${runId}/clear`, shared));
    toast(`Cleared ${plural(countOf(effects), "task")}.`);
    // The task's own page has nothing left to show.
    if (effects.removed_tasks.includes(taskId)) navigate(runLink(dagId, runId));
  };
  /** @param {Effects} effects */
  const render = (effects) => {
    if (!effects.changes_anything)
      return html`<p>${on.only_failed ? "None of these tasks has failed" : "The run has none of these tasks"}, so there is nothing to clear.</p>`;
    const { added_tasks: added, removed_tasks: removed, failed_upstream: failed } = effects;
    /** @param {Change} each */
    const isLost = (each) => !each.dag_id && removed.includes(each.task_id);
    const moves = effects.version !== effects.latest_version && !on.original_version;
    const getsFiles = effects.has_later_code && !moves && !on.original_version;
    return html`<p>This action clears <strong>${plural(countOf(effects), "task")}</strong>${effects.instances.some(isLost) ? ". Those that the latest version still has run again" : ", to run again"}.${stopping(effects)}</p>
      <${Touched} label="Tasks" rows=${effects.instances} total=${countOf(effects)}
        render=${(/** @type {Change} */ each) => html`<${Name} text=${nameOf(each)} /><${StateBadge} state=${isLost(each) ? "removed" : each.state} />`} />
      ${
        moves &&
        html`<p>The run moves from version ${effects.version} to ${effects.latest_version}.${
          added.length > 0 && ` The run gains ${some(added)}.`
        }${removed.length > 0 && ` The run loses ${some(removed)}.`}</p>`
      }
      ${getsFiles && html`<p>The run stays on version ${effects.version}, and gets the latest of the DAG folder's other files.</p>`}
      ${failed.length > 0 && html`<${Notice} tone="warn">This leaves ${some(failed)} failed, so the tasks that depend on that will not run. To clear every failure at once, clear the run with Only failed.<//>`}
      <${Caveats} of=${{ ...effects, old_code: !moves && effects.version !== effects.latest_version ? null : effects.old_code }} />`;
  };
  return html`<${ConfirmDialog} title=${`Clear ${name}`} onClose=${onClose}
    deps=${[name, on]} preview=${() => scope.effects({ action: "clear", ...on })}
    renderPreview=${render} touches=${touches} canConfirm=${changesAnything} confirm=${confirm} onDone=${onDone}
    confirmLabel=${(/** @type {Effects | undefined} */ effects) => (effects?.changes_anything ? `Clear ${plural(countOf(effects), "task")}` : "Clear")}>
    ${scope.subject}
    <div class="action-options">
      ${taskId && [box("upstream", "Upstream"), box("downstream", "Downstream")]}
      ${taskId && hasMarkers && box("recursive", "Other DAGs, by their markers")}
      ${box("only_failed", "Only failed")}
      ${stayLabel && box("original_version", stayLabel)}
    </div>
  <//>`;
}

/** @param {Props} props */
export function MarkDialog({ onClose, onDone, ...target }) {
  const { dagId, runId } = target;
  const scope = useScope(target);
  const { taskId, mapIndex, name } = scope;
  const [state, setState] = useState("success");
  const { on, box } = useSwitches({ upstream: false, downstream: false });
  const states = ["success", "failed", ...(taskId ? ["skipped"] : [])];
  /** @param {Effects} effects */
  const confirm = async (effects) => {
    const run = v2`/dags/${dagId}/dagRuns/${runId}`;
    const body = { new_state: state, include_upstream: on.upstream, include_downstream: on.downstream };
    const place = `${run}/${effects.is_group ? "taskGroupInstances" : "taskInstances"}/${encodeURIComponent(taskId)}`;
    await (taskId
      ? api.patch(mapIndex >= 0 ? `${place}/${mapIndex}` : place, body)
      : api.patch(run, { state }));
    toast(`Marked ${name} ${state}.`);
  };
  /** @param {Effects} effects */
  const render = (effects) => {
    if (!effects.changes_anything)
      return html`<p>${taskId ? "Each task" : "The run"} has that state already, so there is nothing to mark.</p>`;
    const { [state]: marked = 0, none: cleared = 0 } = effects.counts_by_new_state;
    const count = countOf(effects);
    const summary = taskId
      ? html`This action marks <strong>${plural(marked, "task")}</strong> ${state}${
          cleared > 0 && `, and clears ${plural(cleared, "failed task")} downstream`
        }.`
      : html`This action marks <strong>the run</strong> ${state}, and ${count ? `ends its ${plural(count, "unfinished task")}` : "changes no task"}.`;
    return html`<p>${summary}${stopping(effects)} ${taskId && AFTER_A_MARK[state]}</p>
      <${Touched} label="Tasks" rows=${effects.instances} total=${count} render=${transition} />
      ${taskId && state === "success" && html`<${Caveats} of=${effects} />`}`;
  };
  return html`<${ConfirmDialog} title=${`Mark ${name}`} onClose=${onClose} deps=${[name, state, on]} danger=${state === "failed"}
    preview=${() => scope.effects({ action: state, ...on })} renderPreview=${render} canConfirm=${changesAnything}
    touches=${touches} confirmLabel=${`Mark ${state}`} confirm=${confirm} onDone=${onDone}>
    ${scope.subject}
    <div class="action-options">
      <${Segmented} label="New state" value=${state} onChange=${setState} options=${states.map((id) => ({ id, label: lookOf(id).label }))} />
      ${taskId && [box("upstream", "Upstream"), box("downstream", "Downstream")]}
    </div>
  <//>`;
}

/** @param {Change} change */
const transition = (change) => html`<${Name} text=${instanceName(change.task_id, change.map_index)} />
  <${StateBadge} state=${change.state} />
  <span class="muted action-arrow" role="img" aria-label="becomes"><${Icon} name="right" /></span>
  <span class="action-outcome"><${StateBadge} state=${change.new_state} label=${change.new_state === "none" ? "Cleared" : undefined} /></span>`;

/** @param {Effects} effects */
const stopping = ({ running_count: count }) =>
  count > 0 && ` Stillair first stops ${plural(count, "running task")}.`;
