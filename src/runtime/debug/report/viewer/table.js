// The table of kernels. A row is one kernel, or all those that run the same code.

const COLUMNS = [
  { title: "#", width: "3.6em", key: (row) => row.first.number },
  { title: "Kernel", key: (row) => row.first.name, isText: true },
  { title: "Source", width: "22%", key: (row) => row.lines.join(", "), isText: true },
  { title: "Count", width: "4.2em", key: (row) => row.kernels.length, isForGroups: true },
  { title: "Time", width: "5.8em", key: (row) => row.time, format: formatTime },
  {
    title: "Share", width: "4.8em", key: (row) => row.share,
    format: (share, row) => (row.first.once ? "once" : `${(100 * share).toFixed(1)}%`),
  },
  { title: "GB/s", width: "4.4em", key: (row) => row.bytes / row.time || 0, format: formatRate },
  { title: "GFLOP/s", width: "5.8em", key: (row) => row.flops / row.time || 0, format: formatRate },
];
const [BY_NUMBER, BY_SHARE] = [COLUMNS[0], COLUMNS[5]];

const order = { column: BY_NUMBER, sign: 1 };

/// Names start from A, and figures from the largest. A second click turns the order round.
function sortBy(column) {
  const first = column.isText || column === BY_NUMBER ? 1 : -1;
  Object.assign(order, { column, sign: order.column === column ? -order.sign : first });
}

function matches(kernel, words) {
  const text = [
    kernel.name, kernel.stages.map((stage) => stage.ops),
    kernel.sources.map((source) => [source.label, source.line]),
    kernel.refusals.map((refusal) => refusal.reason),
  ].flat(2).join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

function rowsOf(program) {
  const words = byId("filter").value.toLowerCase().split(" ");
  const groups = new Map();
  for (const kernel of program.kernels.filter((each) => matches(each, words))) {
    const key = byId("group").checked ? `${kernel.once} ${kernel.code}` : kernel.number;
    groups.set(key, groups.get(key) ?? []).get(key).push(kernel);
  }
  const rows = [...groups.values()].map((kernels) => ({
    kernels,
    first: kernels[0],
    lines: [...new Set(kernels.flatMap((kernel) => kernel.lines))],
    time: sum(kernels, (kernel) => kernel.time),
    share: sum(kernels, timeInRun) / program.time || 0,
    bytes: sum(kernels, (kernel) => kernel.bytes),
    flops: sum(kernels, (kernel) => kernel.flops),
  }));
  const { column: { key }, sign } = order;
  return rows.sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
}

function cell(column, row) {
  const value = column.key(row);
  const text = column.format ? column.format(value, row) : value;
  if (column === BY_SHARE) {
    return html("td", { class: "number share", style: `--share: ${100 * value}%` }, text);
  }
  return html("td", column.isText ? { class: "clip", title: text } : { class: "number" }, text);
}

function drawTable(chosen) {
  const columns = COLUMNS.filter((column) => byId("group").checked || !column.isForGroups);
  const heads = columns.map((column) => html("th", {
    class: `${column.isText ? "" : "number"} ${column === order.column ? "sorted" : ""}`,
    style: `width: ${column.width ?? "auto"}`,
    click: () => {
      sortBy(column);
      drawTable(chosen);
      byId("table").parentNode.scrollTop = 0;
    },
  }, column.title));
  const rows = rowsOf(chosen.program).map((row) => html("tr", {
    class: row.kernels.includes(chosen) ? "chosen" : "",
    click: () => choose(row.first),
  }, columns.map((column) => cell(column, row))));
  replace("table", html("thead", {}, html("tr", {}, heads)), html("tbody", {}, rows));
}
