import { wallTime } from "../pages/partitions/walls.js";
import {
  api,
  Checkbox,
  ConfirmDialog,
  Dialog,
  Field,
  html,
  link,
  Prose,
  plural,
  StateBadge,
  toast,
  useState,
  v2,
} from "../ui.js";
import { useConf } from "./conf-form.js";
import { Caveats, Name, Touched, typed } from "./parts.js";
import { WithRunForm } from "./run-form.js";

/** @typedef {{action: string, state: string | null, logical_date: string, partition_key: string | null}} Planned */
/** @typedef {{backfills: Planned[], total_entries: number, passed_over: number, notes: string[]}} Plan */

/** @type {Record<string, string>} */
export const REPROCESSING = {
  none: "Leave them",
  failed: "Redo the failed ones",
  completed: "Redo all that ended",
};
const MOST_AT_ONCE = 500;

/** @param {import("./parts.js").DialogProps} props */
export function BackfillDialog(props) {
  return html`<${WithRunForm} ...${props} title=${`Backfill ${props.dagId}`} dialog=${BackfillForm} />`;
}

/** @param {import("./run-form.js").RunFormProps} props */
function BackfillForm({ dagId, title, form, onClose, onDone }) {
  const params = useConf(form.params);
  const [hasTimes, setHasTimes] = useState(false);
  const [given, setGiven] = useState({ from: "", to: "", reprocess: "none", atOnce: "10", backwards: false });
  if (form.backfill_refusal) {
    return html`<${Dialog} title=${title} onClose=${onClose}><p><${Prose} text=${form.backfill_refusal} /></p><//>`;
  }
  /** @param {Partial<typeof given>} changes */
  const give = (changes) => setGiven({ ...given, ...changes });
  /** @param {boolean} isOn */
  const switchTimes = (isOn) => {
    /** @param {string} text @param {string} time */
    const recast = (text, time) => text && text.slice(0, 10) + (isOn ? time : "");
    setHasTimes(isOn);
    give({ from: recast(given.from, "T00:00"), to: recast(given.to, "T23:59") });
  };
  const atOnce = Number(given.atOnce);
  const atOnceError =
    !(Number.isInteger(atOnce) && atOnce >= 1 && atOnce <= MOST_AT_ONCE) && `Give 1 to ${MOST_AT_ONCE}.`;
  const rangeError = given.from && given.to && given.to < given.from && "The end is before the start.";
  // A year that is still being typed, such as 0020, is no date yet.
  const hasRange = given.from >= "1900" && given.to >= "1900";
  const isReady = hasRange && !rangeError && !atOnceError && params.isValid;
  const body = {
    dag_id: dagId,
    from_date: given.from,
    to_date: given.to,
    reprocess_behavior: given.reprocess,
    max_active_runs: atOnce,
    run_backwards: given.backwards,
    dag_run_conf: params.conf,
  };
  /** @param {{id: number}} made */
  const announce = ({ id }) => {
    toast(`Started backfill ${id}.`, { href: link("/backfills", { id }), linkLabel: "Follow it" });
    onDone?.();
  };
  const dates = {
    type: hasTimes ? "datetime-local" : "date",
    max: hasTimes ? "2999-12-31T23:59" : "2999-12-31",
  };

  return html`<${ConfirmDialog} title=${title} wide=${form.params.length > 4} onClose=${onClose} deps=${[body, isReady]}
    preview=${isReady ? () => api.post(v2`/backfills/dry_run`, body).catch(params.explain) : null} renderPreview=${(/** @type {Plan} */ plan) => renderPlan(plan, form.backfill_zone ?? "UTC")}
    touches=${(/** @type {Plan} */ plan) => plan.backfills.map((run) => [run.action, run.logical_date, run.partition_key])}
    canConfirm=${(/** @type {Plan} */ plan) => plan.total_entries > 0} confirm=${() => api.post(v2`/backfills`, body)} onDone=${announce}
    confirmLabel=${(/** @type {Plan | undefined} */ plan) => (plan?.total_entries ? `Start ${plural(plan.total_entries, "run")}` : "Start")}>
    <div class="action-pair">
      <${Field} label="From" hint=${`In ${form.backfill_zone}. Both ends count.`}>
        <input autofocus ...${dates} value=${given.from} onInput=${typed((from) => give({ from }))} />
      <//>
      <${Field} label="To" error=${hasRange && rangeError}>
        <input ...${dates} value=${given.to} onInput=${typed((to) => give({ to }))} />
      <//>
      <${Field} label="Runs that exist">
        <select value=${given.reprocess} onChange=${typed((reprocess) => give({ reprocess }))}>
          ${Object.entries(REPROCESSING).map(([id, label]) => html`<option value=${id}>${label}</option>`)}
        </select>
      <//>
      <${Field} label="Runs at once" error=${atOnceError}>
        <input type="number" value=${given.atOnce} onInput=${typed((text) => give({ atOnce: text }))} />
      <//>
    </div>
    <div class="action-options">
      <${Checkbox} checked=${hasTimes} onChange=${switchTimes}>Give times<//>
      <${Checkbox} checked=${given.backwards} onChange=${(/** @type {boolean} */ backwards) => give({ backwards })}>Latest first<//>
    </div>
    <details class="action-more" open=${params.needsInput || undefined}>
      <summary>${form.params.length ? "Params and conf" : "Conf"}</summary>${params.fields}
    </details>
    <${Caveats} of=${form} />
    ${!isReady && html`<section class="preview muted">${hasRange ? "Complete the form" : "Give both ends"} to see the runs that it would make.</section>`}
  <//>`;
}

/** The dates are in the zone in which the range was typed. @param {Plan} plan @param {string} zone */
function renderPlan({ backfills: runs, passed_over: left, notes }, zone) {
  const redone = runs.filter((run) => run.action === "redo").length;
  const made = runs.length - redone;
  const wall = wallTime(zone);
  const parts = [
    made > 0 && html`The backfill makes <strong>${plural(made, "run")}</strong>. `,
    redone > 0 && html`The backfill clears and redoes <strong>${plural(redone, "run")}</strong>. `,
    !runs.length && "There is nothing to run. ",
    left > 0 && `The backfill leaves ${plural(left, "existing run")} alone.`,
  ];
  /** @param {Planned} run */
  const row = (run) => html`<${Name} text=${run.partition_key ?? `${wall(run.logical_date)} ${zone}`} />
    ${run.state && html`<${StateBadge} state=${run.state} />`}<span class="muted nowrap">${run.action === "redo" ? "Redo" : "New"}</span>`;
  return html`<p>${parts}</p>${notes.map((note) => html`<p class="muted"><${Prose} text=${note} /></p>`)}
    <${Touched} label="Runs" rows=${runs} render=${row} />`;
}

/** @param {{id: number, onClose: () => void}} props */
export function CancelBackfillDialog({ id, onClose }) {
  /** @param {import("../pages/backfills.js").Backfill} backfill */
  const render = ({ progress, dag_id: dagId, completed_at: ended }) => {
    if (ended) return html`<p>The backfill has ended, so there is nothing to cancel.</p>`;
    const unmade = progress.planned - progress.created - progress.redone - progress.passed_over;
    return html`<p>Cancelling fails <strong>${plural(progress.active_runs.length, "unfinished run")}</strong> of ${dagId}${
      unmade > 0 && html`, and never starts <strong>${plural(unmade, "other")}</strong>`
    }. Runs that have ended stay as they are.</p>
      <${Touched} label="Unfinished runs" rows=${progress.active_runs} render=${(/** @type {string} */ run) => html`<${Name} text=${run} />`} />`;
  };
  return html`<${ConfirmDialog} title=${`Cancel backfill ${id}`} onClose=${onClose} danger preview=${() => api.get(v2`/backfills/${id}`)}
    renderPreview=${render} canConfirm=${(/** @type {{completed_at: string | null}} */ backfill) => !backfill.completed_at}
    closeLabel="Keep it" confirmLabel="Cancel the backfill" confirm=${() => api.put(v2`/backfills/${id}/cancel`)} onDone=${() => toast(`Cancelled backfill ${id}.`)} />`;
}
