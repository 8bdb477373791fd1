// The arena: offsets upward, against the kernels from left to right. Their times stand above it.

const CHART = { left: 64, right: 10, timesTop: 8, timesBottom: 32, top: 42, bottom: 146, end: 166 };

function axisLabel(text, y) {
  return svg("text", { x: CHART.left - 6, y: y + 4, "text-anchor": "end" }, text);
}

function timeBars(kernels, xOf) {
  const longest = largest(kernels, timeInRun);
  const width = xOf(1) - xOf(0);
  const bars = kernels.filter(timeInRun).map((kernel) => {
    const height = Math.max(((CHART.timesBottom - CHART.timesTop) * kernel.time) / longest, 1);
    return svg("rect", {
      class: "time", x: xOf(kernel.number + 0.1), width: 0.8 * width,
      y: CHART.timesBottom - height, height, click: () => choose(kernel),
    }, svg("title", {}, `Kernel ${kernel.number}, ${kernel.name}: ${formatTime(kernel.time)}`));
  });
  return [bars, axisLabel("time", (CHART.timesTop + CHART.timesBottom) / 2)];
}

function pieceShape(piece, chosen, xOf, yOf) {
  const { kernels, values } = chosen.program;
  const stages = piece.values.map((value) => values.get(value));
  const name = piece.values.map((value) => `v${value}`).join(" = ") || "scratch";
  const isUsed = (stage) => [stage.value, ...stage.reads].some((v) => piece.values.includes(v));
  const isChosen = stages.length ? chosen.stages.some(isUsed) : piece.first === chosen.number;
  const [x, y] = [xOf(piece.first), yOf(piece.offset + piece.bytes)];
  const [width, height] = [xOf(piece.last + 1) - x, Math.max(yOf(piece.offset) - y, 1)];
  const title = `${name} ${stages[0]?.type ?? ""}: ${formatBytes(piece.bytes)} at offset ` +
                `${piece.offset}, kernels ${piece.first} to ${piece.last}`;
  const label = `${name}, ${formatBytes(piece.bytes)}`;
  const hasRoom = height >= 13 && width >= 7 * label.length;
  return [
    svg("rect", {
      class: `piece ${stages.length ? "" : "scratch"} ${isChosen ? "chosen" : ""}`,
      x, y, width, height, click: () => choose(kernels[piece.first]),
    }, svg("title", {}, title)),
    hasRoom ? svg("text", { class: "name", x: x + 5, y: y + height / 2 + 4 }, label) : [],
  ];
}

/// At most a dozen, at round numbers.
function kernelTicks(count, xOf) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(count / 12, 1)));
  const step = decade * [1, 2, 5, 10].find((factor) => decade * factor * 12 >= count);
  return Array.from({ length: Math.ceil(count / step) }, (_, tick) => svg(
    "text", { x: xOf(tick * step + 0.5), y: CHART.bottom + 14, "text-anchor": "middle" },
    tick * step));
}

function drawArena(chosen) {
  const { arena, kernels } = chosen.program;
  const width = byId("arena").clientWidth;
  const xOf = (number) =>
    CHART.left + ((width - CHART.left - CHART.right) * number) / kernels.length;
  const yOf = (bytes) => CHART.bottom - ((CHART.bottom - CHART.top) * bytes) / (arena.bytes || 1);
  const rule = (bytes, kind) => svg(
    "line", { class: kind, x1: xOf(0), x2: xOf(kernels.length), y1: yOf(bytes), y2: yOf(bytes) });
  const levels = arena.bytes ? [0, arena.bytes / 2, arena.bytes] : [0];
  const cursorWidth = Math.max(xOf(1) - xOf(0), 3);
  replace("arena-note", arena.bytes
    ? `${formatBytes(arena.bytes)}, by offset and kernel. The dashed line is the lower bound, ` +
      `${formatBytes(arena.bound)}.`
    : "This program needs none.");
  replace("arena", svg(
    "svg", { width: "100%", height: CHART.end },
    levels.map((bytes) => [rule(bytes, ""), axisLabel(formatBytes(bytes), yOf(bytes))]),
    timeBars(kernels, xOf), kernelTicks(kernels.length, xOf),
    arena.pieces.map((piece) => pieceShape(piece, chosen, xOf, yOf)), rule(arena.bound, "bound"),
    svg("rect", {
      class: "cursor", x: xOf(chosen.number + 0.5) - cursorWidth / 2, width: cursorWidth,
      y: CHART.timesTop - 4, height: CHART.bottom - CHART.timesTop + 4,
    })));
}
