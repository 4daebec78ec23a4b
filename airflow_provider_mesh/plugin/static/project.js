// One project: what is known of it, what is picked, and the parts that show it.
import { Actions } from "./actions.js";
import * as api from "./api.js";
import { details } from "./details.js";
import { button, fill, html } from "./dom.js";
import { CROWD, ModelGraph } from "./graph.js";
import { lineageOf } from "./lineage.js";
import { FILTERS, matching, modelList } from "./list.js";
import { Timeline } from "./timeline.js";

const POLL_MS = { busy: 1500, idle: 6000 };

export class ProjectView {
  #data = { stamp: "", models: [], failures: [] };
  #filter = "";
  #selected;
  #shown;
  #timeline;
  #timer;
  #isClosed = false;
  #chips = html("div", { class: "chips" });
  #run = html("span", { class: "run" });
  #notices = html("div", { class: "notices" });
  #panel = html("aside");
  #search = html("input", {
    type: "search",
    placeholder: "Search by name, owner or tag",
    "aria-label": "Search models",
    oninput: () => this.select(null),
    onkeydown: (event) => event.key === "Enter" && this.#panel.querySelector("button.row")?.click(),
  });
  #narrow = html("input", { type: "checkbox", onchange: () => this.#drawGraph() });
  #graph = new ModelGraph((name) => this.select(name), html("label", {}, this.#narrow, "Only its lineage"));

  constructor(host, project, picker, onSelect) {
    Object.assign(this, { project, onSelect });
    this.actions = project.may_run ? new Actions(host, project, () => this.#poll()) : null;
    const runAll = this.actions && button("Run now", () => this.actions.run(), { class: "primary" });
    fill(
      host,
      html("header", {}, html("h1", {}, "Models"), picker, this.#search, this.#chips, this.#run, runAll),
      this.#notices,
      html("div", { class: "body" }, this.#graph.element, this.#panel),
    );
    this.#poll();
  }

  select(name) {
    this.#selected = name;
    this.#shown = null;
    this.#timeline = new Timeline(this.actions && ((range) => this.actions.backfill(name, range)));
    this.#panel.scrollTop = 0;
    this.onSelect(name);
    this.#draw();
  }

  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#graph.close();
  }

  async #poll() {
    let isBusy = false;
    try {
      if (!document.hidden || !this.#data.stamp) isBusy = await this.#refresh();
    } catch (error) {
      this.#complain(error);
    }
    clearTimeout(this.#timer);
    if (!this.#isClosed) this.#timer = setTimeout(() => this.#poll(), isBusy ? POLL_MS.busy : POLL_MS.idle);
  }

  async #refresh() {
    // The run first: if it is seen to have ended, the models that are read next are those that it left.
    const [run, dag] = await Promise.all([api.latestRun(this.project), api.dag(this.project)]);
    const data = await api.models(this.project, this.#data.stamp);
    if (this.#isClosed) return false;
    if (data) {
      if (!this.#data.stamp) this.#narrow.checked = data.models.length > CROWD;
      this.#data = data;
      this.#draw();
    }
    const path = run && `dags/${run.dag_id}/runs/${encodeURIComponent(run.dag_run_id)}`;
    fill(this.#run, run && html("a", { href: api.address(path) }, `Latest run: ${run.state}`));
    fill(
      this.#notices,
      dag.is_paused && html("p", { class: "notice warned" }, "The DAG is paused. Runs wait until it is unpaused."),
      this.#data.failures.map(({ cause, log }) =>
        html("p", { class: "notice failed" }, `${cause} `, log && html("a", { href: api.address(log) }, "Open the log")),
      ),
    );
    return ["queued", "running"].includes(run?.state);
  }

  #complain(error) {
    fill(this.#notices, html("p", { class: "notice failed" }, error.message));
  }

  get #current() {
    return this.#data.models.find((model) => model.name === this.#selected)?.name;
  }

  get #found() {
    return matching(this.#data.models, this.#search.value, this.#filter);
  }

  #draw() {
    fill(this.#chips, Object.keys(FILTERS).map((filter) => this.#chip(filter)));
    this.#drawGraph();
    if (this.#current) this.#drawDetails(this.#current).catch((error) => this.#complain(error));
    else fill(this.#panel, modelList(this.#found, (name) => this.select(name)));
  }

  #chip(filter) {
    const [number, isOn] = [matching(this.#data.models, "", filter).length, filter === this.#filter];
    const toggle = () => {
      this.#filter = isOn ? "" : filter;
      this.select(null);
    };
    const label = [html("i", { class: "dot" }), `${number} ${FILTERS[filter].toLowerCase()}`];
    return (number || isOn) && button(label, toggle, { class: `chip ${filter}`, "aria-pressed": String(isOn) });
  }

  #drawGraph() {
    const [{ models }, name] = [this.#data, this.#current];
    const isFiltered = this.#search.value.trim() || this.#filter;
    const lit = name ? lineageOf(models, name) : isFiltered ? new Set(this.#found.map((model) => model.name)) : null;
    const within = (model) => ({ ...model, parents: model.parents.filter((parent) => lit.has(parent)) });
    const shown = name && this.#narrow.checked ? models.filter((model) => lit.has(model.name)).map(within) : models;
    this.#narrow.parentElement.hidden = !name;
    this.#graph.show(shown, lit, name);
  }

  async #drawDetails(name) {
    const model = await api.model(this.project, name);
    const text = JSON.stringify(model);
    if (name !== this.#selected || text === this.#shown) return;
    this.#shown = text;
    const open = [...this.#panel.querySelectorAll("details[open]")].map((one) => one.dataset.audit);
    fill(this.#panel, details(model, this.#timeline, this.actions, () => this.select(null)));
    for (const one of this.#panel.querySelectorAll("details")) one.open = open.includes(one.dataset.audit);
  }
}
