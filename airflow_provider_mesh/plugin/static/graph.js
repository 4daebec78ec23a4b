// Draws the models, coloured by their last result.
import { button, fill, html, svg } from "./dom.js";
import { Viewport } from "./viewport.js";
import * as words from "./words.js";

// More models than can be read at once.
export const CROWD = 60;
const SIZE = { width: 164, height: 56 };
const LONGEST = { label: 18, note: 24 };

export class ModelGraph {
  #layer = svg("g");
  #frame = svg("svg", { role: "group", "aria-label": "Model graph" }, this.#layer);
  #viewport = new Viewport(this.#frame, this.#layer);
  #nodes = new Map();
  #edges = [];
  #shape;
  #placed;
  #worker;
  #view;
  #revealed;

  constructor(onSelect, ...tools) {
    this.onSelect = onSelect;
    const zoom = [
      button("+", () => this.#viewport.zoom(1.4), { "aria-label": "Zoom in" }),
      button("−", () => this.#viewport.zoom(1 / 1.4), { "aria-label": "Zoom out" }),
      button("Fit", () => this.#placed && this.#viewport.fit(this.#placed)),
    ];
    this.element = html("div", { class: "graph" }, this.#frame, html("div", { class: "tools" }, zoom, tools));
  }

  // `lit` holds the names that stand out, or is null if all do.
  show(models, lit, selected) {
    const parents = new Map(models.map((model) => [model.name, model.parents]));
    for (const parent of models.flatMap((model) => model.parents)) parents.set(parent, parents.get(parent) ?? []);
    this.#view = { models: new Map(models.map((model) => [model.name, model])), lit, selected };
    const shape = JSON.stringify([...parents]);
    if (shape !== this.#shape) this.#lay(parents);
    else if (this.#placed) this.#paint();
    this.#shape = shape;
  }

  close() {
    this.#worker?.terminate();
  }

  #lay(parents) {
    const names = [...parents.keys()];
    const links = names.map((name) => parents.get(name).map((parent) => names.indexOf(parent)));
    this.close();
    this.#placed = this.#revealed = null;
    fill(this.#layer);
    this.element.setAttribute("aria-busy", names.length > 0);
    if (!names.length) return;
    this.#worker = new Worker(new URL("layout.js", import.meta.url), { type: "module" });
    this.#worker.onmessage = ({ data }) => this.#draw(names, links, data);
    const aspect = names.length > CROWD && this.#frame.clientWidth / this.#frame.clientHeight;
    this.#worker.postMessage({ size: SIZE, links, aspect });
  }

  #draw(names, links, placed) {
    this.#placed = placed;
    this.#edges = links.flatMap((parents, to) =>
      parents.map((from, nth) => ({
        ends: [names[from], names[to]],
        element: svg("path", { d: curve(placed.centres[from], placed.bends[to][nth], placed.centres[to]) }),
      })),
    );
    this.#nodes = new Map(names.map((name, nth) => [name, this.#node(name, placed.centres[nth])]));
    fill(this.#layer, [...this.#edges, ...this.#nodes.values()].map((one) => one.element));
    this.element.setAttribute("aria-busy", false);
    this.#viewport.fit(placed);
    this.#paint();
  }

  #node(name, centre) {
    const [label, note] = [svg("text", { x: 12, y: 24 }), svg("text", { x: 12, y: 42, class: "note" })];
    const element = svg(
      "g",
      {
        transform: `translate(${centre.x - SIZE.width / 2} ${centre.y - SIZE.height / 2})`,
        "data-model": name,
        onclick: () => this.#view.models.has(name) && this.onSelect(name),
      },
      svg("title", {}, name),
      svg("rect", { ...SIZE, rx: 8 }),
      label,
      note,
    );
    return { element, label, note, centre };
  }

  #paint() {
    const { models, lit, selected } = this.#view;
    const isDim = (name) => Boolean(lit) && !lit.has(name);
    for (const [name, { element, label, note }] of this.#nodes) {
      const model = models.get(name);
      element.setAttribute("class", `node ${model?.result ?? "source"}`);
      element.classList.toggle("dim", isDim(name));
      element.classList.toggle("selected", name === selected);
      const [table, schema] = name.split(".").reverse();
      // Seen from afar nodes overlap, and one in trouble must lie on top.
      if (model && model.result !== "passed") this.#layer.append(element);
      label.textContent = cut(model?.title || table, LONGEST.label);
      note.textContent = cut([model ? noteOf(model) : "source", schema].filter(Boolean).join(" · "), LONGEST.note);
    }
    for (const { ends, element } of this.#edges) {
      element.setAttribute("class", `edge ${ends.some(isDim) ? "dim" : lit ? "lit" : ""}`);
    }
    if (selected !== this.#revealed && this.#nodes.has(selected)) this.#viewport.reveal(this.#nodes.get(selected).centre);
    this.#revealed = selected;
  }
}

function noteOf({ result, freshness, kind }) {
  if (result !== "passed" && kind !== "EXTERNAL" && kind !== "EMBEDDED") return words.RESULTS[result].toLowerCase();
  return freshness === "behind" ? "behind" : words.kind(kind);
}

const cut = (text, longest) => (text.length <= longest ? text : `${text.slice(0, longest - 1)}…`);

// Level past each column of nodes, through the gap that the layout left there, and curved in between.
function curve(from, bends, to) {
  const half = SIZE.width / 2;
  let [x, y] = [from.x + half, from.y];
  let path = `M${x} ${y}`;
  for (const stop of [...bends.slice(1, -1).filter((_, nth) => nth % 2), to]) {
    const middle = (x + stop.x - half) / 2;
    path += `C${middle} ${y} ${middle} ${stop.y} ${stop.x - half} ${stop.y}${stop === to ? "" : `h${SIZE.width}`}`;
    [x, y] = [stop.x + half, stop.y];
  }
  return path;
}
