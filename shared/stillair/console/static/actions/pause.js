import { api, Checkbox, ConfirmDialog, html, own, plural, Time, toast, useState, v2 } from "../ui.js";
import { Name, runDate, runState, Touched } from "./parts.js";

/**
 * @typedef {object} Effects
 * @property {{run_id: string, state: string}[]} unfinished_runs
 * @property {string | null} next_run_at
 * @property {boolean} is_scheduled_on_assets
 * @property {{date: string, partition_key: string | null}[] | null} due_runs
 * @property {boolean} has_more_due_runs
 * @property {Record<string, number>} missed_by_asset
 * @property {boolean} may_have_missed_more
 */

/** @param {string} dagId */
const effectsOn = (dagId) => () => api.get(own`/console/dags/${dagId}/pauseEffects`);

/** @param {Effects} effects */
const missedCount = (effects) =>
  Object.values(effects.missed_by_asset).reduce((sum, count) => sum + count, 0);

/** @param {import("./parts.js").DialogProps} props */
export function PauseDialog({ dagId, onClose, onDone }) {
  /** @param {Effects} effects */
  const render = ({ unfinished_runs: runs, next_run_at: next, is_scheduled_on_assets: onAssets }) => html`
    ${
      runs.length
        ? html`<p>Pausing holds up <strong>${plural(runs.length, "unfinished run")}</strong>. Tasks that are running finish, and no others start.</p>`
        : html`<p>No run is under way. One that is triggered meanwhile waits.</p>`
    }
    <${Touched} label="Unfinished runs" rows=${runs} render=${runState} />
    ${next && html`<p>The DAG's schedule makes no runs, starting with that of <${Time} value=${next} />.</p>`}
    ${onAssets && html`<p>The DAG misses the asset events that come meanwhile. You can replay them when you unpause it.</p>`}`;
  const announce = () => {
    toast(`Paused ${dagId}.`);
    onDone?.();
  };
  return html`<${ConfirmDialog} title=${`Pause ${dagId}`} onClose=${onClose} preview=${effectsOn(dagId)} renderPreview=${render}
    confirmLabel="Pause" confirm=${() => api.patch(v2`/dags/${dagId}`, { is_paused: true })} onDone=${announce} />`;
}

/** @param {import("./parts.js").DialogProps} props */
export function UnpauseDialog({ dagId, onClose, onDone }) {
  const [replays, setReplays] = useState(false);
  const confirm = async () => {
    await api.patch(v2`/dags/${dagId}`, { is_paused: false });
    if (!replays) return toast(`Unpaused ${dagId}.`);
    // The replay follows the unpause, so that no event can be missed between the two.
    try {
      const { events } = await api.post(own`/events/replay`, { dag_id: dagId, missed: true });
      toast(`Unpaused ${dagId}, and replayed ${plural(events.length, "event")}.`);
    } catch (error) {
      const how = `Run: stillair events replay --missed ${dagId}`;
      toast(
        `Unpaused ${dagId}, but its events were not replayed. ${/** @type {Error} */ (error).message} ${how}`,
        { tone: "bad" },
      );
    }
  };
  /** @param {Effects} effects */
  const render = (effects) => {
    const [runs, missed] = [effects.unfinished_runs, missedCount(effects)];
    return html`
      <p>${catchUp(effects)}</p>
      <${Touched} label="Runs that are due" rows=${effects.due_runs ?? []} render=${runDate} />
      ${runs.length > 0 && html`<p>Unpausing lets <strong>${plural(runs.length, "unfinished run")}</strong> go on.</p>`}
      <${Touched} label="Unfinished runs" rows=${runs} render=${runState} />
      ${
        missed > 0 &&
        html`<p>The DAG missed <strong>${effects.may_have_missed_more ? "at least " : ""}${plural(missed, "asset event")}</strong> while paused.</p>
          <${Touched} label="Missed events" rows=${Object.entries(effects.missed_by_asset)}
            render=${(/** @type {[string, number]} */ [asset, count]) => html`<${Name} text=${asset} /><span class="muted nowrap">${plural(count, "event")}</span>`} />
          <${Checkbox} checked=${replays} onChange=${setReplays}>Replay the missed events, which may start runs<//>`
      }`;
  };
  return html`<${ConfirmDialog} title=${`Unpause ${dagId}`} onClose=${onClose} preview=${effectsOn(dagId)} renderPreview=${render}
    confirmLabel=${replays ? "Unpause and replay" : "Unpause"} confirm=${confirm} onDone=${onDone} />`;
}

/** @param {Effects} effects */
function catchUp({ due_runs: due, has_more_due_runs: hasMore }) {
  if (!due) return "The DAG's timetable is your own code, so a worker will say which runs are due.";
  if (!due.length && !hasMore) return "No scheduled run is due.";
  return html`The DAG's schedule catches up with <strong>${hasMore ? "over " : ""}${plural(due.length, "run")}</strong>.`;
}
