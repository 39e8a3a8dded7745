const WANTED = { width: { ideal: 1280 }, height: { ideal: 720 }, frameRate: { ideal: 30, max: 30 } };
// Enough for the mouth crop at arm's length, and quick to encode.
const LONGEST_SIDE = 800;
const MOST_WAITING = 150;
const IDLE_SECONDS = 0.3;
const MISSING = "No camera was found. Plug one in.";
const BUSY = "The camera is busy or failed to start. Close any other program that uses it.";
const PROBLEMS = {
  NotAllowedError: "The camera is blocked. Allow it for this page, and for the browser in the system's settings.",
  NotFoundError: MISSING,
  OverconstrainedError: MISSING,
  NotReadableError: BUSY,
  AbortError: BUSY,
};

// Gives the camera's frames as JPEGs with their times, and says why when there are none.
export class Camera {
  problem = null;
  ready = false;
  everyFrame = false;
  #video; #onChange; #callback; #waiting = []; #lastTime = -Infinity;
  #canvas = document.createElement("canvas");

  constructor(video, onChange) {
    [this.#video, this.#onChange] = [video, onChange];
  }

  async start() {
    this.stop();
    try {
      if (!this.#video.requestVideoFrameCallback) return this.#set("This browser is too old. Update it.");
      const stream = await navigator.mediaDevices.getUserMedia({ video: WANTED, audio: false });
      const [track] = stream.getVideoTracks();
      track.addEventListener("ended", () => this.#set("The camera was unplugged or switched off. Plug it in again."));
      track.addEventListener("mute", () => this.#set("The camera has stopped sending pictures. Check its switch."));
      track.addEventListener("unmute", () => this.#set(null));
      this.#video.srcObject = stream;
      this.#follow();
      this.#set(null);
    } catch (error) {
      this.#set(PROBLEMS[error.name] ?? `The camera cannot start (${error.message}).`);
    }
  }

  stop() {
    this.#video.srcObject?.getTracks().forEach((track) => track.stop());
    if (this.#callback) this.#video.cancelVideoFrameCallback(this.#callback);
    this.ready = false;
  }

  drain() {
    return this.#waiting.splice(0);
  }

  #set(problem) {
    [this.problem, this.ready] = [problem, !problem];
    this.drain();
    this.#onChange();
  }

  #follow() {
    this.#callback = this.#video.requestVideoFrameCallback((now, { mediaTime, captureTime }) => {
      // Some browsers give a camera's frames no media time.
      const time = mediaTime || (captureTime ?? now) / 1000;
      if (this.ready && (this.everyFrame || Math.abs(time - this.#lastTime) >= IDLE_SECONDS)) this.#grab(time);
      this.#follow();
    });
  }

  #grab(time) {
    const { videoWidth: width, videoHeight: height } = this.#video, canvas = this.#canvas;
    const scale = Math.min(1, LONGEST_SIDE / Math.max(width, height));
    const size = [Math.round(width * scale), Math.round(height * scale)];
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    canvas.getContext("2d", { willReadFrequently: true }).drawImage(this.#video, 0, 0, ...size);
    this.#waiting.push({ time, jpeg: canvas.toDataURL("image/jpeg", 0.9).split(",")[1] });
    if (this.#waiting.length > MOST_WAITING) this.#waiting.shift();
    this.#lastTime = time;
  }
}
