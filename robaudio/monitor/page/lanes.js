// A lane of utterances for each talker, one for the robot's voice, and one for near misses.
import { byId, element, reconcile } from "dom";

const ROBOT_PAUSE = 0.5; // s that do not break its span

function robotSpans({ columns, start, step }) {
  const spans = [];
  columns.forEach((column, n) => {
    const time = start + n * step;
    if (!column?.robotSpeaks) return;
    if (!(time - spans.at(-1)?.end < ROBOT_PAUSE))
      spans.push({ type: "robot", key: spans.length, time });
    spans.at(-1).end = time + step;
  });
  return spans;
}

/** Speech that goes on at the right edge and is no utterance yet. */
function openSpans({ columns, start, step }, finished) {
  const last = columns.findLastIndex(Boolean);
  const speaks = (column, id) =>
    column?.talkers.some((talker) => talker.id === id && talker.inSpeech);
  return (columns[last]?.talkers ?? [])
    .filter((talker) => talker.inSpeech)
    .flatMap(({ id }) => {
      const began =
        start + step * (columns.findLastIndex((column, n) => n < last && !speaks(column, id)) + 1);
      const time = Math.max(
        began,
        ...finished.filter((span) => span.talker === id).map((span) => span.end),
      );
      const end = start + step * (last + 1);
      return end > time ? [{ type: "open", key: "open", talker: id, time, end }] : [];
    });
}

function makeSpan(span, source) {
  const className = `span ${span.type}`;
  if (span.type === "miss") {
    return element(
      "div",
      { className, title: span.text.replaceAll("`", "") },
      element("span", {}, span.label),
    );
  }
  if (span.type !== "utterance") return element("div", { className }, "speaking");
  const play = {
    title: span.text,
    ariaLabel: `Play: ${span.text}`,
    onclick: () => source.playUtterance(span.name),
  };
  return element(
    "button",
    { className, ...play },
    `▶\ufe0e ${(span.end - span.time).toFixed(1)} s`,
  );
}

function makeLane({ name, colour }) {
  const lane = element(
    "div",
    { className: "lane" },
    element("h3", {}, name),
    element("div", { className: "track" }),
  );
  if (colour) lane.style.setProperty("--colour", `var(--${colour})`);
  return lane;
}

export function drawLanes({ history, visible, from, to, share, source }) {
  const entries = history.entries.filter((entry) => entry.end > from && entry.time < to);
  const finished = entries.filter((entry) => entry.type === "utterance");
  const speech = [...finished, ...(source.kind === "live" ? openSpans(visible, finished) : [])];
  const talkers = [...new Set(speech.map((span) => span.talker))]
    .sort((a, b) => a - b)
    .map((id) => ({
      key: id,
      name: `Talker ${id}`,
      colour: history.colourOf(id),
      spans: speech.filter((span) => span.talker === id),
    }));
  const lanes = [
    ...(talkers.length ? talkers : [{ key: "nobody", name: "Talkers", spans: [] }]),
    { key: "robot", name: "Robot", spans: robotSpans(visible) },
    { key: "missed", name: "Missed", spans: entries.filter((entry) => entry.type === "miss") },
  ];
  const place = (node, span) => {
    const left = Math.max(share(span.time), 0);
    node.style.left = `${100 * left}%`;
    node.style.width = `${100 * (share(span.end) - left)}%`;
  };
  reconcile(byId("lanes"), lanes, makeLane, (lane, { spans }) => {
    reconcile(lane.lastChild, spans, (span) => makeSpan(span, source), place);
  });
}
