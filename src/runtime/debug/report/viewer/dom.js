// Builds elements and formats numbers. A string only ever becomes a text node or the value of an
// attribute, so no label can become markup.

const byId = (id) => document.getElementById(id);

/// An attribute whose value is a function is a listener. Children may lie in nested arrays.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name, value);
    } else {
      element.setAttribute(name, value);
    }
  }
  children.flat(Infinity).forEach((child) => element.append(child));
  return element;
}

function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function replace(id, ...children) {
  byId(id).replaceChildren();
  return filled(byId(id), {}, children);
}

/// Three digits, and more only before the point.
const figure = (number) => (number >= 99.95 ? number.toFixed(0) : number.toPrecision(3));

function scaled(number, step, units) {
  let unit = 0;
  for (; number >= step && unit + 1 < units.length; ++unit) {
    number /= step;
  }
  return `${Number(figure(number))} ${units[unit]}`;
}

const formatBytes = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const formatFlops = (flops) => scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const formatTime = (time) => (time ? scaled(time, 1000, ["ns", "µs", "ms", "s"]) : "–");
const formatRate = (rate) => (rate > 0 && isFinite(rate) ? rate.toFixed(rate < 100 ? 1 : 0) : "–");
const counted = (count, noun) => `${count} ${noun}${String(count) === "1" ? "" : "s"}`;

/// Such as "mul ×3 add": each op once, in the order in which it first comes.
function formatOps(ops) {
  const counts = new Map();
  ops.forEach((op) => counts.set(op, (counts.get(op) ?? 0) + 1));
  return [...counts].map(([op, count]) => (count > 1 ? `${op}×${count}` : op)).join(" ");
}
