// The spectrograms before and after, on one scale that follows the loudest sound in view.
import { byId, element, surface } from "dom";
import { colour } from "theme";

const RANGE = 120; // levels of 0.5 dB
const LOWEST_TOP = 130;
const picture = element("canvas");
let top = null;
let ramp = { stops: "" };

/** A pixel for each level within RANGE. */
function pixels() {
  const stops = colour("spectrum");
  if (ramp.stops !== stops) {
    const pen = element("canvas", { width: RANGE + 1, height: 1 }).getContext("2d");
    const gradient = pen.createLinearGradient(0, 0, RANGE + 1, 0);
    stops.split(" ").forEach((stop, n, all) => gradient.addColorStop(n / (all.length - 1), stop));
    pen.fillStyle = gradient;
    pen.fillRect(0, 0, RANGE + 1, 1);
    ramp = { stops, pixels: new Uint32Array(pen.getImageData(0, 0, RANGE + 1, 1).data.buffer) };
  }
  return ramp.pixels;
}

/** The level that only a thousandth of the raw sound passes. */
function loudest({ bytes, layout }, columns) {
  const counts = new Uint32Array(256);
  for (const column of columns.filter(Boolean)) {
    const at = column.spectrum(0);
    for (let band = 0; band < layout.bands; band++) counts[bytes[at + band]]++;
  }
  let level = 255;
  for (let left = (columns.length * layout.bands) / 1000; level > LOWEST_TOP && left > 0; level--)
    left -= counts[level];
  return level;
}

function paint({ bytes, layout: { bands } }, columns, which) {
  const [colours, bottom, count] = [pixels(), Math.round(top) - RANGE, columns.length];
  const image = new ImageData(count, bands);
  const canvasPixels = new Uint32Array(image.data.buffer).fill(colours[0]);
  columns.forEach((column, x) => {
    const at = column?.spectrum(which);
    for (let band = 0; column && band < bands; band++) {
      canvasPixels[(bands - 1 - band) * count + x] =
        colours[Math.max(0, Math.min(bytes[at + band] - bottom, RANGE))];
    }
  });
  [picture.width, picture.height] = [count, bands];
  picture.getContext("2d").putImageData(image, 0, 0);
}

function labelFrequencies({ pen, height }, kilohertz) {
  pen.lineJoin = "round";
  pen.lineWidth = 3;
  pen.strokeStyle = colour("well");
  pen.fillStyle = colour("muted");
  for (const [frequency, share] of Object.entries(kilohertz)) {
    const label = [`${frequency} kHz`, 6, height * (1 - share)];
    pen.strokeText(...label);
    pen.fillText(...label);
  }
}

export function drawSpectrograms({ history, visible, share, moving }) {
  const { columns, start, step } = visible;
  const wanted = loudest(history, columns);
  top = moving && top !== null ? top + 0.1 * (wanted - top) : wanted;
  ["before", "after"].forEach((id, which) => {
    const sheet = surface(byId(id));
    const [left, right] = [start, start + columns.length * step].map(
      (time) => sheet.width * share(time),
    );
    paint(history, columns, which);
    sheet.pen.drawImage(picture, left, 0, right - left, sheet.height);
    if (id === "after") labelFrequencies(sheet, history.layout.kilohertz); // where it is calm
  });
}
