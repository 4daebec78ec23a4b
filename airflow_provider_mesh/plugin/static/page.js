// Shows the project that the address names.
import * as api from "./api.js";
import { button, fill, html } from "./dom.js";
import { complaint } from "./notices.js";
import * as place from "./place.js";
import { ProjectView } from "./project.js";

const WHEN = "A project appears here after its first run, to those who may read its DAG.";

// Returns what closes it.
export function openPage(host) {
  const style = html("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url) });
  const styled = new Promise((resolve) => style.addEventListener("load", resolve));
  document.head.append(style);
  const closing = new AbortController();
  let view;
  const say = (...content) => fill(host, html("div", { class: "empty" }, content));

  function follow(projects) {
    const wanted = place.current();
    if (!wanted.project && projects.length) return place.go({ ...wanted, project: projects[0].name }, { replace: true });
    const project = projects.find(({ name }) => name === wanted.project);
    if (project !== view?.project) {
      view?.close();
      view = project && new ProjectView(host, project, picker(projects, project));
    }
    if (view) view.show(wanted.model);
    else say(absence(wanted.project, projects));
  }

  async function load() {
    try {
      const [found] = await Promise.all([api.projects(), styled]);
      const projects = found.map((project) => ({ ...project, name: [project.dag_id, project.group].filter(Boolean).join(".") }));
      if (closing.signal.aborted) return;
      place.watch(() => follow(projects), closing.signal);
      document.addEventListener("visibilitychange", () => view?.poll(), { signal: closing.signal });
      follow(projects);
    } catch (error) {
      say(complaint(error), button("Try again", load));
    }
  }

  load();
  return () => {
    closing.abort();
    view?.close();
    style.remove();
  };
}

function picker(projects, open) {
  return html(
    "select",
    { "aria-label": "Project", onchange: (event) => place.go({ project: event.target.value }) },
    projects.map((project) => html("option", { selected: project === open }, project.name)),
  );
}

function absence(wanted, projects) {
  return [
    html("h2", {}, wanted ? `There is no project ${wanted} to show.` : "No models to show."),
    html("p", {}, WHEN),
    projects.map(({ name }) => html("a", { href: place.addressOf({ project: name }) }, `Open ${name}`)),
  ];
}
