// What a run would do, in words.
import { html, table } from "./dom.js";
import { notice } from "./notices.js";
import * as words from "./words.js";

const CHANGES = { new: "is new", edited: "is edited", broken: "does not load, which fails the run" };
const OBSTACLES = { held: "is held, and this run tries that batch again", failed: "failed in the last run, and this run tries it again" };

export function describeBackfill({ builds, obstacles, notes }) {
  const isStopped = ({ name, waits_for }) => name in obstacles || waits_for.length;
  const [stopped, free] = [builds.filter(isStopped), builds.filter((build) => !isStopped(build))];
  const list = (found) => table(null, found.map(({ name, intervals }) => [name, intervals ?? "all of it"]));
  const causes = Object.entries(obstacles).map(([name, why]) => `${name} ${OBSTACLES[why]}. `);
  return [
    !builds.length && html("p", {}, "Nothing would be computed."),
    stopped.length &&
      notice("blocked", html("p", {}, causes, `Unless that passes, the run fails and ${words.count(stopped.length, "model")} will wait:`), list(stopped)),
    free.length && [html("p", {}, `This computes ${words.count(free.length, "model")}:`), list(free)],
    notes.map((note) => notice("warned", note)),
  ];
}

export function describeDeploy(deploy) {
  if (!deploy) return null;
  const { changes, readers } = deploy;
  return notice(
    "warned deploy",
    html("p", {}, "This run also applies the files that have changed. That may rebuild these models from their start:"),
    table(null, [...Object.entries(changes).map(([name, how]) => [name, CHANGES[how]]), ...readers.map((name) => [name, "reads an edited model"])]),
  );
}
