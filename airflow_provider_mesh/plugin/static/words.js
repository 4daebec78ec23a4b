// How states, numbers and times read. Times are seconds since 1970, shown in UTC as the intervals are.

// The most urgent first.
export const RESULTS = {
  failed: "Failed",
  held: "Held",
  blocked: "Blocked",
  deleted: "File deleted",
  warned: "Warning",
  passed: "Passed",
  none: "Not built",
};

const FIRST_YEAR = Date.UTC(1000) / 1000;

export const day = (at) => new Date(at * 1000).toISOString().slice(0, 10);
export const minute = (at) => new Date(at * 1000).toISOString().slice(0, 16).replace("T", " ");
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const duration = (seconds) => (seconds < 90 ? `${seconds.toFixed(2)} s` : `${Math.round(seconds / 60)} min`);
export const kind = (name = "") => name.toLowerCase().replace("incremental_", "").replaceAll("_", " ");

// As the trigger form reads them: the end is included.
export function bounds([start, end]) {
  return isInDays([start, end]) ? [day(start), day(end - 1)] : [minute(start), minute(end - 1)];
}

const isInDays = (range) => range.every((at) => at % 86400 === 0);

export const span = (range) => (isInDays(range) ? [...new Set(bounds(range))].join(" to ") : range.map(minute).join(" up to "));

// A model that has no intervals has a span that begins long before any data.
export const interval = (range) => (range?.[0] > FIRST_YEAR ? span(range) : "");

export function failure({ audit, span: range, rows = 0, error }) {
  const what = error ? `${audit} failed: ${error}` : `${audit} found ${count(rows, "bad row")}`;
  return [what, interval(range)].filter(Boolean).join("\n");
}
