// The socket to server.py, opened again whenever it closes or falls silent.

const RETRY = 1000; // ms
const SILENCE = 4000; // the server speaks twice a second, even with no array

/** A path on the server, with the token that this page was opened with. */
export const address = (path) => new URL(path + location.search, location.href).href;

export class Connection {
  #socket = null;
  #watchdog = null;

  /** `listener` has opened(), received(messages), heard(audio) and lost(tokenIsRefused). */
  constructor(listener) {
    this.listener = listener;
    this.#open();
  }

  send(command) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(command));
  }

  #open() {
    this.#socket = Object.assign(new WebSocket(address("socket").replace(/^http/, "ws")), {
      binaryType: "arraybuffer",
      onopen: () => this.listener.opened(),
      onclose: () => this.#lose(),
      onmessage: ({ data }) => {
        this.#expectMore();
        if (typeof data === "string") this.listener.received(JSON.parse(data));
        else this.listener.heard(data);
      },
    });
    this.#expectMore();
  }

  #expectMore() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.#lose(), SILENCE);
  }

  async #lose() {
    clearTimeout(this.#watchdog);
    Object.assign(this.#socket, { onclose: null, onmessage: null }).close();
    this.listener.lost(false);
    // A socket does not tell why it failed. A request does, and browsers do not slow its retries.
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, RETRY));
      const answer = await fetch(address(""), {
        method: "HEAD",
        signal: AbortSignal.timeout(SILENCE),
      }).catch(() => null);
      if (answer?.ok) break;
      this.listener.lost(answer?.status === 403);
    }
    this.#open();
  }
}
