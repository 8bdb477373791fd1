// The graph: a box for each cluster, from top to bottom in the order in which they run, with its
// stages inside. Data flows along the arcs on the left, and refused merges are on the right.

/// An arc that passes more clusters than this is drawn only for the chosen one. Otherwise those
/// from a forward pass to its backward pass would hide the rest.
const LONGEST_ARC = 8;

function readBox(source) {
  if (!source.kernel) {
    return html("span", { class: "read" }, `input ${source.input} ${source.type}`);
  }
  const attributes = { class: "read", href: addressOf(source.kernel), title: source.type };
  return html("a", attributes, `v${source.value} from kernel ${source.kernel.number}`);
}

function stageBox(stage) {
  const role = stage.output < 0 ? "" : `, output ${stage.output}`;
  return html("div", { class: `stage ${stage.home}` }, html("b", {}, formatOps(stage.ops)), " ",
              html("span", { class: "faint" }, `v${stage.value} ${stage.type}${role}`));
}

/// Each stage goes one layer below the last that it reads, and a value from outside just above its
/// first reader. Adds the pairs of boxes that an arrow joins to `arrows`.
function layersOf(kernel, arrows) {
  const layers = [];
  const placed = new Map();
  const place = (value, depth, box) => {
    placed.set(value, { depth, box });
    (layers[depth] ??= []).push(box);
  };
  for (const stage of kernel.stages) {
    const depth = 1 + largest(stage.reads, (value) => placed.get(value)?.depth ?? 0);
    for (const value of stage.reads.filter((each) => !placed.has(each))) {
      place(value, depth - 1, readBox(kernel.program.values.get(value)));
    }
    place(stage.value, depth, stageBox(stage));
    stage.reads.forEach((value) => arrows.push([placed.get(value), placed.get(stage.value)]));
  }
  return layers.map((boxes) => html("div", { class: "layer" }, boxes));
}

function clusterBox(kernel, isChosen, isOpen, arrows) {
  const title = html("div", { class: "title", title: kernel.name },
                     html("b", {}, kernel.number), html("span", { class: "clip" }, kernel.name),
                     html("span", { class: "faint" },
                          kernel.once ? "once" : formatTime(kernel.time)));
  const click = (event) => event.target.closest("a") || choose(kernel);
  return html("div", { class: `cluster ${isChosen ? "chosen" : ""}`, click }, title,
              isOpen ? layersOf(kernel, arrows) : []);
}

/// From box to box. One that skips layers goes round them, if they are in its way.
function arrowPath([from, to], boundsOf) {
  const [a, b] = [boundsOf(from.box), boundsOf(to.box)];
  const between = [];
  for (let layer = from.box.parentNode.nextSibling; layer !== to.box.parentNode; ) {
    between.push(boundsOf(layer.firstChild), boundsOf(layer.lastChild));
    layer = layer.nextSibling;
  }
  if (between.length) {
    const side = Math.min(largest([a, b, ...between], (box) => box.right) + 10 + between.length,
                          boundsOf(to.box.parentNode).right + 10);
    const [y1, y2] = [(a.top + a.bottom) / 2, (b.top + b.bottom) / 2];
    return `M${a.right},${y1} H${side - 4} q4,0 4,4 V${y2 - 4} q0,4 -4,4 H${b.right}`;
  }
  const within = (x, box) => Math.min(Math.max(x, box.left + 14), box.right - 14);
  const x2 = within((a.left + a.right) / 2, b);
  return `M${within(x2, a)},${a.bottom} L${x2},${b.top}`;
}

/// The pairs of clusters that an arc joins.
function linksOf(program) {
  const links = [];
  for (const to of program.kernels) {
    const sources = to.stages.flatMap((stage) => stage.reads).map((v) => program.values.get(v));
    for (const from of new Set(sources.map((source) => source.kernel))) {
      if (from && from !== to) {
        links.push({ from, to, text: `Kernel ${to.number} reads from kernel ${from.number}` });
      }
    }
  }
  for (const { stages, reason } of program.refusals) {
    const [from, to] = stages.map((stage) => stage.kernel);
    const text = `Kernels ${from.number} and ${to.number} stay apart: ${reason}`;
    links.push({ from, to, text, isRefusal: true });
  }
  return links;
}

function arcs(chosen, titles) {
  const paths = [[], []];
  for (const { from, to, text, isRefusal } of linksOf(chosen.program)) {
    const distance = Math.abs(to.number - from.number);
    const isChosen = from === chosen || to === chosen;
    if (isChosen || distance <= LONGEST_ARC) {
      const [a, b] = [titles[from.number], titles[to.number]];
      const reach = Math.min(16 + 13 * Math.log2(distance), 68);
      const x = isRefusal ? a.right + 1 : a.left - 1;
      const bend = x + (isRefusal ? 0.7 * reach : -reach);
      const [y1, y2] = [a.bottom - 7, b.top + 9];
      paths[Number(isChosen)].push(svg("path", {
        class: `arc ${isRefusal ? "refused" : ""} ${isChosen ? "chosen" : ""}`,
        d: `M${x},${y1} C${bend},${y1} ${bend},${y2} ${x},${y2}`,
        "marker-end": isRefusal ? "none" : "url(#head)",
      }, svg("title", {}, text)));
    }
  }
  return paths;
}

function drawGraph(chosen) {
  const pane = byId("graph").parentNode;
  const scrolled = pane.scrollTop;
  const arrows = [];
  const boxes = chosen.program.kernels.map((kernel) =>
    clusterBox(kernel, kernel === chosen, kernel === chosen || byId("expand").checked, arrows));
  const origin = replace("graph", boxes).getBoundingClientRect();
  const boundsOf = (element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return new DOMRect(x - origin.x, y - origin.y, width, height);
  };
  const head = svg("marker", {
    id: "head", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6,
    markerUnits: "userSpaceOnUse", orient: "auto",
  }, svg("path", { d: "M0,0 L6,3 L0,6 z" }));
  const arrow = (pair) => svg("path", { d: arrowPath(pair, boundsOf), "marker-end": "url(#head)" });
  const titles = boxes.map((box) => boundsOf(box.firstChild));
  byId("graph").append(svg("svg", {}, head, arcs(chosen, titles), arrows.map(arrow)));

  const { top, bottom, height } = boundsOf(boxes[chosen.number]);
  const isInView = top >= scrolled && bottom <= scrolled + pane.clientHeight;
  pane.scrollTop = isInView ? scrolled : top - Math.max(pane.clientHeight - height, 0) / 2;
}
