// Draws a source, live or a recording, on all panels.
//
// A source has: kind, history, moving, moment() giving {now, from, to}, timeText(time),
// focus(status), request({direction} or {ignore}), playUtterance(name), and perhaps seek(time).
import { drawAxis, drawProbability } from "curves";
import { byId, setText } from "dom";
import { drawHealth } from "health";
import { drawLanes } from "lanes";
import { drawLog } from "log";
import { drawRoom } from "room";
import { drawSpectrograms } from "spectrograms";
import { Steering } from "steering";
import { followTheme } from "theme";

const LEAST_INTERVAL = 30; // ms: every second refresh of most screens, which spares a battery
const SECOND_WIDTH = 55; // pixels

/** The seconds that the timeline has room for. */
export const secondsInView = () =>
  Math.max(8, Math.min(byId("before").clientWidth / SECOND_WIDTH, 25));

/** With an `explanation`, the state is a trouble. */
export function showState(label, explanation = "") {
  setText(byId("state"), label);
  setText(byId("alert"), explanation);
  byId("state").className = explanation ? "warning" : label.toLowerCase();
  byId("alert").hidden = !explanation;
}

function draw(source, steering) {
  const { history, moving } = source;
  const { now, from, to } = source.moment();
  const frame = {
    source,
    history,
    moving,
    now,
    from,
    to,
    visible: history.between(from, to),
    share: (time) => (time - from) / (to - from),
    column: history.columnAt(now),
    status: history.statusAt(now),
  };
  drawRoom(frame, steering.show(source.focus(frame.status)));
  for (const panel of [drawSpectrograms, drawProbability, drawAxis, drawLanes, drawHealth, drawLog])
    panel(frame);
  setText(byId("title"), history.setup.title);
  setText(document.querySelector("title"), `${history.setup.title} · robaudio`);
}

/** Returns a function that asks for a new frame. A moving source gets them unasked. */
export function show(source) {
  let [asked, drawn] = [false, -Infinity];
  const redraw = () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame((time) => {
      asked = false;
      const due = time - drawn >= LEAST_INTERVAL;
      if (due && source.history) draw(source, steering);
      if (due) drawn = time;
      if (!due || source.moving) redraw();
    });
  };
  const steering = new Steering((change) => source.request(change), redraw);
  for (const node of document.querySelectorAll(`[data-only]:not([data-only="${source.kind}"])`))
    node.remove();
  followTheme(redraw);
  new ResizeObserver(redraw).observe(byId("timeline"));
  return redraw;
}
