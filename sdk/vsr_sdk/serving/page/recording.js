// Recording and enrolling. The main button always holds the next step, and none of its steps replaces a take.
import { act, app, attempt, camera, changed, complain, link, notify, refresh, showView } from "./app.js";
import { $, capitalised, choices, element, openDialog, write } from "./dom.js";
import { drawAdvice } from "./advice-panel.js";
import { drawScript } from "./script-panel.js";

const TALK_CUE = "Talk about anything for half a minute, as you would to a friend. Say none of your phrases.";
const CUES = { settling: "Rest your lips.", waiting: "Say it now.", recording: "Recording. Rest your lips at the end." };

const skipped = new Set();
// The take under way. Until it `isStarted`, news of a take is about an earlier one.
let take = null;
let enrolment = {};

export const isRecording = () => take?.phase === "recording";
export const abandonTake = () => (take = null);

export function forgetRecording() {
  skipped.clear();
  [take, enrolment] = [null, {}];
}

// Phrases come in rounds, so that their takes differ as they will in use.
function nextLine() {
  const { lines, result } = app.script;
  // Lines that were skipped before a finished enrolment are not asked for again, but new phrases are.
  const isSettled = (line) => result && !result.stale && (line.kind === "phrase" ? line.takes.length > 0 : line.kind === "talk" || line.done > 0 || !app.status.problem);
  const open = lines.filter((line) => line.done < line.wanted && !skipped.has(line.text) && !isSettled(line));
  const spoken = open.filter((line) => line.kind !== "talk");
  return spoken.find((line) => line.done === Math.min(...spoken.map((one) => one.done))) ?? open[0];
}

export function recordingStep() {
  const { result, lines, shortfall, obstacle, enrolment: { running, stage, error } } = app.script;
  if (running) {
    return { label: "Enrolling", title: "Enrolling…", cue: capitalised(stage), cancel: ["Cancel", () => link.ask("cancel_enrolment")] };
  }
  if (take) return takeStep();
  const line = nextLine();
  if (line) {
    const how = $("hands-free").checked ? "Press Space once. It then goes on by itself." : "Press Space, say it, and press Space again.";
    return { ...promptFor(line), label: "Start", run: () => record(line), cue: line.kind === "talk" ? TALK_CUE : how };
  }
  if (result && !result.stale && !app.status.problem) {
    return { label: "Start listening", run: () => showView("listen"), title: capitalised(result.summary), cue: "Enrolled." };
  }
  if (!lines.length) {
    return { label: "Add a phrase", run: () => $("phrase").focus(), title: "What do you want to say?", cue: "Type a few phrases, such as “Call the nurse”." };
  }
  if (shortfall) return { label: "Go back", run: () => skipped.clear(), title: "Some takes are missing", cue: shortfall };
  return { label: "Enrol", run: enrol, title: "The script is finished", cue: capitalised(obstacle ?? error ?? "Enrol to teach it your lips.") };
}

function promptFor(line, replaces) {
  const sentences = app.script.lines.filter((one) => one.kind === "sentence"), number = line.takes.length ? line.done + 1 : 1;
  const place = {
    sentence: `Sentence ${sentences.indexOf(line) + 1} of ${sentences.length}`,
    phrase: `Take ${number} of ${Math.max(line.wanted, number)}`,
    talk: "Examples of what to ignore",
  }[line.kind];
  return { line, place: replaces ? `In place of ${replaces}` : place, title: line.text || "Just talk" };
}

function takeStep() {
  const line = app.script.lines.find((one) => one.text === take.text), prompt = line && promptFor(line, take.replaces);
  if (take.isEnding) return { ...prompt, label: "Saving", cue: "Rest your lips." };
  if (!isRecording()) return { ...prompt, label: "Pause", run: cancel, cue: CUES[take.phase], escape: cancel };
  const aside = take.secondsLeft && `${take.secondsLeft} s left`;
  return { ...prompt, label: "Done", run: stop, cue: take.text ? CUES.recording : TALK_CUE, aside, cancel: ["Cancel", cancel] };
}

export function drawRecording(step) {
  const { script } = app, { running, share, error } = script.enrolment;
  if (error && enrolment.running) complain(error);
  enrolment = script.enrolment;
  $("progress").hidden = !running;
  $("progress").value = share;
  $("skip").hidden = !step.line || Boolean(take?.isChosen);
  $("enrol").hidden = running || Boolean(take || script.shortfall) || step.run === enrol;
  write("enrol", script.result ? "Enrol again" : "Enrol now");
  drawScript(script, step.line?.text, { edit, record: (line) => attempt(() => record({ ...line, isChosen: true })), pause });
  drawAdvice(script, edit);
}

// A take under way ends first, since the edit may be of its line.
export async function edit(op, fields, notice) {
  await pause();
  return act(op, fields, notice);
}

const pause = () => take && attempt(cancel);

async function record({ text, replaces, isChosen }) {
  const handsFree = $("hands-free").checked;
  // A hands-free phrase waits for the picture, so that a camera's hiccup costs no second press.
  if (camera.problem && !(handsFree && text)) throw new Error(camera.problem);
  const own = (take = { text, replaces, isChosen, handsFree, phase: handsFree && text ? "settling" : "recording" });
  changed();
  scrollTo(0, 0);
  try {
    await link.ask("record", { text, replaces, hands_free: handsFree });
    own.isStarted = true;
  } catch (error) {
    if (take === own) take = null;
    throw error;
  }
}

function stop() {
  take.isEnding = take.isStopped = true;
  return link.ask("stop");
}

function cancel() {
  notify(isRecording() ? "Cancelled. Nothing was saved." : "Paused.");
  take = null;
  changed();
  return link.ask("cancel");
}

function enrol() {
  const count = app.script.corrections_at_stake;
  if (!count) return startEnrolment({});
  openDialog("Give up the corrections?",
    element("p", {}, `Tuning on the sentences anew cannot use what was corrected or confirmed so far (${count} in all).`),
    choices(["Enrol without them"], () => attempt(() => startEnrolment({ drop_corrections: true }))));
  $("dialog-close").focus(); // so that a second press of a switch loses nothing
}

async function startEnrolment(fields) {
  await link.ask("enrol", fields);
  enrolment = { running: true };
  await refresh();
}

link.on("take", async ({ phase, text, message, seconds_left: secondsLeft }) => {
  const own = take?.isStarted ? take : null;
  if (!["saved", "refused"].includes(phase)) return own && (Object.assign(own, { phase, secondsLeft }), changed());
  if (own) own.isEnding = true;
  await attempt(refresh);
  // Even if it was cancelled a moment too late, so that nobody takes it for unsaved.
  if (phase === "saved") notify(`Saved ${text ? `“${text}”` : "the talk"}.`);
  if (!own || own !== take || !app.script) return;
  take = null;
  // Someone with a single switch cannot reach Skip.
  if (phase === "refused" && own.isStopped && !text) skipped.add(text);
  const next = phase === "saved" ? !own.isChosen && nextLine() : text && own;
  const goingOn = next && own.handsFree ? attempt(() => record(next)) : changed();
  if (phase === "refused") complain(`Not saved: ${message}`);
  await goingOn;
});

$("enrol").onclick = () => attempt(enrol);
$("hands-free").onchange = $("phrase").onfocus = pause;
$("with-sentences").onchange = ({ target }) => edit("use_sentences", { wanted: target.checked });
$("skip").onclick = async () => {
  const goesOn = take?.handsFree;
  skipped.add(recordingStep().line.text);
  await pause();
  attempt(() => goesOn && nextLine() && record(nextLine()));
};
$("add").onsubmit = async (event) => {
  event.preventDefault();
  const text = $("phrase").value;
  $("phrase").value = "";
  if (!(await edit("add_phrase", { text }, `Added “${text.trim()}”.`))) $("phrase").value ||= text;
};
