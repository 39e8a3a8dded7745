// Joins the server as a user, keeps up with it, and draws the view. It resumes by itself after any break.
import { app, attempt, camera, changed, complain, link, refresh, sendOptions, showView } from "./app.js";
import { $, capitalised, write } from "./dom.js";
import { keepFocus } from "./keys.js";
import { Disconnected } from "./link.js";
import { drawListening, drawPending, forgetListening, listeningStep } from "./listening.js";
import { abandonTake, drawRecording, edit, forgetRecording, isRecording, recordingStep } from "./recording.js";
import { pending, saveRequests } from "./requests.js";
import { addressedUser, drawUsers, hashOf } from "./users.js";
import { drawViewfinder, pictureProblem } from "./viewfinder.js";
import { warningTone } from "./voice.js";

const POLL_MS = 700;
const WATCH_MS = 500;
const WARN_AFTER_MS = 5000;

let user = null;
let joinFailure = null;
let wakeLock = null;
// When it last listened, until the warning tone has said that it stopped.
let listenedAt = null;

async function join() {
  const hash = location.hash;
  [app.isJoined, joinFailure] = [false, null];
  abandonTake();
  app.users = await link.ask("users");
  if (hash !== location.hash) return; // a later call has taken over
  const { users, single } = app.users, isOnlyOne = single || (!hash && users.length === 1);
  const name = isOnlyOne ? users[0] : users.find((one) => one.normalize() === addressedUser()?.normalize());
  if (name !== user) {
    Object.assign(app, { view: null, status: null, script: null, isPaused: false });
    forgetListening();
    forgetRecording();
    user = name;
  }
  if (!name) return void (app.view = "users");
  if (!single) history.replaceState(null, "", hashOf(name));
  const [, status] = await Promise.all([link.ask("user", { name, enrolled: false }), link.ask("status")]);
  app.view ??= status.problem ? "script" : "listen";
  await Promise.all([sendOptions(), refresh()]);
  app.isJoined = name === user;
}

async function keepUp(work) {
  try {
    await work();
  } catch (error) {
    if (error instanceof Disconnected) return;
    if (error.message !== joinFailure) complain(error.message);
    [app.isJoined, joinFailure] = [false, error.message];
  } finally {
    changed();
  }
}

// The folder may change on disk, another camera may teach the user, and enrolment goes on by itself.
async function poll() {
  if (link.isOpen && app.isJoined) await keepUp(() => refresh().then(saveRequests));
  else if (link.isOpen && (joinFailure || app.view === "users")) await keepUp(join);
  setTimeout(poll, POLL_MS);
}

// A fault of the server or the camera, as against a choice or a face that has turned away.
function fault() {
  if (!link.isOpen) return "The server has stopped. This page resumes when it is back.";
  if (joinFailure) return capitalised(joinFailure);
  return app.view === "listen" && app.status ? camera.problem ?? (app.status.problem && capitalised(app.status.problem)) : null;
}

function state() {
  if (fault()) return ["stopped", fault()];
  if (app.view === "users") return ["setup", "Choose a user."];
  if (!app.isJoined) return ["stopped", "Starting…"];
  if (app.view === "script" && app.status.problem) return ["setup", capitalised(app.status.problem)];
  if (app.view === "script") return ["editing", "The phrases are open for editing."];
  const cause = app.isPaused ? "Paused." : pictureProblem();
  return cause ? ["stopped", cause] : ["listening"];
}

function nextStep() {
  const step = app.view === "listen" && app.status ? listeningStep() : app.view === "script" && app.script ? recordingStep() : {};
  if (!link.isOpen && app.view === "script") return { label: "Waiting for the server", title: "Your takes are saved" };
  const isFree = !step.run || step.label === "Start";
  return camera.isBlocked && isFree ? { ...step, label: "Try the camera again", run: () => camera.start() } : step;
}

function draw() {
  const [name, cause] = state(), step = nextStep(), { view, status } = app, [request] = pending();
  const isScript = view === "script" && Boolean(app.script), isListening = view === "listen" && Boolean(status);
  document.body.dataset.state = name;
  document.body.classList.toggle("recording", isRecording());
  document.title = [cause ? "NOT LISTENING" : "Listening", request?.text].filter(Boolean).join(": ");
  write("state", cause ? `Not listening. ${cause}` : "Listening");
  write("name", user ?? "Lip reading");
  $("users").hidden = view !== "users";
  document.querySelector("main").hidden = !status;
  $("change-user").hidden = !user || app.users.single;
  $("change-view").hidden = !status || (isScript && Boolean(status.problem));
  write("change-view", view === "listen" ? "Phrases" : "Listen");
  $("script-panel").hidden = !isScript;
  $("log-panel").hidden = !isListening;
  $("progress").hidden = $("skip").hidden = true;
  if (view === "users") drawUsers();
  if (isScript) drawRecording(step);
  if (isListening) drawListening();
  drawPending();
  drawStep(step);
  drawViewfinder();
  keepFocus();
}

function drawStep(step) {
  write("main", step.label ?? "…");
  // A disabled button would lose the focus.
  $("main").setAttribute("aria-disabled", !step.run);
  write("place", step.place);
  write("sentence", step.title);
  write("cue", step.cue);
  write("aside-cue", step.aside || "");
  $("cancel").hidden = !step.cancel;
  write("cancel", step.cancel?.[0]);
  for (const op of ["undo", "redo"]) {
    const name = app.status?.[op];
    // While listening, only what was taught there can be taken back.
    const isOffered = app.view === "script" ? !app.script?.enrolment.running : name === "the correction";
    $(op).hidden = !(name && isOffered && app.isJoined);
    write(op, `${capitalised(op)} ${name}`);
  }
}

function watch() {
  if (app.status) camera.recover();
  if (state()[0] === "listening") listenedAt = performance.now();
  else if (app.view !== "listen" || app.isPaused) listenedAt = null;
  else if (listenedAt && fault() && performance.now() - listenedAt > WARN_AFTER_MS) {
    listenedAt = null;
    warningTone();
  }
  keepAwake();
  draw();
}

// The browser releases the lock whenever the page is hidden.
async function keepAwake() {
  if (document.hidden || !app.status || (wakeLock && !wakeLock.released)) return;
  wakeLock = { released: false };
  wakeLock = await navigator.wakeLock?.request("screen").catch(() => null);
}

function escape() {
  const step = nextStep(), run = step.cancel?.[1] ?? step.escape;
  if (run) attempt(run);
}

$("main").onclick = () => nextStep().run && attempt(nextStep().run);
$("cancel").onclick = escape;
$("undo").onclick = () => edit("undo", {}, `Undid ${app.status.undo}.`);
$("redo").onclick = () => edit("redo", {}, `Redid ${app.status.redo}.`);
$("change-view").onclick = () => (abandonTake(), attempt(() => showView(app.view === "listen" ? "script" : "listen")));
document.addEventListener("keydown", ({ key }) => key === "Escape" && !$("dialog").open && escape());
document.addEventListener("app-change", draw);
document.addEventListener("visibilitychange", watch);
addEventListener("hashchange", () => keepUp(join));
link.on("open", () => keepUp(join));
link.on("close", () => {
  app.isJoined = false;
  abandonTake();
  draw();
});
link.on("error", ({ message }) => complain(message));
link.connect();
poll();
setInterval(watch, WATCH_MS);
