import { setQuery } from "../../ui.js";

/**
 * @typedef {{task_id: string, display_name: string | null, operator: string, group: string | null, upstream: string[],
 *   trigger_rule: string, is_mapped: boolean}} Task
 * @typedef {{version: number, tasks: Task[], groups: {group_id: string, group: string | null}[], has_edges: boolean}} Shape
 * @typedef {object} Item A task, or a group of them.
 * @property {string} id
 * @property {string} name
 * @property {string | null} parent
 * @property {number} depth
 * @property {string[]} taskIds
 * @property {Item[]} children
 * @property {Task} [task]
 * @property {boolean} [isOpen]
 */

// A larger DAG starts with its groups closed.
const OPEN_UP_TO = 60;

/** Which groups are open is in the address: `groups` says it of all, and `toggled` lists the exceptions. @param {Shape} shape @param {Record<string, string>} query */
export function openness(shape, { groups, toggled }) {
  const byDefault = groups ? groups === "open" : shape.tasks.length <= OPEN_UP_TO;
  const exceptions = new Set(toggled?.split(","));
  return {
    /** @param {string} id */
    isOpen: (id) => exceptions.has(id) !== byDefault,
    /** @param {string} id @param {import("../../core/router.js").Query} [more] */
    toggle(id, more) {
      const next = exceptions.has(id) ? [...exceptions].filter((each) => each !== id) : [...exceptions, id];
      setQuery({ toggled: next.join(","), ...more }, { replace: true });
    },
  };
}

/** Lists the items that are not inside a closed group, each group before its members. @param {Shape} shape @param {(id: string) => boolean} isOpen */
export function visibleItems(shape, isOpen) {
  const parents = new Map(shape.groups.map(({ group_id, group }) => [group_id, group]));
  /** @type {Item} */
  const root = { id: "", name: "", parent: null, depth: -1, taskIds: [], children: [] };
  const groups = new Map([["", root]]);
  /** @param {string} id @param {string | null} parent @param {Partial<Item>} rest @returns {Item} */
  const add = (id, parent, rest) => {
    const above = groupCalled(parent ?? "");
    const name =
      rest.task?.display_name ?? (parent && id.startsWith(`${parent}.`) ? id.slice(parent.length + 1) : id);
    const item = { id, name, parent, depth: above.depth + 1, taskIds: [], children: [], ...rest };
    above.children.push(item);
    return item;
  };
  /** @param {string} id @returns {Item} */
  const groupCalled = (id) => {
    const group = groups.get(id) ?? add(id, parents.get(id) ?? null, { isOpen: isOpen(id) });
    groups.set(id, group);
    return group;
  };
  for (const task of shape.tasks) {
    add(task.task_id, task.group, { task, taskIds: [task.task_id] });
    for (let id = task.group; id; id = parents.get(id) ?? null) groupCalled(id).taskIds.push(task.task_id);
  }
  /** @param {Item} item @returns {Item[]} */
  const flatten = (item) => [item, ...(item.isOpen ? item.children.flatMap(flatten) : [])];
  return root.children.flatMap(flatten);
}

/**
 * Whether the item has a task with the text `q` in its name, and with that `state` in the run.
 * @param {Item} item @param {Record<string, string>} query @param {import("./runs.js").GridRun} [run]
 */
export function isFound(item, { q = "", state }, run) {
  const has = (/** @type {string} */ name) => name.toLowerCase().includes(q.toLowerCase());
  return item.taskIds.some(
    (id) => (has(id) || has(item.name)) && (!state || run?.cells?.[id]?.state === state),
  );
}
