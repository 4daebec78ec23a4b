// Chooses the project, and keeps the choice in the address so that it can be shared.
import * as api from "./api.js";
import { fill, html } from "./dom.js";
import { ProjectView } from "./project.js";

const EMPTY = "No models to show. A project appears here after its first run, to those who may read its DAG.";
const nameOf = ({ dag_id, group }) => (group ? `${dag_id}.${group}` : dag_id);

// Returns what closes it.
export function openPage(host) {
  const style = html("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url) });
  const styled = new Promise((resolve) => style.addEventListener("load", resolve));
  document.head.append(style);
  let view;
  const say = (text) => fill(host, html("p", { class: "empty" }, text));

  function open(projects, name, model) {
    const project = projects.find((one) => nameOf(one) === name) ?? projects[0];
    const picker = html(
      "select",
      { "aria-label": "Project", onchange: (event) => open(projects, event.target.value, null) },
      projects.map((one) => html("option", { selected: one === project }, nameOf(one))),
    );
    view?.close();
    view = new ProjectView(host, project, picker, (selected) => {
      const query = new URLSearchParams({ project: nameOf(project), ...(selected && { model: selected }) });
      history.replaceState(history.state, "", `${location.pathname}?${query}`);
    });
    view.select(model);
  }

  const query = new URLSearchParams(location.search);
  Promise.all([api.projects(), styled]).then(
    ([projects]) => {
      if (!projects.length) say(EMPTY);
      else if (style.isConnected) open(projects, query.get("project"), query.get("model"));
    },
    (error) => say(error.message),
  );
  return () => {
    view?.close();
    style.remove();
  };
}
