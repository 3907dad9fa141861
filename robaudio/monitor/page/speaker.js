// Plays a stream's audio as it arrives, a little late, so that the network may stumble.

const RATE = 16000;
const DELAY = 0.2; // s
const LONGEST_DELAY = 0.6;

export class Speaker {
  #context = null;
  #next = 0;

  /** Browsers allow this only in answer to a click or a key. */
  open() {
    this.#context ??= new AudioContext({ sampleRate: RATE });
  }

  close() {
    this.#context?.close();
    [this.#context, this.#next] = [null, 0];
  }

  /** Takes an ArrayBuffer of 16-bit samples. */
  play(bytes) {
    const [context, samples] = [this.#context, new Int16Array(bytes)];
    if (!context || this.#next > context.currentTime + LONGEST_DELAY) return;
    if (this.#next <= context.currentTime)
      this.#next = Math.ceil((context.currentTime + DELAY) * RATE) / RATE;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(
      Float32Array.from(samples, (sample) => sample / 32768),
      0,
    );
    const node = new AudioBufferSourceNode(context, { buffer });
    node.connect(context.destination);
    node.start(this.#next);
    this.#next += buffer.duration;
  }
}
