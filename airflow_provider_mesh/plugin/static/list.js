// Finds models, and lists them with the most urgent first.
import { button, html } from "./dom.js";
import * as words from "./words.js";

export const FILTERS = { ...words.RESULTS, behind: "Behind" };

export function matching(models, search, filter) {
  const terms = search.toLowerCase().split(/\s+/);
  return models.filter((model) => {
    const text = [model.name, model.title, model.owner, ...model.tags].join(" ").toLowerCase();
    return (!filter || [model.result, model.freshness].includes(filter)) && terms.every((term) => text.includes(term));
  });
}

export function byUrgency(models) {
  const urgency = (model) => Object.keys(words.RESULTS).indexOf(model.result);
  return models.toSorted((a, b) => urgency(a) - urgency(b) || a.name.localeCompare(b.name));
}

export function modelList(models, view) {
  return [html("h3", {}, words.count(models.length, "model")), byUrgency(models).map((model) => modelRow(model, view))];
}

export function modelRow({ name, title, result, freshness }, view) {
  const label = [
    html("i", { class: "dot", title: words.RESULTS[result] }),
    html("span", { class: "name" }, title || name),
    html("small", {}, result === "passed" ? freshness : words.RESULTS[result].toLowerCase()),
  ];
  return button(label, () => view.open(name), { class: `row ${result}`, value: name });
}
