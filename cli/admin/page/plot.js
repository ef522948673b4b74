// Lines over time, with a legend that shows the values under the pointer, or else the latest.
import { html, svg } from "./elements.js";
import { onAxis } from "./words.js";

const margin = { top: 8, right: 8, bottom: 22, left: 52 };
const hues = [0, 1, 2, 3, 4, 5];
const [second, minute, hour, day] = [1e3, 60e3, 3600e3, 86400e3];
const timeSteps = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * second, count * minute]),
  ...[1, 2, 3, 6, 12].map((count) => count * hour),
  ...[1, 2, 7, 14].map((count) => count * day),
].sort((a, b) => a - b);

/** Round numbers that cover zero and all the values. */
function valueTicks(values) {
  const low = Math.min(0, ...values);
  const high = Math.max(0, ...values) || (low < 0 ? 0 : 1);
  const rough = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Starts of months or years. At this scale the zone's offset can't be seen. */
function monthTicks(from, to, count) {
  const needed = (to - from) / (30 * day) / count;
  const months = [1, 2, 3, 6, 12, 24, 60].find((size) => size >= needed) ?? Math.ceil(needed / 120) * 120;
  const start = new Date(from);
  const ticks = [];
  for (let month = Math.ceil((start.getUTCFullYear() * 12 + start.getUTCMonth() + 1) / months) * months; ; month += months) {
    const time = new Date(0).setUTCFullYear(0, month);
    if (!(time <= to)) return ticks;
    ticks.push([time, new Date(time).toISOString().slice(0, months < 12 ? 7 : 4)]);
  }
}

/** Pairs of an instant that is round on the local clock and its label. */
function timeTicks(from, to, count, clock) {
  const step = timeSteps.find((size) => (to - from) / size <= count);
  if (!step) return monthTicks(from, to, count);
  const offset = Date.parse(`${clock(from).replace(" ", "T")}Z`) - Math.floor(from / second) * second;
  const ticks = [];
  for (let time = Math.ceil((from + offset) / step) * step - offset; time <= to; time += step) {
    // Noon, so that daylight saving can't move a day's label to the day before.
    const [date, hours] = clock(step >= day ? time + 12 * hour : time).split(" ");
    const label = step >= day || hours === "00:00:00" ? date : hours.slice(0, step < minute ? 8 : 5);
    ticks.push([time, label]);
  }
  return ticks;
}

export class Plot {
  #hues = new Map();
  #pointer = null;
  #showPointer = () => {};

  constructor(element, height) {
    this.element = element;
    this.height = height;
    element.classList.add("plot");
    element.addEventListener("pointermove", (event) => this.#point(event.clientX - element.getBoundingClientRect().left));
    element.addEventListener("pointerleave", () => this.#point(null));
  }

  /** `series` is a list of {key, times, values}; a null value is a gap. */
  draw(series, { clock, format, unit = ["", 1], empty }) {
    const values = series.flatMap((line) => line.values).filter((value) => value !== null);
    if (values.length === 0) {
      this.#showPointer = () => {};
      this.element.replaceChildren(html("p", { class: "empty" }, empty));
      return;
    }
    this.#assignHues(series);
    const [width, height] = [this.element.clientWidth, this.height];
    const times = series.flatMap((line) => line.times);
    const to = Math.max(...times);
    const from = Math.min(to - 10 * second, ...times);
    const [unitName, unitSize] = unit;
    const levels = valueTicks(values.map((value) => value / unitSize));
    const [bottom, right] = [height - margin.bottom, width - margin.right];
    const labels = levels.map((level) => `${onAxis(level)} ${level ? unitName : ""}`);
    const left = Math.max(margin.left, 8 + 6.5 * Math.max(...labels.map((label) => label.length)));
    const x = (time) => left + ((time - from) / (to - from)) * (right - left);
    const y = (value) => bottom - ((value / unitSize - levels[0]) / (levels.at(-1) - levels[0])) * (bottom - margin.top);

    const picture = svg("svg", { height, role: "img", "aria-label": "A line chart; its latest values follow" });
    levels.forEach((level, index) => {
      const at = y(level * unitSize);
      picture.append(
        svg("line", { class: "grid", x1: left, x2: right, y1: at, y2: at }),
        svg("text", { x: left - 8, y: at + 4, "text-anchor": "end" }, labels[index]));
    });
    for (const [time, label] of timeTicks(from, to, (right - left) / 85, clock)) {
      if (x(time) < right - 16) picture.append(svg("text", { x: x(time), y: height - 4, "text-anchor": "middle" }, label));
    }
    for (const line of series) picture.append(this.#line(line, x, y, series.length <= 2 && line === series[0]));
    const cursor = svg("g", {});
    picture.append(cursor);
    const legend = html("div", { class: "legend" });
    this.element.replaceChildren(picture, legend);

    this.#showPointer = () => {
      const pointed = this.#pointer !== null;
      const distance = (time) => Math.abs(x(time) - this.#pointer);
      const time = pointed ? times.reduce((best, next) => (distance(next) < distance(best) ? next : best)) : to;
      cursor.replaceChildren(pointed ? svg("line", { class: "cursor", x1: x(time), x2: x(time), y1: margin.top, y2: bottom }) : "");
      legend.replaceChildren();
      for (const line of series) {
        const index = pointed ? line.times.indexOf(time) : line.times.length - 1;
        const value = line.values[index] ?? null;
        const hue = this.#hueOf(line);
        if (value !== null) cursor.append(svg("circle", { class: hue, cx: x(line.times[index]), cy: y(value), r: 3 }));
        legend.append(html("span", { class: "entry" },
          html("span", { class: `swatch ${hue}` }),
          html("span", { class: "key", title: line.key }, line.key),
          html("b", {}, value === null ? "–" : format(value))));
      }
      legend.append(html("span", { class: "when muted" }, clock(time)));
    };
    this.#showPointer();
  }

  #line(line, x, y, shaded) {
    const runs = [[]];
    line.values.forEach((value, index) => {
      if (value === null) runs.push([]);
      else runs.at(-1).push([x(line.times[index]).toFixed(1), y(value).toFixed(1)]);
    });
    const drawn = runs.filter((run) => run.length > 0);
    const area = (run) => `M${run[0][0]},${y(0)} ${run.join(" ")} ${run.at(-1)[0]},${y(0)}Z`;
    return svg("g", { class: this.#hueOf(line) },
      shaded && svg("path", { class: "area", d: drawn.map(area).join("") }),
      // The closing h0 makes a lone point show as a dot.
      svg("path", { class: "line", d: drawn.map((run) => `M${run.join(" ")}h0`).join("") }));
  }

  /** A key keeps its colour for as long as it is drawn, whatever its rank. */
  #assignHues(series) {
    for (const key of this.#hues.keys()) {
      if (!series.some((line) => line.key === key)) this.#hues.delete(key);
    }
    for (const { key } of series) {
      const taken = [...this.#hues.values()];
      if (!this.#hues.has(key)) this.#hues.set(key, hues.find((hue) => !taken.includes(hue)));
    }
  }

  #hueOf(line) {
    return `hue${this.#hues.get(line.key)}`;
  }

  #point(at) {
    this.#pointer = at;
    this.#showPointer();
  }
}
