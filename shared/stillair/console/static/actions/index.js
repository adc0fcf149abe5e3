// Buttons that open their own dialog. Any other property, such as `small` or `kind`, goes to the button.
import { DialogButton, html, loadStyles } from "../ui.js";
import { ClearDialog, MarkDialog } from "./amend.js";
import { BackfillDialog } from "./backfill.js";
import { PauseDialog, UnpauseDialog } from "./pause.js";
import { TriggerDialog } from "./trigger.js";

await loadStyles("actions/actions.css");

/** @typedef {{dagId: string, onDone?: () => void} & import("../components/controls.js").ButtonProps} DagProps */
/** @typedef {DagProps & import("./amend.js").Target} TargetProps `taskId` may be a group's. */

/** @param {unknown} dialog @param {object} props */
const opening = (dialog, props) => (/** @type {() => void} */ close) =>
  html`<${dialog} ...${props} onClose=${close} />`;

/** A button that is given a `label` has only its icon. @param {object & {label?: string}} button @param {string} text */
const textOf = (button, text) => (button.label ? undefined : text);

/** @param {DagProps} props */
export function TriggerButton({ dagId, onDone, ...button }) {
  return html`<${DialogButton} icon="play" children=${textOf(button, "Trigger")} ...${button}
    dialog=${opening(TriggerDialog, { dagId, onDone })} />`;
}

/** @param {DagProps & {isPaused: boolean}} props */
export function PauseButton({ dagId, isPaused, onDone, ...button }) {
  return html`<${DialogButton} icon=${isPaused ? "skip" : "pause"} children=${textOf(button, isPaused ? "Unpause" : "Pause")}
    ...${button} dialog=${opening(isPaused ? UnpauseDialog : PauseDialog, { dagId, onDone })} />`;
}

/** @param {TargetProps} props */
export function ClearButton({ dagId, runId, taskId, mapIndex, onDone, ...button }) {
  return html`<${DialogButton} icon="retry" children=${textOf(button, taskId ? "Clear" : "Clear run")} ...${button}
    dialog=${opening(ClearDialog, { dagId, runId, taskId, mapIndex, onDone })} />`;
}

/** @param {TargetProps} props */
export function MarkButton({ dagId, runId, taskId, mapIndex, onDone, ...button }) {
  return html`<${DialogButton} icon="check" children=${textOf(button, taskId ? "Mark" : "Mark run")} ...${button}
    dialog=${opening(MarkDialog, { dagId, runId, taskId, mapIndex, onDone })} />`;
}

/** @param {DagProps} props */
export function BackfillButton({ dagId, onDone, ...button }) {
  return html`<${DialogButton} icon="calendar" children=${textOf(button, "Backfill")} ...${button}
    dialog=${opening(BackfillDialog, { dagId, onDone })} />`;
}
