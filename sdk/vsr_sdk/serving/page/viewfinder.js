// Draws what the server's tracker sees: the face that is read, its mouth, and any second face.
import { app, attempt, camera, changed, link } from "./app.js";
import { $, capitalised, write } from "./dom.js";

const STALE_MS = 2500;
// A warning that flickered would keep a screen reader talking.
const STEADY_PREVIEWS = 3;
const SECOND_FACE = "A second face is in view. Only the face in the green box is read.";

let previews = [];
let previewAt = -Infinity;
let steady = {};

const isFresh = () => app.isJoined && !camera.problem && performance.now() - previewAt < STALE_MS;

// Why nothing can be read now, or null.
export function pictureProblem() {
  if (camera.problem) return camera.problem;
  return isFresh() ? steady.problem : "No pictures are being read. The computer may be too busy.";
}

export function drawViewfinder() {
  const latest = isFresh() ? previews[0] : {}, { videoWidth, videoHeight } = $("camera");
  const other = isFresh() && steady.hasOther, isScript = app.view === "script";
  const warning = (isScript && pictureProblem()) || (other && SECOND_FACE) || (!pictureProblem() && steady.advice);
  $("crop").hidden = !latest.crop;
  if (latest.crop) $("crop").src = `data:image/png;base64,${latest.crop}`;
  $("faces").setAttribute("viewBox", `0 0 ${videoWidth} ${videoHeight}`);
  drawBox("face", latest.face);
  drawBox("other-face", latest.other_face);
  write("warning", warning || (isScript ? "Light and distance are good." : ""));
  $("warning").classList.toggle("fine", !warning);
  $("switch-face").hidden = !other;
}

function drawBox(id, box) {
  ["x", "y", "width", "height"].forEach((name, at) => $(id).setAttribute(name, `${100 * (box?.[at] ?? 0)}%`));
}

function summaryOf({ problem, face, advice, other_face: other }) {
  return {
    problem: problem ? capitalised(problem) : face ? null : "No face is in view.",
    advice: advice && capitalised(advice),
    hasOther: Boolean(other),
  };
}

link.on("preview", (preview) => {
  previews = [preview, ...(isFresh() ? previews : [])].slice(0, STEADY_PREVIEWS);
  previewAt = performance.now();
  for (const [name, value] of Object.entries(summaryOf(preview))) {
    // By whether there is one, since a problem's wording may hold a time that keeps changing.
    const agree = previews.every((one) => Boolean(summaryOf(one)[name]) === Boolean(value));
    if (agree && !isSameCause(steady[name], value)) steady[name] = value;
  }
  changed();
});

const isSameCause = (...texts) => new Set(texts.map((text) => String(text).replace(/[\d.]+/g, ""))).size === 1;

$("switch-face").onclick = () => attempt(() => link.ask("other_face"));
