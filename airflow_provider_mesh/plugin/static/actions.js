// Run now, Backfill and Accept. Each starts a run with the fields of the DAG's trigger form.
import * as api from "./api.js";
import { finding } from "./audits.js";
import { button, fill, html } from "./dom.js";
import { describeBackfill, describeDeploy } from "./forecast.js";
import { complaint, notice } from "./notices.js";
import * as words from "./words.js";

export class Actions {
  constructor(view) {
    this.view = view;
  }

  get whyOff() {
    const { may_run, dag_id } = this.view.project;
    return may_run ? null : `Run now, Backfill and Accept are off: you lack the permission to trigger ${dag_id}.`;
  }

  // A button that is off for a user who may not start runs.
  button(label, onclick, more = {}) {
    return button(label, onclick, { ...more, ...(this.whyOff && { disabled: true, title: this.whyOff }) });
  }

  run(name) {
    const what = `Loads what is missing, and recomputes the latest interval of ${name ?? "each model"} with its lookback. What reads it follows.`;
    const blockers = this.view.data.models.filter(({ result }) => result === "held").map((model) => model.name);
    const held = blockers.length && notice("held", `It also tries again what is held of ${blockers.join(", ")}. Until that passes, runs fail and its readers wait.`);
    this.#ask(`Run ${name ?? "the project"}`, [html("p", {}, what), held], "Run", () => (name ? { select: [name] } : {}));
  }

  accept({ name, holds }) {
    const body = [
      html("p", {}, "This builds what is held again, and publishes it in spite of:"),
      holds.map(({ failure }) => notice("held", finding(failure))),
      html("p", {}, "If other rows fail by then, it stays held. Your name is recorded."),
    ];
    const shown = (found) => found.map(({ failure }) => words.failure(failure)).join();
    this.#ask(`Accept ${name}`, body, "Publish", async () => {
      const [now] = await Promise.all([api.model(this.view.project, name), this.view.poll()]);
      if (this.view.runs.isAccepting(name)) throw new Error("A run is already accepting this.");
      if (shown(now.holds) !== shown(holds)) throw new Error("What is held has changed. Cancel, and look at it again.");
      return { accept: [name] };
    });
  }

  backfill(name, range) {
    const forecast = html("div", { class: "forecast", "aria-live": "polite" });
    let asked = 0;
    const look = async () => {
      const mine = ++asked;
      confirm.disabled = true;
      const found = await api.preview(this.view.project, name, start.value, end.value).catch((error) => ({ error }));
      if (mine !== asked) return;
      fill(forecast, found.error ? complaint(found.error) : describeBackfill(found));
      confirm.disabled = !found.builds?.length;
    };
    const [start, end] = words.bounds(range).map((value) => html("input", { value, oninput: look }));
    const fields = html("div", { class: "fields" }, html("label", {}, "From", start), html("label", {}, "To", end));
    const conf = () => ({ select: [name], start: start.value, end: end.value });
    const confirm = this.#ask(`Backfill ${name}`, [fields, forecast], "Recompute", conf);
    look();
  }

  #ask(title, body, verb, fields) {
    const { view } = this;
    const [deploy, refusal] = [html("div", {}, describeDeploy(view.data.deploy)), html("div")];
    view.poll().then(() => fill(deploy, describeDeploy(view.data.deploy)));
    const start = async () => {
      confirm.disabled = true;
      try {
        await api.trigger(view.project, await fields());
        await view.poll();
        dialog.close();
      } catch (error) {
        fill(refusal, complaint(error));
        confirm.disabled = false;
      }
    };
    const confirm = button(verb, start, { class: "primary" });
    const dialog = html(
      "dialog",
      { "aria-label": title, onclose: () => dialog.remove() },
      html("h2", {}, title),
      body,
      deploy,
      view.project.group && notice("warned", `The other tasks of ${view.project.dag_id} run too.`),
      refusal,
      html("div", { class: "actions" }, button("Cancel", () => dialog.close()), confirm),
    );
    view.host.append(dialog);
    dialog.showModal();
    return confirm;
  }
}
