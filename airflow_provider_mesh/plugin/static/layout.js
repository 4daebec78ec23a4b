// A worker that places the graph's nodes, as hundreds of them would freeze the page.
import { Graph, layout } from "./vendor/dagre.esm.js";

onmessage = ({ data: { size, links, aspect } }) => {
  const graph = new Graph().setGraph({ rankdir: "LR", nodesep: 30, ranksep: 40, edgesep: 4, ranker: "tight-tree" });
  links.forEach((_, node) => graph.setNode(`n${node}`, { ...size }));
  links.forEach((parents, node) => parents.forEach((parent) => graph.setEdge(`n${parent}`, `n${node}`, {})));
  layout(graph);
  const { width, height } = graph.graph();
  // Hundreds of models in a few columns would fit the frame as a thin strip.
  const stretch = aspect ? Math.max((height * aspect) / width, 1) : 1;
  const spread = ({ x, y }) => ({ x: x * stretch, y });
  postMessage({
    centres: links.map((_, node) => spread(graph.node(`n${node}`))),
    bends: links.map((parents, node) => parents.map((parent) => graph.edge(`n${parent}`, `n${node}`).points.map(spread))),
    width: width * stretch,
    height,
  });
};
