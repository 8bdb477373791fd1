// Reads the records that follow the viewer (records.h), and links them to each other.

const sum = (list, part) => list.reduce((total, each) => total + part(each), 0);
const largest = (list, part) => list.reduce((most, each) => Math.max(most, part(each)), 0);

function readRecords() {
  const records = { program: [], code: [], times: [], collectives: [], full: [], damaged: [] };
  for (const element of document.querySelectorAll('script[type="application/json"]')) {
    try {
      const record = JSON.parse(element.textContent);
      records[record.record].push(record);
    } catch {
      records.damaged.push(element); // The process was still writing it.
    }
  }
  return records;
}

/// `values` gets the input or the stage behind each value, and a stage its kernel.
function linkProgram(program, listings) {
  program.values = new Map(program.inputs.map((input) => [input.value, input]));
  program.kernels.forEach((kernel, number) => {
    Object.assign(kernel, { program, number, runs: 0, time: 0, total: 0, refusals: [] });
    kernel.listings = listings.get(kernel.code) ?? [];
    kernel.lines = [...new Set(kernel.sources.map((source) => source.line))];
    for (const stage of kernel.stages) {
      stage.kernel = kernel;
      program.values.set(stage.value, stage);
    }
  });
  for (const refusal of program.refusals) {
    refusal.stages = [refusal.first, refusal.second].map((value) => program.values.get(value));
    refusal.stages.forEach((stage) => stage.kernel.refusals.push(refusal));
  }
}

/// The runs of a symbolic program have different sizes, so the fastest would say little.
function addTimes(program, kernels) {
  for (const [number, runs, fastest, total] of kernels) {
    if (runs > program.kernels[number].runs) {
      const time = program.symbols.length ? total / runs : fastest;
      Object.assign(program.kernels[number], { runs, total, time });
    }
  }
}

/// The time of a kernel in each run. One that computes from constants alone takes none.
const timeInRun = (kernel) => (kernel.once ? 0 : kernel.time);

function readReport() {
  const records = readRecords();
  const listings = new Map(records.code.map((record) => [record.name, record.listings]));
  const programs = records.program.sort((a, b) => a.program - b.program);
  programs.forEach((program) => linkProgram(program, listings));
  const byNumber = new Map(programs.map((program) => [program.program, program]));
  records.times.forEach((record) => addTimes(byNumber.get(record.program), record.kernels));
  for (const program of programs) {
    program.time = sum(program.kernels, timeInRun);
    program.total = sum(program.kernels, (kernel) => kernel.total);
    program.runs = largest(program.kernels, (kernel) => kernel.runs);
  }
  return { programs, byNumber, collectives: records.collectives,
           isFull: records.full.length > 0, damaged: records.damaged.length };
}

/// What is shown lies in the address, so that links and the browser's history work.
const addressOf = (kernel, tab = 0) => `#${kernel.program.program}/${kernel.number}/${tab}`;

function choose(kernel) {
  location.hash = addressOf(kernel, location.hash.split("/")[2]);
}

const kernelLink = (kernel) => html("a", { href: addressOf(kernel) }, `kernel ${kernel.number}`);
