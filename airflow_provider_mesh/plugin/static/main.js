// Airflow mounts a React component. This one only lends its element to the page, which needs no build step.
import { openPage } from "./page.js";

globalThis.Models = globalThis.AirflowPlugin = function Models() {
  const { createElement, useEffect, useRef } = globalThis.React;
  const host = useRef(null);
  useEffect(() => openPage(host.current), []);
  return createElement("div", { ref: host, className: "mesh" });
};
