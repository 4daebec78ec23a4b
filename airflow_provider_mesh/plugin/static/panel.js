// The side panel: the list of models, or the one that the address names.
import * as api from "./api.js";
import { details, heading } from "./details.js";
import { html, refill, update } from "./dom.js";
import { modelList } from "./list.js";
import { complaint, notice } from "./notices.js";
import { Timeline } from "./timeline.js";

export class Panel {
  element = html("aside");
  #name;
  #model;
  #asked;
  #drawn;
  #timeline;

  constructor(view) {
    this.view = view;
  }

  // Draws what has changed, and asks again for what an earlier call could not get.
  show(name) {
    const { view } = this;
    const [left, hadFocus] = [this.#name, this.element.contains(document.activeElement)];
    const summary = view.data.models.find((model) => model.name === name);
    if (name !== left) {
      this.#name = name;
      this.#model = this.#asked = this.#drawn = null;
      this.#timeline = new Timeline(view.actions, name);
      this.element.scrollTop = 0;
    }
    if (summary) {
      if (this.#model || !this.#asked) this.#draw(summary);
      this.#fetch(summary);
    } else {
      this.#drawList(name);
    }
    if (name !== left && hadFocus) this.#focus(left);
  }

  openFirst() {
    const first = this.element.querySelector("button.row");
    first?.focus();
    first?.click();
  }

  async #fetch(summary) {
    const { project, data } = this.view;
    if (this.#asked?.stamp === data.stamp) return;
    const asked = (this.#asked = { stamp: data.stamp });
    const answer = await api.model(project, summary.name).catch((error) => error);
    if (asked !== this.#asked) return;
    const isLost = answer instanceof Error;
    this.#model = isLost ? null : answer;
    this.#draw(summary, isLost && complaint(answer));
    if (isLost) asked.stamp = null;
  }

  #draw(summary, problem) {
    const [{ view }, model] = [this, this.#model];
    const drawn = model && JSON.stringify([model, view.data.models.map(({ result }) => result), view.runs.isAccepting(model.name), view.runs.isCutShort(view.data)]);
    if (drawn && drawn === this.#drawn) return;
    this.#drawn = drawn;
    const unfolded = [...this.element.querySelectorAll("details[open]")].map((fold) => fold.dataset.audit);
    const body = () => (model ? details(model, this.#timeline, view) : problem || html("p", { class: "quiet" }, "Loading…"));
    refill(this.element, () => [heading(model ?? summary, view), body()]);
    for (const fold of this.element.querySelectorAll("details")) fold.open = unfolded.includes(fold.dataset.audit);
  }

  #drawList(unknown) {
    const { view } = this;
    this.#model = this.#asked = this.#drawn = null;
    if (!view.data.stamp) return update(this.element);
    const absence = unknown && notice("warned", `${view.project.name} has no model ${unknown}. It may have been renamed or removed.`);
    update(this.element, absence, modelList(view.found, view));
  }

  // Keeps the keyboard in the panel: on the model's heading, or on the row of the model that was left.
  #focus(left) {
    const rows = [...this.element.querySelectorAll("button.row")];
    (this.element.querySelector("h2") ?? rows.find((row) => row.value === left) ?? rows[0])?.focus();
  }
}
