// Makes elements. Strings always become text, never markup.

export const html = (tag, ...rest) => build(document.createElement(tag), ...rest);
export const svg = (tag, ...rest) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

// Like `refill`, but it does nothing if all looks the same, so that a selection or a click under way is not lost.
export function update(element, ...children) {
  const [before, after] = [element.childNodes, children.flat(Infinity).filter(Boolean)];
  if (before.length !== after.length || after.some((child, nth) => !child.isEqualNode(before[nth]))) refill(element, () => after);
}

// Fills the element with what `make` returns. The keyboard's focus stays on the control of the same name.
export function refill(element, make) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  fill(element, make());
  const nameOf = (control) => control.ariaLabel || control.value || control.textContent;
  if (focused) [...element.querySelectorAll(focused.localName)].find((twin) => nameOf(twin) === nameOf(focused))?.focus({ preventScroll: true });
}

export function table(head, rows) {
  const row = (cells, tag) => html("tr", {}, cells.map((cell) => html(tag, {}, cell ?? "NULL")));
  return html("div", { class: "table" }, html("table", {}, head && row(head, "th"), rows.map((cells) => row(cells, "td"))));
}

export const button = (label, onclick, more = {}) => html("button", { type: "button", onclick, ...more }, label);

function build(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}
