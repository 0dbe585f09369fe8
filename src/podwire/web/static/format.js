// Times, lengths and counts, in words.

export const isLocal = () => localStorage.getItem("podwire.time") === "local";

export const number = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function stamp(time) {
  const date = new Date(time);
  const shift = isLocal() ? date.getTimezoneOffset() * 60_000 : 0;
  return new Date(date - shift).toISOString();
}

export const day = (time) => stamp(time).slice(0, 10);
export const clock = (time) => stamp(time).slice(11, 19);
export const full = (time) => `${day(time)} ${clock(time)}${isLocal() ? "" : " UTC"}`;

/** The time of day, with the date unless that is the date of `now`. */
export const moment = (time, now) =>
  day(time) === day(now) ? clock(time) : `${day(time)} ${clock(time).slice(0, 5)}`;

/** The two largest units, as kubectl shows ages. */
export function length(milliseconds) {
  let seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const parts = [];
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]]) {
    const amount = Math.floor(seconds / size);
    seconds -= amount * size;
    if (amount || parts.length) parts.push(amount ? amount + unit : "");
  }
  return parts.slice(0, 2).join("") || "0s";
}

export const between = (start, end) => length(new Date(end) - new Date(start));
