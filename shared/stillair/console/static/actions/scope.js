// What a clear or a mark applies to: a run, a group, a task or one instance.
import { api, html, instanceName, own, useState } from "../ui.js";
import { typed } from "./parts.js";

/** @typedef {{dagId: string, runId: string, taskId?: string, mapIndex?: number | null}} Target */
/** @typedef {{dag_id: string | null, run_id: string | null, task_id: string, map_index: number, state: string, new_state: string}} Change */
/**
 * @typedef {object} Effects
 * @property {boolean} changes_anything
 * @property {Change[]} instances The first few hundred.
 * @property {Record<string, number>} counts_by_new_state
 * @property {number} running_count
 * @property {boolean} is_group
 * @property {boolean} has_markers
 * @property {string[]} groups Those that the task is in, the innermost first.
 * @property {boolean} is_paused
 * @property {boolean} is_held
 * @property {string | null} old_code
 * @property {string[]} failed_upstream
 * @property {number} version
 * @property {number} latest_version
 * @property {boolean} has_later_code Also if only the folder's other files differ, which makes no version.
 * @property {string[]} added_tasks
 * @property {string[]} removed_tasks
 */

/** @param {Effects} effects */
const stayLabel = ({ version, latest_version: latest }) =>
  version === latest ? "Keep the run's own files" : `Stay on version ${version}`;

/** The target, which the user may widen to all of a task's instances or to a group around it. @param {Target} target */
export function useScope({ dagId, runId, taskId: first = "", mapIndex: firstIndex }) {
  const [at, setAt] = useState(0);
  // The first preview is kept, so that the controls which depend on it stay while the next one loads.
  const [opening, setOpening] = useState(/** @type {Effects | null} */ (null));
  const index = firstIndex ?? -1;
  const choices = [
    { taskId: first, mapIndex: index, label: index >= 0 ? "This instance" : "This task" },
    ...(index >= 0 ? [{ taskId: first, mapIndex: -1, label: "All of its instances" }] : []),
    ...(opening?.groups ?? []).map((id) => ({ taskId: id, mapIndex: -1, label: `The group ${id}` })),
  ];
  const { taskId, mapIndex } = choices[at];
  return {
    taskId,
    mapIndex,
    name: taskId ? instanceName(taskId, mapIndex) : "the run",
    hasMarkers: Boolean(opening?.has_markers),
    stayLabel: opening?.has_later_code ? stayLabel(opening) : null,
    /** @param {object} options @returns {Promise<Effects>} */
    effects(options) {
      const query = { task_id: taskId, map_index: mapIndex, ...options };
      /** @param {object} [changes] */
      const ask = async (changes) => {
        const found = await api.get(own`/console/dags/${dagId}/runs/${runId}/amendmentEffects`, {
          ...query,
          ...changes,
        });
        setOpening((earlier) => earlier ?? found);
        return found;
      };
      return ask().catch(async (error) => {
        // The way past a refusal may be a control that only a preview tells of. This one asks the least.
        if (!opening) await ask({ recursive: false, original_version: true }).catch(() => {});
        throw error;
      });
    },
    subject: html`<p class="muted action-subject">${dagId} · ${runId}</p>
      ${
        choices.length > 1 &&
        html`<select class="action-scope" aria-label="Applies to" value=${String(at)} onChange=${typed((text) => setAt(Number(text)))}>
          ${choices.map(({ label }, number) => html`<option value=${number}>${label}</option>`)}
        </select>`
      }`,
  };
}
