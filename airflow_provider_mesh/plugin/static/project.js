// One project: what is known of it, what is picked, and the parts that show it.
import { Actions } from "./actions.js";
import * as api from "./api.js";
import { button, fill, html, update } from "./dom.js";
import { CROWD, ModelGraph } from "./graph.js";
import { lineageOf } from "./lineage.js";
import { FILTERS, matching } from "./list.js";
import { complaint, link, notice } from "./notices.js";
import { Panel } from "./panel.js";
import * as place from "./place.js";
import { Runs } from "./runs.js";

const POLL_MS = { busy: 1500, idle: 6000 };

export class ProjectView {
  data = { stamp: "", models: [], failures: [], failed_runs: [] };
  #filter = "";
  #selected;
  #timer;
  #polling = Promise.resolve();
  #isClosed = false;
  #chips = html("div", { class: "chips" });
  #run = html("span", { class: "run" });
  #notices = html("div", { class: "notices" });
  #panel = new Panel(this);
  #search = html("input", {
    type: "search",
    placeholder: "Search by name, owner or tag",
    "aria-label": "Search models",
    oninput: () => this.#showMatches(),
    onkeydown: (event) => event.key === "Enter" && this.#panel.openFirst(),
  });
  #narrow = html("input", { type: "checkbox", onchange: () => this.#drawGraph() });
  #graph = new ModelGraph((name) => this.open(name), html("label", {}, this.#narrow, "Only its lineage"));

  constructor(host, project, picker) {
    Object.assign(this, { host, project, runs: new Runs(project), actions: new Actions(this) });
    const runAll = this.actions.button("Run now", () => this.actions.run(), { class: "primary" });
    fill(
      host,
      html("header", {}, html("h1", {}, "Models"), picker, this.#search, this.#chips, this.#run, runAll),
      this.actions.whyOff && html("p", { class: "quiet why-off" }, this.actions.whyOff),
      this.#notices,
      html("div", { class: "body" }, this.#graph.element, this.#panel.element),
    );
    this.poll();
  }

  // Goes to a model, or to the list. The change of address then calls `show`.
  open(model) {
    place.go({ project: this.project.name, model });
  }

  show(name) {
    if (name === this.#selected) return;
    this.#selected = name;
    this.#draw();
  }

  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#graph.close();
  }

  // Reads all that may have changed, now and from time to time. One at a time, so that no old answer wins.
  poll() {
    return (this.#polling = this.#polling.then(async () => {
      clearTimeout(this.#timer);
      try {
        if (!document.hidden || !this.data.stamp) await this.#refresh();
      } catch (error) {
        update(this.#notices, complaint(error));
      }
      if (!this.#isClosed) this.#timer = setTimeout(() => this.poll(), this.runs.isBusy ? POLL_MS.busy : POLL_MS.idle);
    }));
  }

  get found() {
    return matching(this.data.models, this.#search.value, this.#filter);
  }

  async #refresh() {
    // The runs first: if one is seen to have ended, the models that are read next are those that it left.
    await this.runs.refresh();
    const data = (await api.models(this.project, this.data.stamp)) ?? this.data;
    await this.runs.inspect(data);
    if (this.#isClosed) return;
    if (!this.data.stamp) this.#narrow.checked = data.models.length > CROWD;
    const isNew = data !== this.data;
    this.data = data;
    if (isNew) this.#draw();
    else this.#panel.show(this.#selected);
    this.host.classList.toggle("outdated", this.runs.isCutShort(data));
    update(this.#run, this.runs.latest());
    const failures = data.failures.map(({ cause, log }) => notice("failed", `${cause} `, link(log, "Open the log")));
    update(this.#notices, this.runs.notices(data), failures);
  }

  #showMatches() {
    this.open(null);
    this.#selected = null;
    this.#draw();
  }

  #draw() {
    update(this.#chips, Object.keys(FILTERS).map((filter) => this.#chip(filter)));
    this.#drawGraph();
    this.#panel.show(this.#selected);
  }

  #chip(filter) {
    const [number, isOn] = [matching(this.data.models, "", filter).length, filter === this.#filter];
    const toggle = () => {
      this.#filter = filter === this.#filter ? "" : filter;
      this.#showMatches();
    };
    const label = [html("i", { class: "dot" }), `${number} ${FILTERS[filter].toLowerCase()}`];
    return (number || isOn) && button(label, toggle, { class: `chip ${filter}`, "aria-pressed": String(isOn) });
  }

  #drawGraph() {
    const { models } = this.data;
    const name = models.find((model) => model.name === this.#selected)?.name;
    const isFiltered = this.#search.value.trim() || this.#filter;
    const lit = name ? lineageOf(models, name) : isFiltered ? new Set(this.found.map((model) => model.name)) : null;
    const within = (model) => ({ ...model, parents: model.parents.filter((parent) => lit.has(parent)) });
    const shown = name && this.#narrow.checked ? models.filter((model) => lit.has(model.name)).map(within) : models;
    this.#narrow.parentElement.hidden = !name;
    this.#graph.show(shown, lit, name);
  }
}
