// Stands in for the camera, the voices and the wake lock. The camera waits for the server, and stamps its
// pictures at 25 fps, so that a busy computer loses no frame.
(() => {
  const canvas = document.createElement("canvas");
  const puppet = (window.puppet = {
    rest: [], queue: [], shown: 0, hurryUntil: 0, error: null, track: null, stalled: false,
    voices: [], spoken: [], tones: [], locks: [], played: 0,
  });
  const decode = (jpeg) => createImageBitmap(new Blob([Uint8Array.from(atob(jpeg), (c) => c.charCodeAt(0))]));
  const hurry = () => (puppet.hurryUntil = puppet.shown + puppet.queue.length + 70);
  puppet.show = async (frames, rest) => {
    const [first, then] = await Promise.all([frames, rest].map((jpegs) => Promise.all(jpegs.map(decode))));
    puppet.queue.push(...first);
    puppet.rest = then;
    hurry();
  };
  const advance = () => {
    const picture = puppet.queue.shift() ?? puppet.rest[puppet.shown % puppet.rest.length];
    if (picture && canvas.width !== picture.width) [canvas.width, canvas.height] = [picture.width, picture.height];
    const context = canvas.getContext("2d", { willReadFrequently: true });
    picture ? context.drawImage(picture, 0, 0) : context.fillRect(0, 0, canvas.width, canvas.height);
    puppet.shown += 1;
  };
  navigator.mediaDevices.getUserMedia = async (wanted) => {
    if (puppet.error) throw new DOMException("as the browser words it", puppet.error);
    if (/"(max|min|exact)"/.test(JSON.stringify(wanted))) throw new DOMException("", "OverconstrainedError");
    const stream = canvas.captureStream(2);
    [puppet.track] = stream.getVideoTracks();
    canvas.getContext("2d", { willReadFrequently: true }).fillRect(0, 0, 1, 1);
    return stream;
  };
  const { drawImage } = CanvasRenderingContext2D.prototype, { play } = HTMLMediaElement.prototype;
  CanvasRenderingContext2D.prototype.drawImage = function (source, ...place) {
    drawImage.call(this, source instanceof HTMLVideoElement ? canvas : source, ...place);
  };
  HTMLMediaElement.prototype.play = function () {
    puppet.played += 1;
    return play.call(this);
  };

  let unread = 0, timer;
  window.WebSocket = class extends WebSocket {
    #times = [];
    constructor(url) {
      super(url);
      this.addEventListener("close", () => (unread = 0));
      this.addEventListener("message", ({ data }) => {
        const { kind, time } = JSON.parse(data);
        if (kind === "preview") unread = (this.#times = this.#times.filter((one) => one > time)).length;
      });
    }
    send(data) {
      if (typeof data !== "string") unread = this.#times.push(puppet.shown / 25);
      else if (data.includes('"record"')) puppet.hurryUntil = Math.max(puppet.hurryUntil, puppet.shown + 25);
      super.send(data);
    }
  };
  HTMLVideoElement.prototype.cancelVideoFrameCallback = () => clearTimeout(timer);
  HTMLVideoElement.prototype.requestVideoFrameCallback = function wait(callback) {
    const isHeld = () => unread > 20 || puppet.stalled || document.hidden || puppet.track.readyState === "ended";
    const step = () => (isHeld() ? wait(callback) : (advance(), callback(0, { captureTime: 40 * puppet.shown })));
    return (timer = setTimeout(step, puppet.shown < puppet.hurryUntil ? 4 : 60));
  };

  window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
  const speak = (said) => (puppet.spoken.push([said.text, said.voice.name]), said.onstart());
  Object.defineProperty(window, "speechSynthesis", { value: { getVoices: () => puppet.voices, speak } });
  const { start } = OscillatorNode.prototype;
  OscillatorNode.prototype.start = function (when) {
    puppet.tones.push(this.frequency.value);
    start.call(this, when);
  };
  const request = async () => puppet.locks[puppet.locks.push({ released: false }) - 1];
  Object.defineProperty(navigator, "wakeLock", { value: { request } });
})();
