// Follows the address and the controls, and draws the header.

/// A program with more kernels opens with its clusters closed, and with the slowest code first.
const FEW_KERNELS = 12;

const greatestBy = (list, part) =>
  list.reduce((best, each) => (part(each) > part(best) ? each : best));
const slowestKernel = (program) => greatestBy(program.kernels, timeInRun);

function programOption(program) {
  const line = program.kernels.find((kernel) => kernel.lines.length)?.lines[0];
  const parts = [counted(program.kernels.length, "kernel"),
                 program.runs ? formatTime(program.time) : "not run", line ?? []];
  return html("option", { value: program.program },
              `Program ${program.program}: ${parts.flat().join(", ")}`);
}

function drawHeader(report, program) {
  const fact = (value, text) => html("span", {}, html("b", {}, value), ` ${text}`);
  const distinct = new Set(program.kernels.map((kernel) => kernel.code)).size;
  const isSymbolic = program.symbols.length > 0;
  const timing = `${isSymbolic ? "mean" : "best"} of ${counted(program.runs, "run")}`;
  byId("programs").value = program.program;
  replace("summary",
          report.programs.length > 1 ? fact(report.programs.length, "programs") : [],
          program.runs ? fact(formatTime(program.time), `on ${program.target}, ${timing}`)
                       : fact("Not run", `on ${program.target}`),
          fact(distinct, "distinct kernels"),
          fact(sum(program.kernels, (kernel) => kernel.elided.length), "values elided"),
          fact(program.refusals.length, "merges refused"));
  replace("notes",
          isSymbolic ? `Sizes are symbolic. Bytes are shown for ${program.symbols.join(", ")}, ` +
                       "and a kernel whose work depends on the sizes has no rates. " : [],
          report.isFull ? "The page is full, so later programs are left out. " : [],
          report.damaged ? "A record was cut short, and is left out." : []);
}

function resetControls(program) {
  const isSmall = program.kernels.length <= FEW_KERNELS;
  byId("expand").checked = isSmall;
  byId("group").checked = !isSmall;
  Object.assign(order, isSmall ? { column: BY_NUMBER, sign: 1 } : { column: BY_SHARE, sign: -1 });
}

function collectiveList({ mesh, lines }) {
  return html("details", {},
              html("summary", {}, `${counted(lines.length, "collective")} in a graph on ${mesh}`),
              html("ol", {}, lines.map((line) => html("li", {}, line))));
}

function start() {
  const report = readReport();
  replace("collectives", report.collectives.map(collectiveList));
  if (!report.programs.length) {
    replace("notes", "No program has been built yet.");
    return;
  }
  const busiest = greatestBy(report.programs, (program) => program.total);
  let chosen = null;
  const follow = () => {
    const [number, place, tab] = location.hash.slice(1).split("/").map((part) => parseInt(part));
    const program = report.byNumber.get(number) ?? busiest;
    if (program !== chosen?.program) {
      resetControls(program);
    }
    chosen = program.kernels[place] ?? slowestKernel(program);
    drawHeader(report, program);
    [drawGraph, drawTable, drawArena].forEach((draw) => draw(chosen));
    drawDetails(chosen, tab);
    document.querySelector("#table tr.chosen")?.scrollIntoView({ block: "nearest" });
  };
  replace("programs", report.programs.map(programOption)).onchange = (event) => {
    location.hash = event.target.value;
  };
  byId("expand").onchange = () => drawGraph(chosen);
  byId("group").onchange = byId("filter").oninput = () => drawTable(chosen);
  window.onresize = () => [drawGraph, drawArena].forEach((draw) => draw(chosen));
  window.onhashchange = follow;
  follow();
}

document.addEventListener("DOMContentLoaded", start);
