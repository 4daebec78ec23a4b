// A worker that places the graph's nodes, as hundreds of them would freeze the page.
import { Graph, layout } from "./vendor/dagre.esm.js";

onmessage = ({ data: { size, links, frame, isCrowd } }) => {
  const scaleOf = ({ width, height }) => Math.min(frame.width / width, frame.height / height);
  const across = place(size, links, "LR");
  // Hundreds of models in a few columns would fit the frame as a thin strip.
  if (isCrowd) return postMessage(stretched(across, Math.max((across.height * frame.width) / frame.height / across.width, 1)));
  // On a narrow screen a long chain may be larger from top to bottom.
  const down = scaleOf(across) < 1 && place(size, links, "TB");
  postMessage(down && scaleOf(down) > scaleOf(across) ? down : across);
};

function place(size, links, rankdir) {
  const graph = new Graph().setGraph({ rankdir, nodesep: 20, ranksep: 40, edgesep: 4, ranker: "tight-tree" });
  links.forEach((_, node) => graph.setNode(`n${node}`, { ...size }));
  links.forEach((parents, node) => parents.forEach((parent) => graph.setEdge(`n${parent}`, `n${node}`, {})));
  layout(graph);
  const { width, height } = graph.graph();
  return {
    centres: links.map((_, node) => graph.node(`n${node}`)),
    bends: links.map((parents, node) => parents.map((parent) => graph.edge(`n${parent}`, `n${node}`).points)),
    width,
    height,
    isDownward: rankdir === "TB",
  };
}

function stretched({ centres, bends, width, height }, factor) {
  const spread = ({ x, y }) => ({ x: x * factor, y });
  return { centres: centres.map(spread), bends: bends.map((edges) => edges.map((points) => points.map(spread))), width: width * factor, height };
}
