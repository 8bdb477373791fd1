// The chosen kernel: where it comes from, what was fused into it and what was not, and its code.

/// A heading and a table, or nothing if there are no rows.
function listing(title, heads, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((content) => html(tag, {}, content)));
  return rows.length
    ? [html("h3", {}, title),
       html("table", {}, heads.length ? row("th", heads) : [], rows.map((each) => row("td", each)))]
    : [];
}

const homeKey = (home) => html("span", { class: `key ${home}` }, home);

function describeWork(kernel) {
  const { gpu } = kernel.program;
  const workers = gpu ? `${counted(kernel.workers, "block")} of ${kernel.threads} threads`
                      : counted(kernel.workers, "thread");
  const scratch = kernel.scratch ? `, with ${formatBytes(kernel.scratch)} of scratch each` : "";
  return [
    kernel.library ? "A call of cuBLASLt."
                   : `${counted(kernel.tasks, "task")} on ${workers}${scratch}.`,
    kernel.bytes ? `About ${formatBytes(kernel.bytes)} and ${formatFlops(kernel.flops)}.` : [],
    kernel.once ? "It reads only constants, so its result is kept." : [],
    kernel.runs ? `Mean time ${formatTime(kernel.total / kernel.runs)}, over ` +
                  `${counted(kernel.runs, "run")}.`
                : "It has not run.",
  ].flat().join(" ");
}

function sourceRows(kernel) {
  const labelsAt = (line) =>
    kernel.sources.filter((source) => source.line === line).map((source) => source.label);
  return kernel.lines.map((line) =>
    [line, html("span", { class: "faint" }, labelsAt(line).join(", "))]);
}

function refusalRow(kernel, { stages, reason }) {
  const other = stages.find((stage) => stage.kernel !== kernel);
  return [kernelLink(other.kernel), stages.map((stage) => `v${stage.value}`).join("\u00a0+\u00a0"),
          reason];
}

function fusionOf(kernel) {
  const equal = kernel.program.kernels.filter((each) => each.code === kernel.code);
  const links = equal.filter((each) => each !== kernel)
    .map((each) => [html("a", { href: addressOf(each) }, each.number), " "]);
  return [
    html("p", {}, describeWork(kernel)),
    listing("Source", [], sourceRows(kernel)),
    listing("Refused merges", [], kernel.refusals.map((each) => refusalRow(kernel, each))),
    listing("Elided", [], kernel.elided.map((each) =>
      [each.op, each.type, formatBytes(each.bytes), homeKey(each.home), `into v${each.into}`])),
    listing("Stages", ["Value", "Ops", "Home", "Loops", "In a tile"], kernel.stages.map((stage) =>
      [`v${stage.value}`, formatOps(stage.ops), homeKey(stage.home), stage.loops, stage.tile])),
    listing("Kernels with the same code", [], links.length ? [[links]] : []),
    listing("Where", [], kernel.program.definitions.map((definition) => [definition])),
  ];
}

function drawDetails(kernel, tab) {
  const titles = ["Fusion", ...kernel.listings.map((each) => each.language)];
  const shown = titles[tab] ? tab : 0;
  replace("kernel-name", `Kernel ${kernel.number}: ${kernel.name}`);
  replace("tabs", titles.map((title, place) =>
    html("a", { href: addressOf(kernel, place), class: place === shown ? "chosen" : "" }, title)));
  replace("details", shown ? html("pre", {}, kernel.listings[shown - 1].text) : fusionOf(kernel))
    .scrollTop = 0;
}
