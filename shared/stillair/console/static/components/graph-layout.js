// This runs in a web worker, since a layout of hundreds of nodes takes seconds.
import { Graph, layout } from "../vendor/dagre.js";

/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number, height: number}} Box */
/** @typedef {{boxes: Map<string, Box>, lines: {from: string, to: string, path: string, label?: Box}[], width: number, height: number}} Layout */
/** @typedef {{nodes: {id: string, width?: number, height?: number, parent?: string | null}[], edges: {from: string, to: string, width: number}[]}} Shape */

const LABEL_HEIGHT = 18;
const ARROW = 7;
// The faster ranker draws longer edges.
const MANY_NODES = 300;

/** @param {any} placed dagre gives centres. @returns {Box} */
const boxOf = ({ x, y, width, height }) => ({ x: x - width / 2, y: y - height / 2, width, height });

/**
 * Draws an edge from the right of one box to the left of the other. It bends only between columns.
 * @param {Box} start @param {Box} end @param {Point[]} points @param {Map<number, number>} columns Each column's width, by its middle.
 */
function pathOf(start, end, points, columns) {
  if (end.x <= start.x) return `M${points.map(({ x, y }) => `${x},${y}`).join("L")}`;
  const middleOf = (/** @type {Box} */ box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
  const passed = points.slice(1, -1).filter(({ x }) => columns.has(Math.round(x)));
  const levels = [middleOf(start), ...passed, middleOf(end)].map(({ x, y }) => {
    const half = (columns.get(Math.round(x)) ?? 0) / 2;
    return { left: x - half, right: x + half, y };
  });
  const bends = levels.slice(1).map(({ left, y }, i) => {
    const [before, to] = [levels[i], left - ARROW];
    const middle = (before.right + to) / 2;
    return `H${before.right}C${middle},${before.y} ${middle},${y} ${to},${y}`;
  });
  return `M${start.x + start.width},${levels[0].y}${bends.join("")}H${end.x - ARROW}`;
}

/** @param {Shape} shape @returns {Layout} */
function arrange({ nodes, edges }) {
  // dagre keeps nodes in plain objects, where an id such as "constructor" would clash.
  const names = new Map(nodes.map(({ id }, index) => [id, `n${index}`]));
  const name = (/** @type {string} */ id) => names.get(id) ?? "";
  const compound = nodes.some(({ parent }) => parent);
  const graph = new Graph({ compound });
  const ranker = nodes.length > MANY_NODES ? "tight-tree" : "network-simplex";
  graph.setGraph({
    rankdir: "LR",
    nodesep: 18,
    edgesep: compound ? 32 : 10,
    ranksep: compound ? 36 : 56,
    ranker,
  });
  for (const { id, width, height } of nodes) graph.setNode(name(id), width ? { width, height } : {});
  for (const { id, parent } of nodes) if (parent) graph.setParent(name(id), name(parent));
  const drawn = edges.filter(({ from, to }) => names.has(from) && names.has(to));
  for (const { from, to, width } of drawn) {
    graph.setEdge(name(from), name(to), width ? { width, height: LABEL_HEIGHT, labelpos: "c" } : {});
  }
  layout(graph);
  const place = (/** @type {string} */ id) => boxOf(graph.node(name(id)));
  const routes = drawn.map(({ from, to, width }) => {
    const edge = graph.edge(name(from), name(to));
    return { from, to, points: edge.points, label: width ? boxOf(edge) : undefined };
  });
  const columns = new Map();
  for (const { x, width } of [
    ...nodes.flatMap(({ id, width }) => (width ? [place(id)] : [])),
    ...routes.flatMap(({ label }) => label ?? []),
  ]) {
    const middle = Math.round(x + width / 2);
    columns.set(middle, Math.max(width, columns.get(middle) ?? 0));
  }
  const lines = routes.map(({ from, to, points, label }) => ({
    from,
    to,
    label,
    path: pathOf(place(from), place(to), points, columns),
  }));
  const { width = 0, height = 0 } = graph.graph();
  return { boxes: new Map(nodes.map(({ id }) => [id, place(id)])), lines, width, height };
}

addEventListener("message", (event) => postMessage(arrange(event.data)));
