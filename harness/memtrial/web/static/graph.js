// The graph's edges, drawn between its nodes wherever the browser has put them.

function drawEdges(graph) {
  const canvas = graph.querySelector("svg");
  const frame = canvas.getBoundingClientRect();
  const nodes = new Map([...graph.querySelectorAll(".node")].map((node) => [node.dataset.id, node]));
  const edges = [...nodes.values()].flatMap((child) =>
    child.dataset.parents.split(" ").filter(Boolean).map((id) => {
      const [from, to] = [nodes.get(id), child].map((node) => node.getBoundingClientRect());
      const sameColumn = to.left < from.right; // a belief derived from a derived belief
      const [x1, x2] = [sameColumn ? from.left : from.right, to.left].map((x) => x - frame.left);
      const [y1, y2] = [from, to].map((box) => box.top + box.height / 2 - frame.top);
      const bend = sameColumn ? x2 - 24 : (x1 + x2) / 2;
      const path = document.createElementNS(canvas.namespaceURI, "path");
      path.setAttribute("d", `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${x2 - 6} ${y2}H${x2}m-5 -4l5 4l-5 4`);
      path.classList.toggle("fallen", child.classList.contains("harmed"));
      return path;
    }),
  );
  canvas.replaceChildren(...edges);
}

const graphSizes = new ResizeObserver((changes) => changes.forEach(({ target }) => drawEdges(target)));

function watchGraphs() {
  graphSizes.disconnect();
  for (const graph of document.querySelectorAll(".graph")) graphSizes.observe(graph);
}

document.addEventListener("shown", watchGraphs);
watchGraphs();
