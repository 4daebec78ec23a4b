// What Airflow says of the DAG's runs. It tells whether the models may be out of date, and never gives their results.
import * as api from "./api.js";
import { link, notice } from "./notices.js";

const isActive = (run) => ["queued", "running"].includes(run.state);

export class Runs {
  #recent = [];
  #isPaused = false;
  #saving = {};

  constructor(project) {
    this.project = project;
  }

  async refresh() {
    const [recent, dag] = await Promise.all([api.recentRuns(this.project), api.dag(this.project)]);
    [this.#recent, this.#isPaused] = [recent, dag?.is_paused];
  }

  // Looks up, once for each run that has ended, whether it got as far as saving the models' state.
  async inspect({ saved_by }) {
    const run = this.#ended;
    const key = run && saved_by && `${run.dag_run_id} ${run.state} ${run.end_date}`;
    if (key !== this.#saving.key) this.#saving = { key, task: key && (await api.task(run, saved_by)) };
  }

  get isBusy() {
    return this.#recent.some(isActive);
  }

  isAccepting(name) {
    const form = ({ conf }) => (this.project.group ? conf?.[this.project.group] : conf);
    return this.#recent.some((run) => isActive(run) && [form(run)?.accept].flat().includes(name));
  }

  // True if the last run to end told the page nothing. A task that is marked as a success has had no try.
  isCutShort({ failed_runs }) {
    const [run, { task }] = [this.#ended, this.#saving];
    if (!run || !task || failed_runs.includes(run.dag_run_id)) return false;
    return task.state === "success" ? !task.try_number : run.state === "failed";
  }

  latest() {
    const [run] = this.#recent;
    return run && link(pathOf(run), `Latest run: ${run.state}`);
  }

  notices(data) {
    const run = this.#ended;
    const open = run && link(pathOf(run), "Open the run");
    const isUnexplained = run?.state === "failed" && !data.failed_runs.includes(run.dag_run_id);
    const how = run?.state === "failed" ? "was marked as failed, timed out or could not start" : "was marked as a success";
    return [
      this.#isPaused && notice("warned", "The DAG is paused. Runs wait until it is unpaused."),
      this.isCutShort(data)
        ? notice("failed", `The last run did not finish: it ${how}. The results below are from before it. `, open)
        : isUnexplained && notice("failed", "The last run was marked as failed, or failed outside these models. ", open),
    ];
  }

  get #ended() {
    return this.#recent.find((run) => !isActive(run));
  }
}

const pathOf = (run) => `dags/${run.dag_id}/runs/${encodeURIComponent(run.dag_run_id)}`;
