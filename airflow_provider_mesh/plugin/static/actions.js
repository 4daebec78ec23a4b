// Run now, Backfill and Accept. Each starts a run with the fields of the DAG's trigger form.
import * as api from "./api.js";
import { table } from "./details.js";
import { button, fill, html } from "./dom.js";
import * as words from "./words.js";

export class Actions {
  constructor(host, project, onStart) {
    Object.assign(this, { host, project, onStart });
  }

  run(name) {
    const what = `Loads what is missing, and recomputes the latest interval of ${name ?? "each model"} with its lookback. What reads it follows.`;
    this.#ask(`Run ${name ?? "the project"}`, html("p", {}, what), "Run", () => (name ? { select: [name] } : {}));
  }

  accept({ name, audits }) {
    const failed = audits.filter((one) => one.verdict && one.blocking !== false).map((one) => one.name);
    const what = `Builds the held batch again, and publishes it in spite of ${failed.join(", ")}. Your name is recorded.`;
    this.#ask(`Accept ${name}`, html("p", {}, what), "Publish", () => ({ accept: [name] }));
  }

  backfill(name, range) {
    const forecast = html("div", { class: "forecast" });
    let asked = 0;
    const look = async () => {
      const mine = ++asked;
      confirm.disabled = true;
      const found = await api.preview(this.project, name, start.value, end.value).catch((error) => ({ error }));
      if (mine !== asked) return;
      fill(forecast, found.error ? complaint(found.error) : describe(found));
      confirm.disabled = !found.builds?.length;
    };
    const [start, end] = words.bounds(range).map((value) => html("input", { value, oninput: look }));
    const fields = html("div", { class: "fields" }, html("label", {}, "From", start), html("label", {}, "To", end));
    const conf = () => ({ select: [name], start: start.value, end: end.value });
    const confirm = this.#ask(`Backfill ${name}`, [fields, forecast], "Recompute", conf);
    look();
  }

  #ask(title, body, verb, fields) {
    const refusal = html("div");
    const start = async () => {
      confirm.disabled = true;
      try {
        await api.trigger(this.project, fields());
        dialog.close();
        this.onStart();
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
      this.project.group && html("p", { class: "notice warned" }, `The other tasks of ${this.project.dag_id} run too.`),
      refusal,
      html("div", { class: "actions" }, button("Cancel", () => dialog.close()), confirm),
    );
    this.host.append(dialog);
    dialog.showModal();
    return confirm;
  }
}

const complaint = (error) => html("p", { class: "notice failed" }, error.message);

function describe({ builds, notes }) {
  const rows = builds.map(([name, spans]) => [name, spans ?? "all of it"]);
  return [
    html("p", {}, builds.length ? `This computes ${words.count(builds.length, "model")}:` : "Nothing would be computed."),
    builds.length && table(null, rows),
    notes.map((note) => html("p", { class: "notice warned" }, note)),
  ];
}
