import { ClearButton, MarkButton } from "../../actions/index.js";
import { Why } from "../../components/why.js";
import {
  Boundary,
  Button,
  Card,
  CopyButton,
  Duration,
  dagLink,
  Facts,
  formatDuration,
  html,
  Icon,
  link,
  linkHere,
  lookOf,
  StateBadge,
  StateMark,
  sentence,
  Time,
  taskLink,
  useState,
} from "../../ui.js";
import { describe } from "./grid.js";
import { cellOf, PRECEDENCE, runName, secondsOf } from "./runs.js";

/** @typedef {import("./runs.js").GridRun} GridRun */

const NOTABLE = ["failed", "up_for_retry", "running", "up_for_reschedule"];
const TASKS_LISTED = 6;

/** @param {{dagId: string, run?: GridRun, task: import("./tree.js").Task}} props */
function TaskCard({ dagId, run, task }) {
  const cell = cellOf(run, [task.task_id]);
  const close = html`<${Button} kind="quiet" small icon="cross" label="Close" href=${linkHere({ task: null })} />`;
  /** @type {[string, unknown][]} */
  const facts = [
    ["State", cell && describe(cell)],
    ["Operator", task.operator],
    ["Trigger rule", task.trigger_rule],
  ];
  return html`<${Card} title=${task.display_name ?? task.task_id} actions=${close}>
    <${Facts} items=${facts} />
    ${
      run &&
      html`<div class="row wrap">
        <${Button} href=${taskLink(dagId, run.run_id, task.task_id, { map: cell?.map_index })}>Open the task<//>
        <${ClearButton} dagId=${dagId} runId=${run.run_id} taskId=${task.task_id} />
        <${MarkButton} dagId=${dagId} runId=${run.run_id} taskId=${task.task_id} />
      </div>`
    }
  <//>`;
}

/** @param {{dagId: string, run: GridRun}} props */
function RunCard({ dagId, run }) {
  const cells = Object.entries(run.cells ?? {});
  /** @param {string} state */
  const inState = (state) => cells.filter(([, cell]) => cell.state === state);
  const counts = PRECEDENCE.filter((state) => inState(state).length).map((state) => {
    const count = inState(state).length;
    return html`<span class="nowrap"><${StateMark} state=${state} label="${count} ${lookOf(state).label.toLowerCase()}" /> ${count}</span>`;
  });
  /** @type {[string, unknown][]} */
  const facts = [
    [
      "Run",
      html`<span class="row dag-run-id"><span class="clip" title=${run.run_id}>${run.run_id}</span><${CopyButton} text=${run.run_id} label="Copy the run's id" /></span>`,
    ],
    ["Type", sentence(run.run_type)],
    [
      "Partition",
      run.partition_key &&
        html`<a href=${link("/partitions", { dag: dagId, key: run.partition_key })}>${run.partition_key}</a>`,
    ],
    ["Started", run.started_at && html`<${Time} value=${run.started_at} />`],
    ["Duration", run.started_at && html`<${Duration} start=${run.started_at} end=${run.ended_at} />`],
    ["Version", html`<a href=${dagLink(dagId, { tab: "source", version: run.version })}>v${run.version}</a>`],
    ["Tasks", counts.length > 0 && html`<span class="row wrap">${counts}</span>`],
  ];
  const notable = NOTABLE.flatMap(inState).slice(0, TASKS_LISTED);
  return html`<${Card} title=${runName(run)} actions=${html`<${StateBadge} state=${run.state} />`}>
    <${Facts} items=${facts} />
    ${
      notable.length > 0 &&
      html`<div class="dag-notable">${notable.map(
        ([
          id,
          cell,
        ]) => html`<a class="row" key=${id} href=${taskLink(dagId, run.run_id, id, { map: cell.map_index })}>
          <${StateMark} state=${cell.state} /><span class="clip">${id}</span>
          <span class="muted push nowrap">${formatDuration(secondsOf(cell))}</span>
        </a>`,
      )}</div>`
    }
    <div class="row wrap"><${ClearButton} dagId=${dagId} runId=${run.run_id} /><${MarkButton} dagId=${dagId} runId=${run.run_id} /></div>
  <//>`;
}

/** It costs reads, so it is asked for only while it is open. @param {{title: string, open: boolean, dagId: string, runId?: string}} props */
function Question({ title, open, dagId, runId }) {
  const [isOpen, setOpen] = useState(open);
  return html`<details class="card dag-question" open=${isOpen}
    onToggle=${(/** @type {{currentTarget: HTMLDetailsElement}} */ event) => setOpen(event.currentTarget.open)}>
    <summary class="row"><${Icon} name=${isOpen ? "down" : "right"} />${title}</summary>
    ${isOpen && html`<div class="card-body"><${Boundary}><${Why} dagId=${dagId} runId=${runId} /><//></div>`}
  </details>`;
}

/** @param {{dagId: string, run?: GridRun, task?: import("./tree.js").Task}} props */
export function Panel({ dagId, run, task }) {
  const question = run?.state === "failed" ? "Why did it fail?" : "What does it wait for?";
  return html`<aside class="stack dag-panel" aria-label="The chosen run">
    ${task && html`<${TaskCard} dagId=${dagId} run=${run} task=${task} />`}
    ${run && html`<${RunCard} key=${run.run_id} dagId=${dagId} run=${run} />`}
    ${run && run.state !== "success" && html`<${Question} key="${run.run_id} ${run.state}" title=${question} open dagId=${dagId} runId=${run.run_id} />`}
    <${Question} key=${!run} title="When does this DAG run next?" open=${!run} dagId=${dagId} />
  </aside>`;
}
