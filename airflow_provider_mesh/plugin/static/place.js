// The open project and model. The address alone holds them, so that Back, a reload and a shared link all agree.

const changes = new EventTarget();

export function current() {
  const query = new URLSearchParams(location.search);
  return { project: query.get("project"), model: query.get("model") };
}

export function addressOf({ project, model }) {
  return `${location.pathname}?${new URLSearchParams({ project, ...(model && { model }) })}`;
}

export function go(place, { replace = false } = {}) {
  if (addressOf(place) === addressOf(current())) return;
  // Airflow's router keeps its own position in the entry's state.
  history[replace ? "replaceState" : "pushState"](history.state, "", addressOf(place));
  changes.dispatchEvent(new Event("change"));
}

// Calls `follow` at each change of the address within this page, until `signal` is aborted.
export function watch(follow, signal) {
  const { pathname } = location;
  const listener = () => queueMicrotask(() => !signal.aborted && location.pathname === pathname && follow());
  changes.addEventListener("change", listener, { signal });
  addEventListener("popstate", listener, { signal });
  // A click on Models in Airflow's side bar fires no popstate.
  globalThis.navigation?.addEventListener("currententrychange", listener, { signal });
}
