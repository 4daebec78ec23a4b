// Fits a model's name into its box in the graph.

const ruler = document.createElement("canvas").getContext("2d");

export function widthOf(text, font) {
  ruler.font = font;
  return ruler.measureText(text).width;
}

// One line or two, broken after a dot or an underscore where there is one. A longer name loses its middle.
export function wrap(text, font, width) {
  const fits = (line) => widthOf(line, font) <= width;
  if (fits(text)) return [text];
  let first = text;
  while (!fits(first)) first = first.slice(0, -1);
  const breaks = [/^.*\./, /^.*[_ ]/].map((pattern) => first.match(pattern)?.[0]);
  first = breaks.find((line) => line && fits(text.slice(line.length))) ?? first;
  let rest = text.slice(first.length);
  if (fits(rest)) return [first, rest];
  while (!fits(`…${rest}`)) rest = rest.slice(1);
  return [first, `…${rest}`];
}
