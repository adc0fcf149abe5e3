// A worker, since a layout of hundreds of nodes takes seconds.
import { Graph, layout } from "../vendor/dagre.js";

/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number, height: number}} Box */
/** @typedef {{boxes: Map<string, Box>, lines: {from: string, to: string, points: Point[], label?: Box}[], width: number, height: number}} Layout */
/** @typedef {{nodes: {id: string, width?: number, height?: number, parent?: string | null}[], edges: {from: string, to: string, width: number}[]}} Shape */

const LABEL_HEIGHT = 18;
// The faster ranker draws longer edges.
const MANY_NODES = 300;

/** @param {any} placed dagre gives centres. @returns {Box} */
const boxOf = ({ x, y, width, height }) => ({ x: x - width / 2, y: y - height / 2, width, height });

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
  const lines = drawn.map(({ from, to, width }) => {
    const edge = graph.edge(name(from), name(to));
    return { from, to, points: edge.points, label: width ? boxOf(edge) : undefined };
  });
  const { width = 0, height = 0 } = graph.graph();
  return { boxes: new Map(nodes.map(({ id }) => [id, boxOf(graph.node(name(id)))])), lines, width, height };
}

addEventListener("message", (event) => postMessage(arrange(event.data)));
