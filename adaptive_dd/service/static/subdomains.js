// The map of a partition, on which pointing at a subdomain, or typing its number, shows its figures.
import { $, element } from "./controls.js";

let map = null;
let chosen = null;

const figure = (value) => (value === null ? "none" : value.toPrecision(3).replace("e+", "e"));
const power = (logarithm) => (logarithm === null ? "none" : `10^${logarithm.toFixed(1)}`);

/** Return the subdomain of each pixel of a panel, from the lowest row up. They come in runs. */
function unpacked({ labels, lengths, rows, columns }) {
  const pixels = new Int32Array(rows * columns);
  let start = 0;
  labels.forEach((label, run) => pixels.fill(label, start, (start += lengths[run])));
  return pixels;
}

/** Paint the chosen subdomain, and ring it, since it may be tiny or lie off the slice. */
function outline(context, panel) {
  const { width, height } = context.canvas;
  const [left, bottom, across, up] = panel.box;
  const place = (x, y) => [width * (left + across * x), height * (1 - bottom - up * y)];
  const [pixelWidth, pixelHeight] = [(width * across) / panel.columns, (height * up) / panel.rows];
  let start = 0;
  context.beginPath();
  panel.labels.forEach((label, run) => {
    const [x, y] = place((start % panel.columns) / panel.columns, Math.floor(start / panel.columns) / panel.rows);
    if (label === chosen) context.rect(x, y, pixelWidth * panel.lengths[run], -pixelHeight);
    start += panel.lengths[run];
  });
  context.fill();
  const [x, y = 0] = panel.axes.map((axis) => map.subdomains[chosen].middle[axis]);
  context.beginPath();
  context.arc(...place((x + 1) / 2, (y + 1) / 2), 14, 0, 2 * Math.PI);
  context.stroke();
}

function choose(number) {
  chosen = map.subdomains[number] ? number : null;
  const context = $("map-overlay").getContext("2d");
  context.reset();
  $("map-figures").replaceChildren();
  if (chosen === null) return;
  Object.assign(context, { fillStyle: "rgb(0 229 255 / 60%)", strokeStyle: "#00b8d4", lineWidth: 2.5 });
  for (const panel of map.panels) outline(context, panel);
  const own = map.subdomains[chosen];
  const facts = {
    [`Subdomain ${chosen}`]: `around ${own.place}`,
    "Share of the error": `${figure(100 * own.share)}%`,
    "Spectral norms, by layer": own.spectral.map(figure).join(", "),
    "(2,1) norms, by layer": own.norm21.map(figure).join(", "),
    Complexity: power(own.log10_complexity),
    "Its part of the theorem's bound": `${power(own.log10_gap)}, from ${own.points.toLocaleString("en")} points`,
  };
  $("map-figures").append(...Object.entries(facts).map(([name, text]) => (
    element("div", {}, element("dt", {}, name), " ", element("dd", {}, text))
  )));
}

function point({ offsetX, offsetY, target }) {
  for (const { box: [left, bottom, across, up], rows, columns, pixels } of map.panels) {
    const x = (offsetX / target.clientWidth - left) / across;
    const y = (1 - offsetY / target.clientHeight - bottom) / up;
    const label = x >= 0 && x < 1 && y >= 0 && y < 1 ? pixels[Math.floor(y * rows) * columns + Math.floor(x * columns)] : -1;
    if (label >= 0 && label !== chosen) choose(($("map-number").value = label));
  }
}

export async function showMap(given) {
  map = { ...given, panels: given.panels.map((panel) => ({ ...panel, pixels: unpacked(panel) })) };
  $("map-picture").src = `data:image/png;base64,${map.picture}`;
  await $("map-picture").decode();
  Object.assign($("map-overlay"), { width: $("map-picture").naturalWidth, height: $("map-picture").naturalHeight });
  $("map-caption").textContent = map.caption;
  $("map-number").max = map.subdomains.length - 1;
  choose(($("map-number").value = map.worst));
}

$("map-overlay").addEventListener("pointermove", point);
$("map-overlay").addEventListener("pointerdown", point);
$("map-number").addEventListener("input", () => choose($("map-number").valueAsNumber));
