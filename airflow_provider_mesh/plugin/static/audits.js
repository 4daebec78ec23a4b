// A model's audits, and what those that failed have found.
import { html, table } from "./dom.js";
import * as words from "./words.js";

export const auditList = (audits) => audits.map(audit);

// A line that says what failed, and unfolds to the audit's query.
export function failure(found, key) {
  return [
    finding(found),
    found.sql && html("details", { "data-audit": key }, html("summary", {}, "The audit's query "), html("pre", {}, found.sql)),
  ];
}

// The audit, its interval and the number of bad rows, with some of them if the project allows that.
export function finding(found) {
  const rows = found.sample;
  return [html("p", { class: "finding" }, words.failure(found)), rows && table(Object.keys(rows[0]), rows.map(Object.values))];
}

function audit({ name, blocking, state, failure: found, accepted }) {
  const tone = { failed: blocking ? "held" : "warned", pending: "none", accepted: "warned", passed: "passed" }[state];
  const outcome = !found ? state : found.error ? "error" : words.count(found.rows ?? 0, "bad row");
  const line = [
    html("i", { class: "dot" }),
    html("span", { class: "name" }, name),
    html("small", {}, [!blocking && "non-blocking", outcome].filter(Boolean).join(" · ")),
  ];
  const history = accepted.map(({ by, at, rows, span }) =>
    html("p", { class: "quiet acceptance" }, `${by} accepted ${words.count(rows, "bad row")} on ${words.minute(at)}\n${words.interval(span)}`),
  );
  if (!found) return [html("div", { class: `row ${tone}` }, line), history];
  const about = [finding(found), found.sql && html("pre", {}, found.sql)];
  return [html("details", { class: tone, "data-audit": name }, html("summary", { class: "row" }, line), about), history];
}
