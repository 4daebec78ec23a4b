// All that is known of one model.
import { address } from "./api.js";
import { button, html } from "./dom.js";
import * as words from "./words.js";

// `actions` is null for a user who may not start runs.
export function details(model, timeline, actions, onBack) {
  return [
    button("‹ All models", onBack, { class: "back" }),
    html(
      "div",
      { class: "spread" },
      html("h2", {}, model.title || model.name),
      html("span", { class: `badge ${model.result}` }, words.RESULTS[model.result]),
    ),
    model.title && html("code", { class: "quiet" }, model.name),
    model.description && html("p", { class: "description" }, model.description),
    html(
      "div",
      { class: "actions" },
      actions && model.can_run && button("Run now", () => actions.run(model.name)),
      actions && model.held && button("Accept", () => actions.accept(model)),
      model.log && html("a", { href: address(model.log) }, "Open the log"),
    ),
    problems(model),
    facts(model),
    section("Intervals", model.timeline && timeline.show(model.timeline)),
    section("Audits", model.audits?.length && model.audits.map(audit)),
    section("Diagnostics", model.warnings.length && model.warnings.map((text) => html("pre", { class: "notice warned" }, text))),
    section("Columns", model.columns?.length && table(null, model.columns)),
    section(model.withheld && model.freshness !== "unpublished" ? "Published SQL" : "SQL", model.sql && html("pre", {}, model.sql.trim())),
  ];
}

const section = (title, content) => content && html("section", {}, html("h3", {}, title), content);

function problems({ errors, blocked_by, waits_for, withheld }) {
  return [
    errors.map((one) => html("pre", { class: "notice failed" }, [one.cause, one.interval].filter(Boolean).join("\n"))),
    (blocked_by.length || waits_for) && html("p", { class: "notice blocked" }, `It waits for ${blocked_by.join(", ") || waits_for}.`),
    withheld && html("p", { class: "notice warned" }, `Its latest change is not published: ${withheld}.`),
  ];
}

function facts(model) {
  const { last } = model;
  const rows = last && model.has_rows && words.count(last.rows, "row");
  const known = {
    Kind: words.kind(model.kind),
    Owner: model.owner,
    Tags: model.tags.join(", "),
    Freshness: [model.freshness, model.loaded_until && `loaded until ${words.minute(model.loaded_until)}`],
    "Last built": last && [words.minute(last.at), rows, words.duration(last.seconds)],
    Schedule: model.next_due && [model.cron, `next ${words.minute(model.next_due)}`],
    File: model.path,
  };
  const entry = ([name, parts]) => {
    const text = [parts].flat().filter(Boolean).join(" · ");
    return text && [html("dt", {}, name), html("dd", {}, text)];
  };
  return html("dl", {}, Object.entries(known).map(entry));
}

function audit({ name, blocking, state, verdict, accepted }) {
  const tone = { failed: blocking === false ? "warned" : "held", pending: "none", passed: "passed" }[state];
  const outcome = !verdict ? state : verdict.error ? "error" : words.count(verdict.rows ?? 0, "bad row");
  const line = [
    html("i", { class: "dot" }),
    html("span", { class: "name" }, name),
    html("small", {}, [blocking === false && "non-blocking", accepted && `accepted by ${accepted.by}`, outcome].filter(Boolean).join(" · ")),
  ];
  if (!verdict) return html("div", { class: `row ${tone}` }, line);
  return html(
    "details",
    { class: tone, "data-audit": name },
    html("summary", { class: "row" }, line),
    verdict.span && html("p", { class: "quiet" }, words.span(verdict.span)),
    verdict.error && html("pre", {}, verdict.error),
    verdict.sample && table(Object.keys(verdict.sample[0]), verdict.sample.map(Object.values)),
    verdict.sql && html("pre", {}, verdict.sql),
  );
}

export function table(head, rows) {
  const row = (cells, tag) => html("tr", {}, cells.map((cell) => html(tag, {}, cell ?? "NULL")));
  return html("div", { class: "table" }, html("table", {}, head && row(head, "th"), rows.map((cells) => row(cells, "td"))));
}
