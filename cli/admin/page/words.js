// Figures and times as people read them. Times are in the job's zone, not the browser's.

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const tick = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
const long = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const rounded = (number) => short.format(number);
export const onAxis = (number) => tick.format(number);
export const exact = (number) => (Math.abs(number) < 1 ? small : long).format(number);
export const percent = (share) => `${Math.round(share * 100)}%`;

export function bytes(count) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(count) / 10)));
  return `${small.format(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const units = [["years", 365 * 86400], ["days", 86400], ["h", 3600], ["min", 60], ["s", 1]];

/** The name and the length, in seconds, of the unit that suits a duration. */
export function unitFor(seconds) {
  return units.find(([, size]) => Math.abs(seconds) >= (size > 1 ? 2 * size : 1)) ?? ["ms", 0.001];
}

export function duration(seconds) {
  const [name, size] = unitFor(seconds);
  return `${small.format(seconds / size)} ${name}`;
}

/** A function from an instant to what the zone's clock then shows, as "2024-11-11 23:40:00". */
export function clockOf(zone) {
  const fixed = /^([+-])(\d\d):?(\d\d)?$/.exec(zone);
  const shift = fixed ? Number(`${fixed[1]}1`) * (fixed[2] * 60 + Number(fixed[3] ?? 0)) * 60000 : 0;
  // Swedish dates are in ISO order.
  const format = new Intl.DateTimeFormat("sv", { timeZone: fixed ? "UTC" : zone, dateStyle: "short", timeStyle: "medium" });
  return (milliseconds) => format.format(milliseconds + shift);
}
