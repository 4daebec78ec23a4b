// How states, numbers and times read. Times are seconds since 1970, shown in UTC as the intervals are.

// The most urgent first.
export const RESULTS = {
  failed: "Failed",
  held: "Held",
  blocked: "Blocked",
  warned: "Warning",
  passed: "Passed",
  none: "Not built",
};

export const day = (at) => new Date(at * 1000).toISOString().slice(0, 10);
export const minute = (at) => new Date(at * 1000).toISOString().slice(0, 16).replace("T", " ");
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const duration = (seconds) => (seconds < 90 ? `${seconds.toFixed(2)} s` : `${Math.round(seconds / 60)} min`);
export const kind = (name = "") => name.toLowerCase().replace("incremental_", "").replaceAll("_", " ");

// As the trigger form reads them: a day as the end is included, a time is not.
export function bounds([start, end]) {
  return start % 86400 || end % 86400 ? [minute(start), minute(end)] : [day(start), day(end - 1)];
}

export const span = (range) => [...new Set(bounds(range))].join(" to ");
