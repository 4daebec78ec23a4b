// A model's intervals as cells, of which a range can be picked.
import { button, fill, html, refill } from "./dom.js";
import * as words from "./words.js";

const CELLS = 48;
const SECONDS = { five_minute: 300, quarter_hour: 900, half_hour: 1800, hour: 3600, day: 86400 };
const MONTHS = { month: 1, year: 12 };
const STATES = ["held", "missing", "done"];

export class Timeline {
  #unit;
  #page = 0;
  #anchor;
  #cells = [];
  #picked;
  #spans;
  element = html("div", { class: "timeline" });

  constructor(actions, name) {
    Object.assign(this, { actions, name });
  }

  show(spans) {
    this.#spans = spans;
    const known = STATES.flatMap((state) => spans[state]).flat();
    if (!known.length) return fill(this.element, html("p", { class: "quiet" }, "No interval is due yet."));
    const [first, last] = [Math.min(...known), Math.max(...known) - 1];
    this.#unit ??= spans.unit in SECONDS && last - first > 7 * SECONDS.day ? "day" : spans.unit;
    const edge = (nth) => shift(last, this.#unit, nth + 1 - (this.#page + 1) * CELLS);
    const ranges = Array.from({ length: CELLS }, (_, nth) => [edge(nth), edge(nth + 1)]).filter(([, end]) => end > first);
    this.#cells = ranges.map((range) => ({ range, element: this.#cell(range) }));
    const [from, to] = words.bounds([ranges[0][0], ranges.at(-1)[1]]);
    this.hint = html("small", {}, "Drag to pick a range");
    this.backfill = this.actions.button("", () => this.actions.backfill(this.name, this.#picked ?? ranges.at(-1)));
    fill(
      this.element,
      html("div", { class: "cells" }, this.#cells.map((cell) => cell.element)),
      html("div", { class: "spread quiet" }, html("span", {}, from), html("span", {}, `${to} UTC`)),
      html(
        "div",
        { class: "spread" },
        html("span", { class: "legend" }, STATES.toReversed().map((state) => html("span", { class: state }, html("i", { class: "dot" }), state))),
        this.#controls(ranges[0][0] > first),
      ),
      html("div", { class: "spread" }, this.backfill, this.hint),
    );
    this.#mark();
    return this.element;
  }

  #controls(hasEarlier) {
    const turn = (page, unit = this.#unit) => {
      [this.#page, this.#unit] = [page, unit];
      refill(this.element, () => [...this.show(this.#spans).children]);
    };
    const units = Object.keys({ ...SECONDS, ...MONTHS });
    const offered = units.filter((unit, nth) => unit === this.#spans.unit || (nth > units.indexOf(this.#spans.unit) && ["day", "month"].includes(unit)));
    return html(
      "span",
      { class: "controls" },
      html(
        "select",
        { "aria-label": "Size of a cell", onchange: (event) => turn(0, event.target.value) },
        offered.map((unit) => html("option", { value: unit, selected: unit === this.#unit }, words.kind(unit))),
      ),
      button("‹", () => turn(this.#page + 1), { "aria-label": "Earlier", disabled: !hasEarlier }),
      button("›", () => turn(this.#page - 1), { "aria-label": "Later", disabled: !this.#page }),
    );
  }

  #cell(range) {
    const state = STATES.find((one) => this.#spans[one].some((span) => overlap(span, range))) ?? "none";
    return html("span", {
      class: `cell ${state}`,
      title: `${words.span(range)}: ${state}`,
      onpointerdown: (event) => this.#pick(range, event.shiftKey),
      onpointerenter: (event) => event.buttons === 1 && this.#pick(range, true),
    });
  }

  #pick(range, extend) {
    this.#anchor = (extend && this.#anchor) || range;
    this.#picked = [Math.min(this.#anchor[0], range[0]), Math.max(this.#anchor[1], range[1])];
    this.#mark();
  }

  #mark() {
    for (const { range, element } of this.#cells) {
      element.classList.toggle("picked", Boolean(this.#picked) && overlap(range, this.#picked));
    }
    this.hint.hidden = Boolean(this.#picked || this.actions.whyOff);
    this.backfill.textContent = this.#picked ? `Backfill ${words.span(this.#picked)}` : "Backfill…";
  }
}

const overlap = (a, b) => a[0] < b[1] && b[0] < a[1];

// The start of the cell that lies so many after the one that holds `at`.
function shift(at, unit, cells) {
  if (unit in SECONDS) return (Math.floor(at / SECONDS[unit]) + cells) * SECONDS[unit];
  const date = new Date(at * 1000);
  return Date.UTC(date.getUTCFullYear(), (Math.floor(date.getUTCMonth() / MONTHS[unit]) + cells) * MONTHS[unit]) / 1000;
}
