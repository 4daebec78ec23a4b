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

export function modelList(models, onSelect) {
  const urgency = (model) => Object.keys(words.RESULTS).indexOf(model.result);
  const row = (model) =>
    button(
      [
        html("i", { class: "dot", title: words.RESULTS[model.result] }),
        html("span", { class: "name" }, model.title || model.name),
        html("small", {}, model.result === "passed" ? model.freshness : words.RESULTS[model.result].toLowerCase()),
      ],
      () => onSelect(model.name),
      { class: `row ${model.result}` },
    );
  const sorted = models.toSorted((a, b) => urgency(a) - urgency(b) || a.name.localeCompare(b.name));
  return [html("h3", {}, words.count(models.length, "model")), sorted.map(row)];
}
