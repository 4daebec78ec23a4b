// Draws the models, coloured by their last result.
import { button, fill, html, svg } from "./dom.js";
import { widthOf, wrap } from "./labels.js";
import { byUrgency } from "./list.js";
import { Viewport } from "./viewport.js";
import * as words from "./words.js";

// More models than can be read at once.
export const CROWD = 60;
const BOX = { narrowest: 140, widest: 210, padding: 11, line: 17 };

export class ModelGraph {
  #layer = svg("g");
  #frame = svg("svg", { role: "group", "aria-label": "Model graph" }, this.#layer);
  #viewport = new Viewport(this.#frame, this.#layer);
  #nodes = new Map();
  #edges = [];
  #shape;
  #size;
  #lines;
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
    const shape = JSON.stringify([[...parents], models.map((model) => model.title)]);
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
    this.#measure(names);
    this.#worker.postMessage({ size: this.#size, links, frame: this.#viewport.room, isCrowd: names.length > CROWD });
  }

  // All boxes are as wide as the longest name, up to a limit past which it wraps.
  #measure(names) {
    const font = `600 14px ${getComputedStyle(this.element).fontFamily}`;
    const labels = names.map((name) => this.#view.models.get(name)?.title || name);
    const width = Math.min(Math.max(BOX.narrowest, ...labels.map((label) => Math.ceil(widthOf(label, font)))), BOX.widest);
    this.#lines = new Map(names.map((name, nth) => [name, wrap(labels[nth], font, width)]));
    const lines = 1 + Math.max(...[...this.#lines.values()].map(({ length }) => length));
    this.#size = { width: width + 2 * BOX.padding, height: lines * BOX.line + 2 * BOX.padding };
  }

  #draw(names, links, placed) {
    this.#placed = placed;
    this.#edges = links.flatMap((parents, to) =>
      parents.map((from, nth) => ({
        ends: [names[from], names[to]],
        element: svg("path", { d: curve([placed.centres[from], ...placed.bends[to][nth], placed.centres[to]], this.#size, placed.isDownward) }),
      })),
    );
    this.#nodes = new Map(names.map((name, nth) => [name, this.#node(name, placed.centres[nth])]));
    fill(this.#layer, [...this.#edges, ...this.#nodes.values()].map((one) => one.element));
    this.element.setAttribute("aria-busy", false);
    const { models, selected } = this.#view;
    this.#viewport.fit(placed);
    // A graph that is too small to read opens on the model that matters most, unless it is one to be seen from afar.
    if (names.length <= CROWD) this.#viewport.reveal(this.#nodes.get(selected ?? byUrgency([...models.values()])[0].name).centre, this.#size);
    this.#paint();
  }

  #node(name, centre) {
    const [size, lines] = [this.#size, this.#lines.get(name)];
    const at = (nth) => ({ x: BOX.padding, y: size.height / 2 + (nth - lines.length / 2) * BOX.line + 5 });
    const note = svg("text", { ...at(lines.length), class: "note" });
    const element = svg(
      "g",
      {
        transform: `translate(${centre.x - size.width / 2} ${centre.y - size.height / 2})`,
        "data-model": name,
        onclick: () => this.#view.models.has(name) && this.onSelect(name),
      },
      svg("title", {}, name),
      svg("rect", { ...size, rx: 8 }),
      lines.map((line, nth) => svg("text", at(nth), line)),
      note,
    );
    return { element, note, centre };
  }

  #paint() {
    const { models, lit, selected } = this.#view;
    const isDim = (name) => Boolean(lit) && !lit.has(name);
    for (const [name, { element, note }] of this.#nodes) {
      const model = models.get(name);
      element.setAttribute("class", `node ${model?.result ?? "source"}`);
      element.classList.toggle("dim", isDim(name));
      element.classList.toggle("selected", name === selected);
      // Seen from afar nodes overlap, and one in trouble must lie on top.
      if (model && model.result !== "passed") this.#layer.append(element);
      note.textContent = model ? noteOf(model) : "source";
    }
    for (const { ends, element } of this.#edges) {
      element.setAttribute("class", `edge ${ends.some(isDim) ? "dim" : lit ? "lit" : ""}`);
    }
    if (selected !== this.#revealed && this.#nodes.has(selected)) this.#viewport.reveal(this.#nodes.get(selected).centre, this.#size);
    this.#revealed = selected;
  }
}

function noteOf({ result, freshness, kind }) {
  const isNeverBuilt = result === "none" && ["EXTERNAL", "EMBEDDED"].includes(kind);
  if (result !== "passed" && !isNeverBuilt) return words.RESULTS[result].toLowerCase();
  return freshness === "behind" ? "behind" : words.kind(kind);
}

// Straight past each rank of nodes, through the gap that the layout left there, and curved in between.
function curve(points, size, isDownward) {
  const [from, ...bends] = points.map(({ x, y }) => (isDownward ? { along: y, aside: x } : { along: x, aside: y }));
  const [to, half] = [bends.pop(), (isDownward ? size.height : size.width) / 2];
  const at = (along, aside) => (isDownward ? `${aside} ${along}` : `${along} ${aside}`);
  let [last, path] = [from, `M${at(from.along + half, from.aside)}`];
  for (const stop of [...bends.slice(1, -1).filter((_, nth) => nth % 2), to]) {
    const middle = (last.along + stop.along) / 2;
    path += `C${at(middle, last.aside)} ${at(middle, stop.aside)} ${at(stop.along - half, stop.aside)}`;
    if (stop !== to) path += `L${at(stop.along + half, stop.aside)}`;
    last = stop;
  }
  return path;
}
