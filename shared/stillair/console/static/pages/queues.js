import { Await, html, link, loadStyles, own, Page, Tabs, useApi } from "../ui.js";
import { DeadLetters } from "./queues/dead-letters.js";
import { Pools } from "./queues/pools.js";
import { Rejected } from "./queues/rejected.js";
import { Workers } from "./queues/workers.js";

await loadStyles("pages/queues.css");

/** @typedef {import("./queues/workers.js").Overview} Overview */

const TABS = {
  queues: "Queues and workers",
  pools: "Pools",
  rejected: "Rejected events",
  dead: "Dead letters",
};

/** @param {Overview} overview */
const isBusy = (overview) => overview.task_queues.some((queue) => queue.depth || queue.running_count);

/** @param {import("../core/router.js").PageProps} props */
export default function Queues({ query }) {
  const tab = Object.hasOwn(TABS, query.tab) ? query.tab : "queues";
  // Each look costs a few requests for each queue, and the other tabs take only counts from it.
  const overview = useApi(
    own`/queues`,
    {},
    { poll: true, busy: (data) => tab === "queues" && isBusy(data), every: 3000 },
  );
  const rejected = useApi(own`/rejectedEvents`, { limit: 0 }, { poll: true, every: 10_000 });
  const dead = deadByQueue(overview.data);
  /** @type {Record<string, number>} */
  const counts = {
    rejected: rejected.data?.total_entries,
    dead: Object.values(dead).reduce((sum, count) => sum + count, 0),
  };
  const tabs = Object.entries(TABS).map(([id, label]) => ({
    id,
    label,
    count: counts[id] || null,
    href: link("/queues", { tab: id }),
  }));
  return html`<${Page} title="Queues">
    <${Tabs} current=${tab} tabs=${tabs} />
    ${tab === "queues" && html`<${Await} of=${overview}>${(/** @type {Overview} */ data) => html`<${Workers} overview=${data} />`}<//>`}
    ${tab === "pools" && html`<${Pools} query=${query} parallelism=${overview.data?.parallelism} />`}
    ${tab === "rejected" && html`<${Rejected} query=${query} />`}
    ${tab === "dead" && html`<${DeadLetters} queue=${query.queue} counts=${dead} />`}
  <//>`;
}

/** Counts the dead letters of each queue, under the queue's name in the dead letters' API. @param {Overview | undefined} overview */
function deadByQueue(overview) {
  return Object.fromEntries([
    ...(overview?.stack_queues ?? []).map((queue) => /** @type {const} */ ([queue.name, queue.dead_letters])),
    ...(overview?.task_queues ?? []).map(
      (queue) => /** @type {const} */ ([`tasks-${queue.name}`, queue.dead_letters]),
    ),
  ]);
}
