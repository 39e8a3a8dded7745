// The flow. One main button always holds the next step, and none of its steps replaces a take.
import { Camera } from "./camera.js";
import { $, capitalised, element, redraw, write } from "./dom.js";
import { drawResult } from "./result-panel.js";
import { drawScript } from "./script-panel.js";
import { Gone, ask } from "./server.js";

const FRAMES_EVERY_MS = 100;
const STATE_EVERY_MS = 700;
const STEADY_WARNINGS = 3;
const TALK_CUE = "Talk about anything for half a minute, as you would to a friend. Say none of your phrases.";
const CUES = { settling: "Rest your lips.", waiting: "Say it now.", recording: "Recording. Rest your lips at the end." };

const camera = new Camera($("camera"), onCameraChange);
const skipped = new Set();
const page = { act, record: (target) => attempt(() => record({ ...target, chosen: true })), attempt };
let state = null;
// What the camera's frames are for: nothing, a take, or captions. A reply to an earlier task is stale.
let task = null;
let gone = null;
let warnings = [];

const isTake = () => task?.kind === "take";
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Phrases come in rounds, so that their takes differ as they will in use.
function nextLine() {
  const open = state.lines.filter((line) => line.done < line.wanted && !skipped.has(line.text));
  const spoken = open.filter((line) => line.kind !== "talk");
  return spoken.find((line) => line.done === Math.min(...spoken.map((one) => one.done))) ?? open[0];
}

function nextStep() {
  const { result, enrolment, lines } = state;
  if (gone) return { label: "Stopped", title: "Stopped", cue: gone };
  if (enrolment.running) return { label: "Enrolling", title: "Enrolling…", cue: capitalised(enrolment.stage) };
  if (isTake()) return takeStep();
  if (task) return captionStep();
  const line = nextLine(), isEnrolled = result && !result.stale;
  const withCamera = (step) => (camera.problem ? { ...step, label: "Try the camera again", run: () => camera.start() } : step);
  // After a restart, the lines that were skipped must not come before a finished enrolment.
  if (isEnrolled && (result.made_from || !line)) {
    const cue = "Enrolled. Try it on the camera.";
    return withCamera({ label: "Try it live", run: startCaptions, title: capitalised(result.summary), cue });
  }
  if (line) {
    const how = $("hands-free").checked ? "Press Space once. It then goes on by itself." : "Press Space, say it, and press Space again.";
    return withCamera({ ...promptFor(line), label: "Start", run: () => record(line), cue: line.kind === "talk" ? TALK_CUE : how });
  }
  if (!lines.length) return { label: "Add a phrase", run: () => $("phrase").focus(), title: "The script is empty" };
  if (state.shortfall) return { label: "Go back", run: () => skipped.clear(), title: "Some takes are missing", cue: state.shortfall };
  const cue = capitalised(state.obstacle ?? enrolment.error ?? "Enrol to teach it your lips.");
  return { label: "Enrol", run: enrol, title: "The script is finished", cue };
}

function promptFor(line, replaces) {
  const sentences = state.lines.filter((one) => one.kind === "sentence");
  const place = {
    sentence: `Sentence ${sentences.indexOf(line) + 1} of ${sentences.length}`,
    phrase: `Take ${line.done + 1} of ${Math.max(line.wanted, line.done + 1)}`,
    talk: "Examples of what to ignore",
  }[line.kind];
  return { line, place: replaces ? `In place of ${replaces}` : place, title: line.text || "Just talk" };
}

function takeStep() {
  const line = state.lines.find((one) => one.text === task.text), prompt = line && promptFor(line, task.replaces);
  if (task.stopped) return { ...prompt, label: "Saving", cue: "Rest your lips." };
  if (task.phase !== "recording") return { ...prompt, label: "Pause", run: cancel, cue: CUES[task.phase] };
  return { ...prompt, label: "Done", run: stop, cue: task.text ? CUES.recording : TALK_CUE };
}

function captionStep() {
  const { text = "…", why_empty: why } = task.answer ?? {};
  const cue = why ? `${capitalised(why)}.` : "Say something.";
  return { label: "Stop captions", run: cancel, place: "Live", title: text || "Ignored", cue };
}

function draw() {
  if (!state) return;
  const step = nextStep(), running = state.enrolment.running && !gone, idle = !task && !running && !gone;
  camera.everyFrame = Boolean(task);
  document.body.classList.toggle("recording", isTake() && task.phase === "recording");
  write("folder", state.folder);
  write("obstacle", state.obstacle);
  write("main", step.label);
  // A disabled button would lose the focus.
  $("main").setAttribute("aria-disabled", !step.run);
  write("place", step.place);
  write("sentence", step.title);
  write("cue", step.cue);
  write("aside-cue", task?.secondsLeft ? `${task.secondsLeft} s left` : task?.partial);
  $("progress").hidden = !running;
  $("progress").value = state.enrolment.share;
  $("cancel").hidden = !(running || (isTake() && task.phase === "recording"));
  $("skip").hidden = !step.line || Boolean(task?.chosen);
  $("undo").hidden = !state.undo || running || Boolean(gone);
  write("undo", `Undo ${state.undo}`);
  $("enrol").hidden = !idle || Boolean(state.shortfall) || step.run === enrol;
  write("enrol", state.result ? "Enrol again" : "Enrol now");
  $("try").hidden = !idle || !state.result || step.run === startCaptions;
  $("hands-free-label").hidden = !step.line;
  // From too few takes to enrol, a pair may be a false alarm.
  const remedy = state.shortfall ? "If this stays after three takes each, reword one." : "Replace one with other words.";
  const alike = state.alike.map(([a, b]) => `“${a}” and “${b}” look alike on the lips. ${remedy}`);
  redraw("alike", alike, () => alike.map((text) => element("p", {}, text)));
  drawScript(state, step.line?.text, page);
  drawResult(state.result, page);
  keepFocus();
}

// A control that has gone would leave a keyboard or a switch nowhere.
function keepFocus() {
  const focused = document.activeElement;
  if (!$("dialog").open && (focused === document.body || focused.closest("[hidden]"))) $("main").focus({ preventScroll: true });
}

function toStage() {
  $("main").focus({ preventScroll: true });
  $("stage").scrollIntoView({ block: "nearest" });
}

function fail(error) {
  if (error instanceof Gone) {
    [gone, task] = [error.message, null];
    camera.stop();
    $("crop").hidden = true;
    write("warning", "");
  }
  if (task) task.answer = null;
  write("notice", "");
  write("message", capitalised(error.message));
}

// Anything that the user does ends the take that is under way, and clears the last error.
async function attempt(work, endsTake = true) {
  if (gone) return;
  write("message", "");
  try {
    if (endsTake && isTake()) await cancel();
    await work();
  } catch (error) {
    fail(error);
  }
  draw();
}

function act(action, values, notice = "") {
  return attempt(async () => {
    state = await ask(action, values);
    write("notice", notice);
  });
}

async function begin(wanted, action, values) {
  if (!camera.ready) throw new Error(camera.problem ?? "The camera has not started yet. Allow it if the browser asks.");
  task = wanted;
  camera.drain();
  draw();
  try {
    state = await ask(action, values);
  } catch (error) {
    task = null;
    throw error;
  }
}

async function record({ text, replaces, chosen }) {
  const handsFree = $("hands-free").checked, phase = handsFree && text ? "settling" : "recording";
  if (chosen) toStage();
  await begin({ kind: "take", text, replaces, chosen, handsFree, phase }, "record", { text, replaces, hands_free: handsFree });
}

async function stop() {
  const own = task;
  own.stopped = true;
  draw();
  await sendFrames();
  if (task === own) await ask("stop");
}

async function cancel() {
  if (isTake()) write("notice", task.phase === "recording" ? "Cancelled. Nothing was saved." : "Paused.");
  task = null;
  draw();
  state = await ask("cancel");
}

async function enrol() {
  task = null;
  write("notice", "");
  state = await ask("enrol");
  toStage();
  if (state.enrolment.error) throw new Error(state.enrolment.error);
}

async function startCaptions() {
  await begin({ kind: "captions", seen: state.result.captions[0]?.number }, "caption", { sensitivity: Number($("sensitivity").value) });
  if (document.activeElement !== $("sensitivity")) toStage();
}

async function sendFrames() {
  const own = task, frames = camera.drain();
  if (!frames.length || state.enrolment.running) return;
  const reply = await ask("frames", { frames: own ? frames : frames.slice(-1) });
  showView(reply);
  if (own !== task) {
    if (reply.saved) state = await ask("undo"); // it was cancelled while it was being saved
  } else if (isTake()) await followTake(reply);
  else if (task) followCaptions(reply);
}

async function followTake({ saved, refused, phase, secondsLeft, state: after }) {
  const ended = task;
  if (phase) return Object.assign(task, { phase, secondsLeft });
  task = null;
  write("message", refused && `Not saved: ${refused}`);
  write("notice", saved && `Saved ${ended.text ? `“${ended.text}”` : "the talk"}.`);
  if (saved) state = after;
  // Someone with a single switch cannot reach Skip.
  if (refused && ended.stopped && !ended.text) skipped.add(ended.text);
  const next = saved ? !ended.chosen && nextLine() : refused && ended.text && ended;
  if (next && ended.handsFree) await record(next);
  else toStage();
}

function followCaptions({ captions = [], partial, crop }) {
  const [latest] = captions;
  if (partial || !crop) task.answer = null;
  if (latest && latest.number !== task.seen) [task.seen, task.answer] = [latest.number, latest];
  task.partial = partial;
  if (state.result) state.result.captions = captions;
}

function showView({ crop, warning }) {
  if (!camera.ready) return;
  $("crop").hidden = !crop;
  if (crop) $("crop").src = crop;
  // A warning that flickered would keep a screen reader talking.
  warnings = [warning, ...warnings].slice(0, STEADY_WARNINGS);
  if (warnings.every((one) => one === warning)) warn(warning);
}

function warn(text) {
  write("warning", text ?? "Light and distance are good.");
  $("warning").classList.toggle("fine", !text);
}

function onCameraChange() {
  warnings = [];
  if (camera.problem) {
    warn(camera.problem);
    $("crop").hidden = true;
    if (task) attempt(cancel, false);
  }
  draw();
}

// The folder may change on disk, and enrolment goes on by itself.
async function refresh() {
  const before = state?.enrolment;
  state = await ask("state");
  const { error, running } = state.enrolment;
  if (error && error !== before?.error) fail(new Error(error));
  if (before?.running && !running) toStage();
}

async function repeat(work, ms) {
  while (!gone) {
    await pause(ms);
    await work().catch((error) => {
      task = null;
      fail(error);
    });
    draw();
  }
}

$("main").onclick = () => state && nextStep().run && attempt(nextStep().run, false);
$("cancel").onclick = () => attempt(cancel, false);
$("undo").onclick = () => act("undo", {}, `Undid ${state.undo}.`);
$("enrol").onclick = () => attempt(enrol);
$("try").onclick = $("sensitivity").onchange = () => attempt(startCaptions);
$("hands-free").onchange = () => attempt(() => {});
$("with-sentences").onchange = (event) => act("use_sentences", { wanted: event.target.checked });
$("skip").onclick = () => {
  const goesOn = task?.handsFree;
  skipped.add(nextStep().line.text);
  attempt(() => goesOn && nextLine() && record(nextLine()));
};
$("add").onsubmit = (event) => {
  event.preventDefault();
  const text = $("phrase").value;
  $("phrase").value = "";
  act("add_phrase", { text }, `Added “${text}”.`).then(() => $("message").textContent && ($("phrase").value ||= text));
};
$("phrase").onfocus = () => isTake() && attempt(() => {});
$("dialog").onclose = keepFocus;
document.onkeydown = (event) => {
  if ($("dialog").open) return;
  if (event.key === "Escape") attempt(cancel, false);
  // A held key or switch counts once.
  if (event.repeat && ["Enter", " "].includes(event.key) && event.target.matches("button")) event.preventDefault();
  if (event.key === " " && !event.target.matches("button, summary, input:not([type=range])")) {
    event.preventDefault();
    if (!event.repeat) $("main").click();
  }
};
document.onvisibilitychange = () => document.hidden && task && attempt(cancel, false);
navigator.mediaDevices?.addEventListener("devicechange", () => camera.problem && !gone && camera.start());

// Two tabs would mix their frames into one take.
const tabs = new BroadcastChannel(location.pathname);
tabs.onmessage = () => (fail(new Gone("This page is open in another tab. Reload to go on here.")), draw());
tabs.postMessage("opened");

await attempt(async () => {
  await refresh();
  if (!state.enrolment.running) await cancel(); // whatever the page was doing before it was reloaded
});
if (state) {
  camera.start();
  repeat(sendFrames, FRAMES_EVERY_MS);
  repeat(refresh, STATE_EVERY_MS);
}
