"use strict";

/** Draw one member of `points` against their time. `format` turns a value into its label. */
function drawChart(svg, points, name, format) {
  const shape = (tag, attributes, text = "") => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    node.textContent = text;
    svg.append(node);
  };
  svg.replaceChildren();
  svg.dataset.name = name;
  const [left, right, top, bottom] = [58, svg.clientWidth - 4, 8, svg.clientHeight - 20];
  const start = points[0]?.time ?? Date.now() / 1000;
  const span = Math.max(60, (points.at(-1)?.time ?? start) - start);
  const most = Math.max(1, ...points.map((point) => point[name]));
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = [1, 2, 5, 10].map((n) => n * power).find((n) => n * 4 >= most);
  const lines = Math.ceil(most / step);
  const x = (time) => left + ((time - start) / span) * (right - left);
  const y = (value) => bottom - (value / (step * lines)) * (bottom - top);

  for (let n = 0; n <= lines; n++) {
    shape("line", { x1: left, x2: right, y1: y(n * step), y2: y(n * step) });
    shape("text", { x: left - 8, y: y(n * step) + 4, "text-anchor": "end" }, format(n * step));
  }
  ["start", "middle", "end"].forEach((anchor, n) => {
    const time = start + (span * n) / 2;
    const label = new Date(time * 1000).toLocaleTimeString();
    shape("text", { x: x(time), y: bottom + 16, "text-anchor": anchor }, label);
  });
  if (!points.length) return;
  const line = points.map((point) => `${x(point.time)},${y(point[name])}`).join(" ");
  shape("polygon", { points: `${left},${bottom} ${line} ${x(points.at(-1).time)},${bottom}` });
  shape("polyline", { points: line });
}
