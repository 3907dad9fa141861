// The log: the newest first when live, and in order for a recording, where a line's time seeks.
import { byId, element, reconcile } from "dom";

const MARKS = { utterance: "●", miss: "◆", warning: "▲" };
let shown = [];

/** The library writes its keywords in backticks. */
const sentence = (text) =>
  text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part));

function makeLine(entry, { history, source }) {
  const time = element("time", {}, source.timeText(entry.time));
  const mark = element(
    "span",
    { className: "mark", ariaHidden: "true" },
    MARKS[entry.tone ?? entry.type] ?? "",
  );
  const line = element(
    "li",
    {},
    source.seek
      ? element("button", { title: "Go there", onclick: () => source.seek(entry.time) }, time)
      : time,
    mark,
    element("p", { className: entry.tone ?? "" }, ...sentence(entry.text)),
  );
  if (entry.type === "utterance") {
    mark.style.setProperty("--colour", `var(--${history.colourOf(entry.talker)})`);
    line.append(
      element(
        "button",
        { ariaLabel: `Play: ${entry.text}`, onclick: () => source.playUtterance(entry.name) },
        "▶\ufe0e Play",
      ),
    );
  }
  return line;
}

export function drawLog(frame) {
  const { entries } = frame.history;
  if (entries.length === shown.length && entries.every((entry, n) => entry === shown[n])) return;
  shown = [...entries];
  reconcile(byId("log"), frame.source.kind === "live" ? [...entries].reverse() : entries, (entry) =>
    makeLine(entry, frame),
  );
}
