// The plugin's routes for reading, and Airflow's own for runs.

export const projects = () => call("mesh/projects");
export const models = (project, known) => read(project, "models", { known });
export const model = (project, name) => read(project, "model", { name });
export const preview = (project, name, start, end) => read(project, "preview", { name, start, end });

// These give nothing to a user who may see the models, but not the DAG's runs or tasks.
export const dag = (project) => ifPermitted(`api/v2/dags/${project.dag_id}`);
export const task = (run, id) => ifPermitted(`${runPath(run)}/taskInstances/${encodeURIComponent(id)}`);

// The newest first.
export async function recentRuns(project) {
  return (await ifPermitted(`api/v2/dags/${project.dag_id}/dagRuns?order_by=-id&limit=10`))?.dag_runs ?? [];
}

export function trigger(project, fields) {
  const conf = project.group ? { [project.group]: fields } : fields;
  const body = JSON.stringify({ conf, logical_date: null });
  return call(`api/v2/dags/${project.dag_id}/dagRuns`, { method: "POST", body });
}

export const address = (path) => new URL(path, document.baseURI).href;

const runPath = (run) => `api/v2/dags/${run.dag_id}/dagRuns/${encodeURIComponent(run.dag_run_id)}`;

function read(project, what, query) {
  return call(`mesh/dags/${project.dag_id}/${what}?${new URLSearchParams({ group: project.group, ...query })}`);
}

function ifPermitted(path) {
  return call(path).catch((error) => ([403, 404].includes(error.status) && !error.isSignedOut ? null : Promise.reject(error)));
}

async function call(path, options = {}) {
  const response = await signedIn(path, options).catch(() => Promise.reject(new Error("Airflow cannot be reached.")));
  if (response.ok) return response.status === 204 ? null : response.json();
  const [{ status }, { detail }] = [response, await response.json().catch(() => ({}))];
  const isSignedOut = status === 401 || detail === "Invalid JWT token";
  const message = isSignedOut ? "You are signed out." : typeof detail === "string" ? detail : `Airflow answered ${status}.`;
  throw Object.assign(new Error(message), { status, isSignedOut });
}

let needsToken = false;

// Airflow 3.1.0 takes no cookie, and keeps a token in the browser's storage. Later releases would prefer that token to
// their cookie, even if it is an old one, so it is sent only once the cookie has been refused.
async function signedIn(path, options) {
  const token = localStorage.getItem("token");
  const send = (more) => fetch(address(path), { ...options, headers: { "Content-Type": "application/json", ...more } });
  let response = needsToken && token ? null : await send();
  if (token && (!response || response.status === 401)) {
    response = await send({ Authorization: `Bearer ${token}` });
    needsToken = response.ok;
  }
  return response;
}
