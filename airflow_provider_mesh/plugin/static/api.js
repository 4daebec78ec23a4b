// The plugin's routes for reading, and Airflow's own for runs.

export const projects = () => call("mesh/projects");
export const models = (project, known) => read(project, "models", { known });
export const model = (project, name) => read(project, "model", { name });
export const preview = (project, name, start, end) => read(project, "preview", { name, start, end });
export const dag = (project) => call(`api/v2/dags/${project.dag_id}`);

export async function latestRun(project) {
  return (await call(`api/v2/dags/${project.dag_id}/dagRuns?order_by=-id&limit=1`)).dag_runs[0];
}

export function trigger(project, fields) {
  const conf = project.group ? { [project.group]: fields } : fields;
  const body = JSON.stringify({ conf, logical_date: null });
  return call(`api/v2/dags/${project.dag_id}/dagRuns`, { method: "POST", body });
}

export const address = (path) => new URL(path, document.baseURI).href;

function read(project, what, query) {
  return call(`mesh/dags/${project.dag_id}/${what}?${new URLSearchParams({ group: project.group, ...query })}`);
}

async function call(path, options = {}) {
  const response = await fetch(address(path), { ...options, headers: { "Content-Type": "application/json" } });
  if (response.ok) return response.status === 204 ? null : response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `Airflow answered ${response.status}.`);
}
