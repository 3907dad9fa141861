// The probability of speech against its threshold, and the axis of time.
import { byId, surface } from "dom";
import { colour } from "theme";

const MARGIN = 3;

export function drawProbability({ visible: { columns, start, step }, share, status }) {
  const { pen, width, height } = surface(byId("probability"));
  const y = (probability) => MARGIN + (1 - probability) * (height - MARGIN);
  pen.fillStyle = colour("well");
  pen.fillRect(0, 0, width, height);

  pen.beginPath();
  pen.moveTo(-5, height + 2);
  columns.forEach((column, n) => {
    pen.lineTo(
      width * share(start + (n + 0.5) * step),
      column ? y(column.probability) : height + 2,
    );
  });
  pen.lineTo(width + 5, height + 2);
  pen.fillStyle = pen.strokeStyle = colour("accent");
  pen.lineWidth = 1.25;
  pen.lineJoin = "round";
  pen.stroke();
  pen.globalAlpha = 0.16;
  pen.fill();
  pen.globalAlpha = 1;

  if (!status.threshold) return;
  const [level, label] = [
    y(status.threshold),
    `starts above ${Math.round(100 * status.threshold)}%`,
  ];
  pen.fillStyle = colour("well");
  pen.fillRect(2, level + 3, pen.measureText(label).width + 8, 15);
  pen.fillStyle = pen.strokeStyle = colour("muted");
  pen.fillText(label, 6, level + 11);
  pen.setLineDash([4, 4]);
  pen.lineWidth = 1;
  pen.strokeRect(-2, level, width + 4, height);
  pen.setLineDash([]);
}

export function drawAxis({ from, to, share, source }) {
  const { pen, width, height } = surface(byId("axis"));
  const interval = [1, 2, 5, 10].find((seconds) => (width * seconds) / (to - from) > 80) ?? 20;
  pen.fillStyle = colour("muted");
  for (let time = Math.ceil(Math.max(from, 0) / interval) * interval; time < to; time += interval) {
    const x = width * share(time);
    pen.fillRect(x, 0, 1, height - 3);
    pen.fillText(source.timeText(time), x + 5, height / 2);
  }
}
