// The page's WebSocket. It reconnects by itself, and matches each answer to its op by their order.
const RETRY_MS = 1000;
const MOST_BUFFERED_BYTES = 2_000_000;

export class Disconnected extends Error {}

export class Link extends EventTarget {
  // Counts the connections, since a final's id means nothing on the next one.
  epoch = 0;
  #socket; #waiting = [];

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  // `kind` is a message's kind, "open" or "close".
  on(kind, listener) {
    this.addEventListener(kind, (event) => listener(event.detail));
  }

  connect() {
    this.#socket = new WebSocket(`ws://${location.host}${location.pathname.replace(/[^/]*$/, "socket")}`);
    this.#socket.onopen = () => ((this.epoch += 1), this.#emit("open"));
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = () => {
      this.#waiting.splice(0).forEach(({ reject }) => reject(new Disconnected("The server has stopped.")));
      this.#emit("close");
      setTimeout(() => this.connect(), RETRY_MS);
    };
  }

  ask(op, fields = {}) {
    if (!this.isOpen) return Promise.reject(new Disconnected("The server has stopped."));
    this.#socket.send(JSON.stringify({ op, ...fields }));
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  get hasRoom() {
    return this.isOpen && this.#socket.bufferedAmount < MOST_BUFFERED_BYTES;
  }

  // `jpeg` holds one byte in each character.
  sendFrame(seconds, jpeg) {
    const message = new Uint8Array(8 + jpeg.length);
    new DataView(message.buffer).setFloat64(0, seconds, true);
    for (let at = 0; at < jpeg.length; at++) message[8 + at] = jpeg.charCodeAt(at);
    this.#socket.send(message);
  }

  #receive(message) {
    if (message.kind === "done") this.#waiting.shift().resolve(message);
    else if (message.kind === "error" && message.op !== "frame") this.#waiting.shift().reject(new Error(message.message));
    else this.#emit(message.kind, message);
  }

  #emit(kind, detail) {
    this.dispatchEvent(new CustomEvent(kind, { detail }));
  }
}
