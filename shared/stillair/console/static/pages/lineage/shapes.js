// Cutting a lineage graph down to what can be read.

/**
 * @typedef {{id: string, kind: string, name: string, uri: string | null, timetable: string | null, is_paused: boolean | null}} Node
 * @typedef {{source: string, target: string, kind: string, tasks: string[], mapper: string | null, condition: string | null, ignored: string | null}} Edge
 * @typedef {{nodes: Node[], edges: Edge[]}} Lineage
 */

export const MOST_NODES = 200;

/** Each node's neighbours, on either side. @param {Lineage} graph */
function adjacency({ edges }) {
  /** @type {Map<string, Set<string>>} */
  const joined = new Map();
  for (const { source, target } of edges) {
    joined.set(source, (joined.get(source) ?? new Set()).add(target));
    joined.set(target, (joined.get(target) ?? new Set()).add(source));
  }
  return joined;
}

/** Lists the nodes that can be reached from `start`, nearest first. @param {Map<string, Set<string>>} joined @param {string} start */
function reach(joined, start) {
  const reached = new Set([start]);
  for (const id of reached) for (const other of joined.get(id) ?? []) reached.add(other);
  return [...reached];
}

/** @param {Lineage} graph @param {Iterable<string>} ids @returns {Lineage} */
function only({ nodes, edges }, ids) {
  const kept = new Set(ids);
  return {
    nodes: nodes.filter(({ id }) => kept.has(id)),
    edges: edges.filter(({ source, target }) => kept.has(source) && kept.has(target)),
  };
}

/** Leaves out the DAGs that name no asset. @param {Lineage} graph */
export const linked = (graph) => only(graph, adjacency(graph).keys());

/** @param {Lineage} graph @param {string} centre */
export const nearest = (graph, centre) => only(graph, reach(adjacency(graph), centre).slice(0, MOST_NODES));

/** The sets of nodes that are joined, largest first, each with its best connected node. @param {Lineage} graph */
export function groupsOf(graph) {
  const joined = adjacency(graph);
  const left = new Map(graph.nodes.map((node) => [node.id, node]));
  // Of two that are as well connected, an asset names the group.
  const degree = (/** @type {Node} */ node) =>
    (joined.get(node.id)?.size ?? 0) + (node.kind === "dag" ? 0 : 0.5);
  const groups = [];
  for (const start of left.keys()) {
    const nodes = reach(joined, start).flatMap((id) => left.get(id) ?? []);
    for (const { id } of nodes) left.delete(id);
    groups.push({ nodes, hub: nodes.reduce((best, node) => (degree(node) > degree(best) ? node : best)) });
  }
  return groups.sort((a, b) => b.nodes.length - a.nodes.length);
}

/** Gives the query that centres the page on the node. @param {Node} node */
export const focusOn = ({ kind, name }) => ({ [kind === "dag" ? "dag" : "asset"]: name });
