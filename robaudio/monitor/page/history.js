// All that the messages of view.py have told, by time.
import { fromBase64 } from "dom";

const COLOURS = 4;

/** One record of columns.py. */
class Column {
  constructor(data, at, layout) {
    this.data = data;
    this.at = at;
    this.layout = layout;
  }

  /** Where a spectrum (0 before, 1 after) begins in the history's bytes. */
  spectrum(which) {
    return this.at + this.layout.column.spectra + which * this.layout.bands;
  }
  level(microphone) {
    return this.data.getInt8(this.at + this.layout.column.levels + microphone);
  }
  /** In digital silence, as when muted, the levels stay as they were. */
  get hasSound() {
    return new Uint8Array(this.data.buffer, this.spectrum(0), this.layout.bands).some(Boolean);
  }
  get probability() {
    return this.data.getFloat32(this.at + this.layout.column.speech_probability, true);
  }
  get facing() {
    return this.data.getFloat32(this.at + this.layout.column.facing, true);
  }
  get robotSpeaks() {
    return this.data.getUint8(this.at + this.layout.column.robot_speaks) > 0;
  }

  get talkers() {
    const {
      data,
      layout: { column, talker, lanes },
    } = this;
    const found = [];
    for (let lane = 0; lane < lanes; lane++) {
      const at = this.at + column.talkers + lane * talker.size;
      const id = data.getUint32(at + talker.id, true);
      if (!id) continue;
      const [ignored, heard, inSpeech] = [talker.ignored, talker.heard, talker.in_speech].map(
        (field) => data.getUint8(at + field) > 0,
      );
      const azimuth = data.getFloat32(at + talker.azimuth, true);
      found.push({ id, azimuth, ignored, inSpeech, sounds: heard && (inSpeech || ignored) });
    }
    return found;
  }
}

export class History {
  /** It holds the last `seconds` of columns, and the last `mostEntries` of the log. */
  constructor(setup, seconds, mostEntries) {
    this.setup = setup;
    this.layout = setup.layout;
    this.end = 0; // the time at which the columns end
    this.entries = []; // utterances, misses and notes, in order of time
    this.mostEntries = mostEntries;
    this.statuses = [];
    this.numbers = new Int32Array(Math.ceil(seconds / this.layout.seconds) + 1).fill(-1);
    this.bytes = new Uint8Array(this.numbers.length * this.layout.column.size);
    this.data = new DataView(this.bytes.buffer);
    this.colours = new Map(); // by talker
    this.coloursUsed = Array.from({ length: COLOURS }, () => -1); // when each last was
  }

  add(message) {
    if (message.type === "columns") this.#addColumns(message);
    else if (message.type === "status") this.#addStatus(message);
    else if (message.type !== "setup") this.#addEntry(message);
  }

  #addColumns({ first, data }) {
    const [bytes, size] = [fromBase64(data), this.layout.column.size];
    for (let at = 0, number = first; at < bytes.length; at += size, number++) {
      const place = number % this.numbers.length;
      this.bytes.set(bytes.subarray(at, at + size), place * size);
      this.numbers[place] = number;
      this.end = (number + 1) * this.layout.seconds;
      for (const { id } of this.column(number).talkers)
        this.coloursUsed[this.#colourIndex(id)] = number;
    }
  }

  #addStatus(status) {
    const oldest = status.time - this.numbers.length * this.layout.seconds;
    while (this.statuses.at(-1)?.time >= status.time) this.statuses.pop();
    while (this.statuses[1]?.time < oldest) this.statuses.shift();
    this.statuses.push(status);
  }

  #addEntry(entry) {
    const key = entry.name ?? `${entry.time} ${entry.text}`;
    if (this.entries.some((known) => known.key === key)) return; // told again after a reconnection
    const place = this.entries.findLastIndex((known) => known.time <= entry.time) + 1;
    this.entries.splice(place, 0, { ...entry, key });
    if (this.entries.length > this.mostEntries) this.entries.shift();
  }

  /** A newcomer takes the colour that has been out of use the longest. */
  #colourIndex(id) {
    if (!this.colours.has(id))
      this.colours.set(id, this.coloursUsed.indexOf(Math.min(...this.coloursUsed)));
    return this.colours.get(id);
  }

  /** The name of a colour of the theme. */
  colourOf(id) {
    return `talker-${this.#colourIndex(id)}`;
  }

  numberAt(time) {
    return Math.floor(time / this.layout.seconds);
  }

  /** Null in a gap, and outside what is held. */
  column(number) {
    const place = number % this.numbers.length;
    return this.numbers[place] === number
      ? new Column(this.data, place * this.layout.column.size, this.layout)
      : null;
  }

  /** Those from one time to another, and the times that they span. */
  between(from, to) {
    const [first, last] = [this.numberAt(from), this.numberAt(to)];
    const columns = Array.from({ length: last - first + 1 }, (_, n) => this.column(first + n));
    return { columns, start: first * this.layout.seconds, step: this.layout.seconds };
  }

  /** The latest column, if it is no older than a stall of the network makes it. */
  columnAt(time) {
    return this.between(time - 0.7, time).columns.findLast(Boolean) ?? null;
  }

  statusAt(time) {
    return this.statuses.findLast((status) => status.time <= time) ?? this.statuses[0] ?? {};
  }
}
