// Only ideals: a hard constraint, such as a frame rate's `max`, can make a camera fail to start.
const WANTED = { width: { ideal: 1280 }, height: { ideal: 720 }, frameRate: { ideal: 30 } };
// Enough for the mouth crop at arm's length, and quick to encode.
const LONGEST_SIDE = 800;
const SHORTEST_STEP_SECONDS = 0.02;
const SILENT_MS = 2000;
const RETRY_MS = 4000;
const MISSING = "No camera was found. Plug one in.";
const BUSY = "The camera is busy or failed to start. Close any other program that uses it.";
const BLOCKED = "The camera is blocked. Allow it for this page, and for the browser in the system's settings.";
const SILENT = "The camera has stopped sending pictures. Check its switch and its cable.";
const PROBLEMS = {
  NotAllowedError: BLOCKED, NotFoundError: MISSING, OverconstrainedError: MISSING, NotReadableError: BUSY, AbortError: BUSY,
};

// Gives the camera's frames with their times. When there are none it says why, and keeps trying.
export class Camera {
  // The latest frame's, in seconds.
  time = 0;
  #video; #onFrame; #callback; #track; #failure = null; #starting = false; #startedAt = -Infinity; #frameAt = -Infinity;
  #canvas = document.createElement("canvas");

  constructor(video, onFrame) {
    [this.#video, this.#onFrame] = [video, onFrame];
    navigator.mediaDevices?.addEventListener("devicechange", () => this.problem && this.start());
    navigator.permissions?.query({ name: "camera" }).then((permission) => {
      permission.onchange = () => permission.state === "granted" && this.problem && this.start();
    }, () => {}); // not every browser can be asked
  }

  get problem() {
    if (this.#failure) return this.#failure;
    if (!this.#track) return "The camera has not started yet. Allow it if the browser asks.";
    if (this.#track.readyState === "ended") return "The camera was unplugged or switched off. Plug it in again.";
    if (document.hidden) return "This page is hidden.";
    return this.#track.muted || performance.now() - this.#frameAt > SILENT_MS ? SILENT : null;
  }

  // Trying again unasked would bring up the browser's question over and over.
  get isBlocked() {
    return this.#failure === BLOCKED;
  }

  // Call it about once a second.
  recover() {
    if (document.hidden || this.isBlocked || !this.problem) return;
    if (performance.now() - Math.max(this.#startedAt, this.#frameAt) > RETRY_MS) this.start();
    else this.#play();
  }

  async start() {
    if (this.#starting) return;
    if (!this.#video.requestVideoFrameCallback) return void (this.#failure = "This browser is too old. Update it.");
    this.#starting = true;
    this.#track?.stop();
    this.#video.cancelVideoFrameCallback(this.#callback ?? 0);
    try {
      const stream = await navigator.mediaDevices.getUserMedia({ video: WANTED, audio: false });
      [[this.#track], this.#failure] = [stream.getVideoTracks(), null];
      this.#video.srcObject = stream;
      this.#play();
      this.#follow();
    } catch (error) {
      this.#failure = PROBLEMS[error.name] ?? `The camera cannot start (${error.message}).`;
    }
    [this.#starting, this.#startedAt] = [false, performance.now()];
  }

  // The present frame, with one byte in each character.
  jpeg() {
    const { videoWidth: width, videoHeight: height } = this.#video, canvas = this.#canvas;
    const scale = Math.min(1, LONGEST_SIDE / Math.max(width, height));
    const size = [Math.round(width * scale), Math.round(height * scale)];
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    canvas.getContext("2d", { willReadFrequently: true }).drawImage(this.#video, 0, 0, ...size);
    return atob(canvas.toDataURL("image/jpeg", 0.9).split(",")[1]);
  }

  // Safari pauses a video that only `autoplay` started, once it is out of view. A failure shows as silence.
  #play() {
    this.#video.play().catch(() => {});
  }

  #follow() {
    this.#callback = this.#video.requestVideoFrameCallback((now, { captureTime }) => {
      this.#follow();
      // The page's clock, unlike the media's, runs on through a pause, so that the server sees the gap.
      const time = (captureTime ?? now) / 1000;
      if (this.#track.muted || Math.abs(time - this.time) < SHORTEST_STEP_SECONDS) return;
      [this.time, this.#frameAt] = [time, performance.now()];
      this.#onFrame(time);
    });
  }
}
