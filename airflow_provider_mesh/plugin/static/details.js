// All that is known of one model.
import { auditList, failure } from "./audits.js";
import { button, html, table } from "./dom.js";
import { modelRow } from "./list.js";
import { link, notice } from "./notices.js";
import * as words from "./words.js";

export function heading(model, view) {
  const isOutdated = model.result === "passed" && view.runs.isCutShort(view.data);
  const [tone, result] = isOutdated ? ["none", "Passed earlier"] : [model.result, words.RESULTS[model.result]];
  return [
    button("‹ All models", () => view.open(null), { class: "back" }),
    html("div", { class: "spread" }, html("h2", { tabindex: -1 }, model.title || model.name), html("span", { class: `badge ${tone}` }, result)),
    model.title && html("code", { class: "quiet" }, model.name),
  ];
}

export function details(model, timeline, view) {
  const { actions } = view;
  const isAccepting = view.runs.isAccepting(model.name);
  return [
    problems(model),
    html(
      "div",
      { class: "actions" },
      model.holds.length && actions.button(isAccepting ? "Accepting…" : "Accept", () => actions.accept(model), { disabled: isAccepting }),
      model.can_run && actions.button("Run now", () => actions.run(model.name)),
      Object.entries(model.logs).map(([name, path]) => link(path, name === model.name ? "Open the log" : `Open the log of ${name}`)),
    ),
    model.description && html("p", { class: "description" }, model.description),
    facts(model),
    section("Intervals", model.timeline && timeline.show(model.timeline)),
    section("Audits", model.audits?.length && auditList(model.audits)),
    lineage(model, view),
    section("Diagnostics", model.warnings.length && model.warnings.map((text) => html("pre", { class: "notice warned" }, text))),
    section("Columns", model.columns?.length && table(null, model.columns)),
    section(model.withheld && model.freshness !== "unpublished" ? "Published SQL" : "SQL", model.sql && html("pre", {}, model.sql.trim())),
  ];
}

const section = (title, content) => content && html("section", { "aria-label": title }, html("h3", {}, title), content);

function problems({ errors, holds, blocked_by, waits_for, withheld, is_deleted }) {
  const hold = ({ is_of_change, failure: found }) =>
    notice("held", html("strong", {}, is_of_change ? "A change is held" : "A batch is held"), failure(found, `hold ${words.failure(found)}`));
  return [
    errors.map((error) => html("pre", { class: "notice failed" }, [error.cause, words.interval(error.span)].filter(Boolean).join("\n"))),
    holds.map(hold),
    (blocked_by.length || waits_for) && notice("blocked", `It waits for ${blocked_by.join(", ") || waits_for}.`),
    withheld && notice("warned", `Its latest change is not published: ${withheld}.`),
    is_deleted &&
      notice("deleted", "Its file is deleted. Runs go on building the published version until ", html("code", {}, "mesh plan"), " removes it."),
  ];
}

function facts(model) {
  const { last } = model;
  const written = last && model.has_rows && [words.count(last.rows, "row"), ...last.spans.slice(0, 3).map(words.span), last.spans.length > 3 && "…"];
  const known = {
    Kind: words.kind(model.kind),
    Owner: model.owner,
    Tags: model.tags.join(", "),
    Freshness: [model.freshness, model.loaded_until && `loaded to ${words.minute(model.loaded_until)}`],
    "Last build": last && [words.minute(last.at), words.duration(last.seconds)],
    "It wrote": written && written.filter(Boolean).join("\n"),
    Schedule: model.next_due && [model.cron, `next ${words.minute(model.next_due)}`],
    File: model.path,
  };
  const entry = ([name, parts]) => {
    const text = [parts].flat().filter(Boolean).join(" · ");
    return text && [html("dt", {}, name), html("dd", {}, text)];
  };
  return html("dl", {}, Object.entries(known).map(entry));
}

function lineage({ name, parents }, view) {
  const { models } = view.data;
  const row = (parent) => {
    const model = models.find((other) => other.name === parent);
    if (model) return modelRow(model, view);
    return html("div", { class: "row source" }, html("i", { class: "dot" }), html("span", { class: "name" }, parent), html("small", {}, "source"));
  };
  const readers = models.filter((other) => other.parents.includes(name));
  return [
    section("Reads", parents.length && parents.map(row)),
    section("Read by", readers.length && readers.map((reader) => modelRow(reader, view))),
  ];
}
