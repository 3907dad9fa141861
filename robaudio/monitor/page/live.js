// The source of the live page: a stream, and the controls that act on it.
import { address, Connection } from "connection";
import { byId, element, setText } from "dom";
import { History } from "history";
import { secondsInView, show, showState } from "page";
import { Speaker } from "speaker";

const KEPT = 300; // s, for a frozen view
const MOST_ENTRIES = 200;
const SMOOTHING = 0.18; // s by which the picture trails the data, which comes every 0.1 s

const localSeconds = () => performance.now() / 1000;

class Live {
  kind = "live";
  history = null;
  #connected = false;
  #offset = 0; // the stream's time less the browser's
  #now = 0;
  #frozen = false;
  #speaker = new Speaker();
  #utterance = new Audio();

  constructor() {
    this.redraw = show(this);
    this.connection = new Connection(this);
    showState("Connecting");
    byId("listen").onchange = () => this.#listen();
    byId("mute").onclick = () => this.request({ muted: !this.#status.muted });
    byId("save").onclick = () => this.#save();
    byId("freeze").onclick = () => {
      this.#frozen = !this.#frozen;
      byId("freeze").setAttribute("aria-pressed", this.#frozen);
      this.redraw();
    };
    this.#utterance.onerror = () => this.#tell("That utterance is no longer kept.");
  }

  get #status() {
    return this.history?.statuses.at(-1) ?? {};
  }

  get moving() {
    return this.#connected && !this.#frozen;
  }

  timeText(time) {
    return new Date(1000 * (this.history.setup.start_time + time)).toLocaleTimeString([], {
      hourCycle: "h23",
    });
  }

  focus() {
    return this.#status;
  }

  request(command) {
    this.connection.send(command);
  }

  moment() {
    if (this.moving) this.#now = localSeconds() + this.#offset - SMOOTHING;
    setText(byId("clock"), this.timeText(this.#now));
    return { now: this.#now, from: this.#now - secondsInView(), to: this.#now };
  }

  opened() {
    this.#listen();
  }

  heard(audio) {
    this.#speaker.play(audio);
  }

  received(messages) {
    for (const message of messages) {
      if (message.type === "setup" && message.start_time !== this.history?.setup.start_time) {
        this.history = new History(message, KEPT, MOST_ENTRIES);
        for (const id of ["log", "lanes", "talkers"]) byId(id).replaceChildren();
      }
      this.history.add(message);
    }
    const error =
      Math.max(this.history.end, this.#status.time ?? 0) - localSeconds() - this.#offset;
    this.#offset += Math.abs(error) > 1 ? error : 0.05 * error;
    this.#setConnected(true);
    const { absent = [], muted = false } = this.#status;
    byId("mute").setAttribute("aria-pressed", muted);
    if (absent.length)
      showState(
        "Device away",
        `Waiting for ${absent.join(" and ")}. Check the cable: it is picked up again by itself.`,
      );
    else if (muted) showState("Muted", "The microphones are muted: the robot hears nothing.");
    else showState("Live");
  }

  lost(tokenIsRefused) {
    this.#setConnected(false);
    showState(
      "Stream away",
      tokenIsRefused
        ? "robaudio has started again with a new token: open the address that it printed."
        : "The stream has ended or cannot be reached. Reconnecting…",
    );
  }

  #setConnected(connected) {
    this.#connected = connected;
    document.body.classList.toggle("stale", !connected);
    byId("mute").disabled = byId("save").disabled = !connected;
    this.redraw();
  }

  #listen() {
    const listen = document.querySelector('[name="listen"]:checked').value || null;
    if (listen) this.#speaker.open();
    else this.#speaker.close();
    this.request({ listen });
  }

  playUtterance(name) {
    this.#utterance.src = address(`utterances/${name}.wav`);
    this.#utterance.play().catch(() => {}); // onerror tells of it
  }

  async #save() {
    const answer = await fetch(address("last")).catch(() => null);
    if (!answer?.ok)
      return this.#tell(`Nothing was saved: ${(await answer?.text()) ?? "the stream is away"}.`);
    const download = answer.headers.get("Content-Disposition").match(/filename="(.+)"/)[1];
    const link = element("a", { download, href: URL.createObjectURL(await answer.blob()) });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    this.#tell(
      `Saved. To replay it: \`robaudio enhance ${download} --report report.html\``,
      "plain",
    );
  }

  #tell(text, tone = "warning") {
    this.history.add({ type: "note", time: this.history.end, tone, text });
    this.redraw();
  }
}

new Live();
