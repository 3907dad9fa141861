// The room from above. A talker stands on the rim, and their last seconds trail inward.
import { canvasAngle, degreesText, extent, mirrored, point } from "angles";
import { byId, element, reconcile, setText, surface } from "dom";
import { colour } from "theme";

const TRAIL = 6; // s
const HUB = 0.2; // these are shares of the radius
const RIM = 0.86;

/** Of the circle in a canvas of this size, which leaves room for its labels. */
export const radiusIn = (width, height) => Math.max(Math.min(width, height) / 2 - 34, 1);

function disc(pen, [x, y], radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

function wedge(pen, radius, first, degrees) {
  pen.beginPath();
  pen.arc(0, 0, radius, canvasAngle(first), canvasAngle(first + degrees), true);
  pen.arc(0, 0, HUB * radius, canvasAngle(first + degrees), canvasAngle(first));
  pen.closePath();
}

function ray(pen, azimuth, from, to) {
  pen.beginPath();
  pen.moveTo(...point(azimuth, from));
  pen.lineTo(...point(azimuth, to));
  pen.stroke();
}

function drawFloor(pen, radius, mirror) {
  pen.fillStyle = colour("well");
  pen.strokeStyle = colour("line");
  pen.lineWidth = 1;
  wedge(pen, radius, mirror === null ? 0 : mirror - 90, mirror === null ? 360 : 180);
  pen.fill();
  for (const share of [HUB, 0.42, 0.64, 1]) {
    disc(pen, [0, 0], share * radius);
    pen.stroke();
  }
  pen.textAlign = "center";
  pen.fillStyle = colour("muted");
  for (let azimuth = -150; azimuth <= 180; azimuth += 30) {
    ray(pen, azimuth, HUB * radius, radius);
    pen.fillText(
      azimuth ? degreesText(azimuth) : "ahead",
      ...point(azimuth, radius + (azimuth % 180 ? 18 : 11)),
    );
  }
}

function caption(pen, text, place) {
  const width = pen.measureText(text).width + 10;
  pen.fillStyle = colour("panel");
  pen.fillRect(place[0] - width / 2, place[1] - 9, width, 18);
  pen.fillStyle = colour("muted");
  pen.fillText(text, ...place);
}

/** `strength` is less for a mirror image. Ignored sectors are hatched, so that no colour is needed. */
function drawSector(pen, radius, { first, degrees, ignored }, strength) {
  pen.save();
  pen.fillStyle = pen.strokeStyle = colour(ignored ? "faint" : "accent");
  wedge(pen, radius, first, degrees);
  pen.globalAlpha = 0.18 * strength;
  pen.fill();
  pen.globalAlpha = 0.8 * strength;
  pen.stroke();
  pen.clip();
  pen.beginPath();
  for (let x = -2 * radius; ignored && x < 2 * radius; x += 9) {
    pen.moveTo(x - radius, radius);
    pen.lineTo(x + radius, -radius);
  }
  pen.stroke();
  if (!ignored) ray(pen, first + degrees / 2, 0, radius);
  pen.restore();
}

function sectorsOf({ direction, width, ignore }) {
  const steered = direction === null ? [] : [{ first: direction - width / 2, degrees: width }];
  return [
    ...steered,
    ...ignore.map((sector) => ({ first: sector[0], degrees: extent(sector), ignored: true })),
  ];
}

function drawMicrophones(pen, radius, { positions = [], health = [] }, facing) {
  const centre = [0, 1].map(
    (axis) => positions.reduce((sum, place) => sum + place[axis], 0) / positions.length,
  );
  const offsets = positions.map(([x, y]) => [x - centre[0], y - centre[1]]);
  const scale =
    (0.55 * HUB * radius) / Math.max(...offsets.map((offset) => Math.hypot(...offset)), 1e-6);
  offsets.forEach(([left, ahead], m) => {
    const azimuth = facing + (Math.atan2(left, ahead) * 180) / Math.PI;
    disc(pen, point(azimuth, scale * Math.hypot(left, ahead)), 4);
    pen.fillStyle = colour("text");
    pen.strokeStyle = colour("warning");
    pen.lineWidth = 1.5;
    if ((health[m] ?? "ok") === "ok") pen.fill();
    else pen.stroke();
  });
}

function drawTrails(pen, radius, { history, now }) {
  const { columns, start, step } = history.between(now - TRAIL, now);
  columns.forEach((column, n) => {
    const fresh = 1 - (now - start - n * step) / TRAIL;
    if (!column || Math.round(start / step + n) % 3) return;
    for (const talker of column.talkers.filter(({ sounds }) => sounds)) {
      pen.globalAlpha = (talker.ignored ? 0.3 : 0.75) * Math.max(fresh, 0);
      pen.fillStyle = colour(history.colourOf(talker.id));
      disc(pen, point(talker.azimuth, radius * (HUB + (RIM - HUB) * fresh)), 1.5 + 3 * fresh);
      pen.fill();
    }
  });
  pen.globalAlpha = 1;
}

function drawTalker(pen, place, talker, tint, strength) {
  pen.save();
  pen.fillStyle = pen.strokeStyle = tint;
  if (talker.inSpeech && strength === 1) {
    pen.globalAlpha = talker.sounds ? 0.35 : 0.18;
    disc(pen, place, 20);
    pen.fill();
  }
  pen.globalAlpha = strength;
  pen.lineWidth = 2.5;
  pen.setLineDash(talker.ignored ? [4, 3] : []);
  pen.fillStyle = talker.inSpeech ? tint : colour("panel");
  disc(pen, place, 13);
  pen.fill();
  pen.stroke();
  pen.font = "600 13px system-ui, sans-serif";
  pen.fillStyle = colour(talker.inSpeech ? "on-talker" : "text");
  pen.fillText(talker.id, place[0], place[1] + 1);
  pen.restore();
}

function listTalkers(history, talkers) {
  const make = ({ id }) => {
    const chip = element("li");
    chip.style.setProperty("--colour", `var(--${history.colourOf(id)})`);
    return chip;
  };
  reconcile(
    byId("talkers"),
    talkers.map((talker) => ({ ...talker, key: talker.id })),
    make,
    (chip, talker) => {
      const where = Number.isNaN(talker.azimuth) ? "" : ` at ${degreesText(talker.azimuth)}`;
      chip.className = talker.ignored ? "ignored" : talker.inSpeech ? "speaking" : "";
      setText(chip, `Talker ${talker.id}${where}${talker.ignored ? ", ignored" : ""}`);
    },
  );
}

/** `aim` is where the pointer or the keys point, and `focus` includes a sector that is being drawn. */
export function drawRoom(frame, { aim, focus }) {
  const { history, column, status } = frame;
  const { pen, width, height } = surface(byId("room"));
  const [radius, facing] = [radiusIn(width, height), column?.facing ?? 0];
  const talkers = (column?.talkers ?? []).sort((a, b) => a.id - b.id);
  const placed = talkers.filter(({ azimuth }) => !Number.isNaN(azimuth));
  const blind = status.positions?.length < 2 || placed.length < talkers.length;
  const hasMirror = Boolean(status.in_a_line) && !blind;
  pen.translate(width / 2, height / 2);
  drawFloor(pen, radius, hasMirror ? facing : null);
  for (const sector of sectorsOf(focus)) {
    drawSector(pen, radius, sector, 1);
    if (hasMirror)
      drawSector(
        pen,
        radius,
        { ...sector, first: mirrored(sector.first + sector.degrees, facing) },
        0.35,
      );
  }
  if (hasMirror) caption(pen, "mirror: sounds the same", point(facing + 180, 0.42 * radius));
  drawMicrophones(pen, radius, status, facing);
  drawTrails(pen, radius, frame);
  if (blind) caption(pen, "no directions", point(0, 0.53 * radius));
  for (const talker of placed) {
    const tint = colour(history.colourOf(talker.id));
    if (hasMirror)
      drawTalker(pen, point(mirrored(talker.azimuth, facing), RIM * radius), talker, tint, 0.3);
    drawTalker(pen, point(talker.azimuth, RIM * radius), talker, tint, 1);
  }
  if (aim !== null) {
    pen.strokeStyle = colour("text");
    pen.lineWidth = 1;
    ray(pen, aim, HUB * radius, radius);
    caption(pen, degreesText(aim), point(aim, 0.55 * radius));
  }
  listTalkers(history, talkers);
}
