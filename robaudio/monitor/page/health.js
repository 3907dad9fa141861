// Each microphone's level and health, and the figures of the array, the echo and the stream.
import { byId, element, reconcile, setText } from "dom";

const METER_FLOOR = -80; // dBFS
const SILENT = -110;
const HEAVY_LOAD = 0.8;
const ECHO_FAULTS = {
  unheard: "not heard",
  crosstalk: "bad reference",
  early: "too early",
  late: "too late",
};

const known = (value, text) =>
  value === null || value === undefined ? "–" : text(value).replace("-", "−");
const milliseconds = (seconds) => known(seconds, () => `${Math.round(1000 * seconds)} ms`);
const millimetres = (metres) =>
  known(metres || null, () => `${Number((1000 * metres).toFixed(1))} mm`);

function figures(status) {
  const {
    spacing,
    spacing_source: origin,
    heard_spacing: heard,
    echo,
    echo_removed: removed,
    load,
    drops,
  } = status;
  const disputed = origin !== "measured" && heard > 0;
  const echoState = ECHO_FAULTS[echo] ?? (echo === "searching" ? "searching" : "no playback");
  const always = [
    [
      "Spacing",
      millimetres(spacing),
      disputed ? `measured ${millimetres(heard)}` : spacing ? origin : "",
    ],
    [
      "Echo delay",
      milliseconds(status.echo_delay),
      echo === "ok" ? "cancelling" : echoState,
      echo in ECHO_FAULTS,
    ],
    ["Echo depth", known(removed, () => `${removed} dB`), ""],
    ["Gain", known(status.gain, (gain) => `${gain > 0 ? "+" : ""}${gain || 0} dB`), ""],
  ];
  const live = [
    ["Delay", milliseconds(status.delay), ""],
    ["Load", known(load, () => `${(100 * load).toFixed(1)}%`), "", load > HEAVY_LOAD],
    ["Drops", known(drops, () => `${drops.toFixed(1)} s`), "", drops > 0],
  ];
  return [...always, ...("drops" in status ? live : [])].map(([key, value, detail, warns]) => ({
    key,
    value,
    detail,
    warns,
  }));
}

function makeMicrophone({ key }) {
  const meter = element("div", { className: "meter" }, element("div"));
  return element(
    "li",
    {},
    element("span", {}, `Channel ${key}`),
    meter,
    element("span", { className: "level" }),
    element("span"),
  );
}

function showMicrophone(row, { level, health }) {
  const [, meter, number, state] = row.children;
  meter.firstChild.style.transform = `scaleX(${Math.max(0, Math.min(1 - level / METER_FLOOR, 1))})`;
  setText(
    number,
    known(level > SILENT ? level : null, () => `${level} dB`),
  );
  setText(state, health === "ok" ? health : `▲ ${health}`);
  state.className = health === "ok" ? "" : "warning";
}

function makeFigure({ key }) {
  return element(
    "div",
    {},
    element("dt", {}, key),
    element("dd"),
    element("dd", { className: "detail" }),
  );
}

function showFigure(node, { value, detail, warns }) {
  setText(node.children[1], value);
  setText(node.children[2], detail ?? "");
  node.className = warns ? "warning" : "";
}

export function drawHealth({ status, column }) {
  const microphones = (status.channels ?? [])
    .map((key, m) => ({
      key,
      level: column?.hasSound ? column.level(m) : SILENT,
      health: status.health[m],
    }))
    .sort((a, b) => a.key - b.key);
  reconcile(byId("microphones"), microphones, makeMicrophone, showMicrophone);
  reconcile(byId("figures"), figures(status), makeFigure, showFigure);
}
