// The source of a report: its messages and audio are in the page, and the listener seeks.
import { byId, fromBase64, setText, surface } from "dom";
import { History } from "history";
import { secondsInView, show, showState } from "page";
import { colour } from "theme";

const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowDown: -1, ArrowUp: 1 }; // s

function readHistory() {
  const messages = [...document.querySelectorAll('script[type="application/json"]')].flatMap(
    (script) => JSON.parse(script.textContent),
  );
  const [setup, last] = [messages[0], messages.findLast(({ type }) => type === "columns")];
  const columns = last ? last.first + last.data.length / setup.layout.column.size : 0;
  const history = new History(setup, columns * setup.layout.seconds, Infinity);
  for (const message of messages) history.add(message);
  return history;
}

const clips = new Map();

function clipAddress(name) {
  if (!clips.has(name)) {
    const pieces = [...document.querySelectorAll(`[data-clip="${name}"]`)].map((script) =>
      fromBase64(script.textContent),
    );
    clips.set(name, URL.createObjectURL(new Blob(pieces, { type: "audio/mpeg" })));
  }
  return clips.get(name);
}

/** The first moment at which the most people speak: a better first picture than time zero. */
function liveliest(history) {
  const counts = history
    .between(0, history.end)
    .columns.map((column) => column?.talkers.filter(({ sounds }) => sounds).length ?? 0);
  const most = counts.reduce((a, b) => Math.max(a, b), 0);
  return most ? Math.min(counts.indexOf(most) * history.layout.seconds + 1, history.end) : 0;
}

class Recording {
  kind = "recording";
  history = readHistory();
  #audio = new Audio();
  #clip = null; // that is loaded: its name, and the time at which it starts
  #time = liveliest(this.history);
  #untouched = true;
  #wishes = {};

  constructor() {
    this.redraw = show(this);
    showState("Report");
    document.querySelector('[name="listen"][value="cleaned"]').checked = true;
    byId("listen").onchange = () => this.moving && this.#playTrack();
    byId("play").onclick = () => (this.moving ? this.#audio.pause() : this.#playTrack());
    this.#audio.onplay = this.#audio.onpause = this.redraw;
    Object.assign(byId("seek"), {
      max: this.history.end,
      oninput: (event) => this.seek(event.target.valueAsNumber),
      onkeydown: (event) => {
        if (!(event.key in KEY_STEPS)) return;
        event.preventDefault();
        this.seek(this.#time + KEY_STEPS[event.key]);
      },
    });
    for (const canvas of byId("timeline").querySelectorAll("canvas")) {
      canvas.onclick = ({ offsetX }) => {
        const { from, to } = this.#window();
        this.seek(from + ((to - from) * offsetX) / canvas.clientWidth);
      };
    }
  }

  get moving() {
    return !this.#audio.paused;
  }

  timeText(time) {
    const seconds = Math.floor(time + 1e-3);
    return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  }

  focus(status) {
    return { ...status, ...this.#wishes };
  }

  /** A recording cannot be heard anew, but the options for doing so can be put together. */
  request(change) {
    Object.assign(this.#wishes, change);
    this.redraw();
  }

  seek(time) {
    this.#time = Math.max(0, Math.min(time, this.history.end));
    this.#untouched = false;
    if (this.moving) this.#playTrack();
    this.redraw();
  }

  playUtterance(name) {
    this.#time = this.history.entries.find((entry) => entry.name === name).time;
    this.#play(name, this.#time);
  }

  #playTrack() {
    if (this.#untouched || this.#time > this.history.end - 0.1) this.#time = 0;
    this.#play(document.querySelector('[name="listen"]:checked').value, 0);
  }

  #play(name, start) {
    if (name !== this.#clip?.name) this.#audio.src = clipAddress(name);
    [this.#clip, this.#untouched] = [{ name, start }, false];
    this.#audio.currentTime = this.#time - start;
    this.#audio.play().catch(this.redraw); // another clip took its place
    this.redraw();
  }

  /** All of a short recording; of a long one, the part around the playhead. */
  #window() {
    const [whole, room] = [Math.max(this.history.end, 1), secondsInView()];
    const length = whole < 1.5 * room ? whole : room;
    const from = Math.max(0, Math.min(this.#time - length / 2, whole - length));
    return { from, to: from + length };
  }

  moment() {
    if (this.moving)
      this.#time = Math.min(this.#clip.start + this.#audio.currentTime, this.history.end);
    const [now, { from, to }] = [this.#time, this.#window()];
    byId("playhead").style.left = `${(100 * (now - from)) / (to - from)}%`;
    Object.assign(byId("seek"), { value: now, ariaValueText: this.timeText(now) });
    setText(byId("clock"), `${this.timeText(now)}.${Math.floor(10 * now + 1e-2) % 10}`);
    setText(byId("play"), this.moving ? "Pause" : "Play");
    this.#drawOverview();
    return { now, from, to };
  }

  #drawOverview() {
    const { pen, width, height } = surface(byId("overview"));
    const scale = width / this.history.end;
    for (const { type, time, end, talker } of this.history.entries.filter((entry) => entry.end)) {
      const row = type === "miss" ? 2 : (talker - 1) % 2;
      pen.fillStyle = colour(type === "miss" ? "warning" : this.history.colourOf(talker));
      pen.fillRect(
        time * scale,
        height * (0.16 + 0.25 * row),
        Math.max((end - time) * scale, 1),
        0.18 * height,
      );
    }
  }
}

new Recording();
