// A model with all that it reads, and all that reads it.

export function lineageOf(models, name) {
  const parents = new Map(models.map((model) => [model.name, model.parents]));
  const children = new Map(models.map((model) => [model.name, []]));
  for (const model of models) model.parents.forEach((parent) => children.get(parent)?.push(model.name));
  return new Set([...reach(parents, name), ...reach(children, name)]);
}

function reach(links, name) {
  const found = new Set([name]);
  for (const one of found) links.get(one)?.forEach((next) => found.add(next));
  return found;
}
