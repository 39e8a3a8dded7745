// The page in use: it announces requests, asks about suggestions, and keeps the log.
import { act, app, attempt, camera, changed, link, notify, sendOptions } from "./app.js";
import { $, button, choices, element, openDialog, redraw, textForm, write } from "./dom.js";
import { forgetRequests, pending, put, requests } from "./requests.js";
import { announce, isSoundBlocked, localVoices } from "./voice.js";

const QUESTION_MS = 15_000;
// A press this soon after the screen has changed was meant for what it showed before.
const REACTION_MS = 500;
const LARGE_REQUESTS = 4;
const CORRECTABLE_REQUESTS = 100;
const REASONS = {
  "no match": "it matched no phrase", unfinished: "it was not finished", interrupted: "the mouth went out of sight",
};

// The final behind each request, by the request's time.
const finals = new Map();
let question = null;
let ignored = null;
let newsAt = -Infinity;

const now = () => Date.now() / 1000;
const isCurrent = (final) => final?.epoch === link.epoch && link.isOpen;
const unlessTooSoon = (run) => () => performance.now() - newsAt > REACTION_MS && run();

export function forgetListening() {
  finals.clear();
  forgetRequests();
  question = ignored = null;
}

export function listeningStep() {
  if (question && !(isCurrent(question) && performance.now() < question.until && !app.isPaused)) question = null;
  if (question) {
    const { yes, no } = app.status;
    const cue = yes && no ? `Say “${yes}” or “${no}”, or press Space for yes.` : "Press Space for yes.";
    return { title: `Did you mean “${question.suggestion}”?`, cue, label: "Yes", run: unlessTooSoon(confirm), cancel: ["No", dismiss] };
  }
  if (pending().length) return { label: "Acknowledge", run: unlessTooSoon(acknowledge) };
  if (app.isPaused) return { label: "Listen again", run: togglePause };
  // With nothing to do here, a stray press of a switch cannot stop the listening.
  return { label: "Nothing to acknowledge" };
}

function showNews() {
  newsAt = performance.now();
  scrollTo(0, 0);
}

// It stays up until it is acknowledged.
function request(text, final) {
  const made = { time: Math.max(now(), (requests()[0]?.time ?? 0) + 0.001), text, acknowledged: null };
  finals.set(made.time, final);
  if (finals.size > CORRECTABLE_REQUESTS) finals.delete(finals.keys().next().value);
  question = null;
  showNews();
  announce(text, app.status.settings.voice);
  put(made);
}

function confirm() {
  const { id, suggestion } = question;
  request(suggestion, question);
  ignored = null;
  changed();
  return act("correct", { id, text: suggestion }, `Learned “${suggestion}”.`);
}

// "No" does not say what was meant, so it teaches nothing.
function dismiss() {
  question = null;
}

function acknowledge() {
  for (const one of pending()) put({ ...one, acknowledged: now() });
}

function togglePause() {
  app.isPaused = !app.isPaused;
  return sendOptions();
}

link.on("final", (update) => {
  if (app.view !== "listen" || app.isPaused || !app.status) return;
  const final = { ...update, epoch: link.epoch, time: now() }, { yes, no } = app.status;
  listeningStep();
  const mayAnswer = question && [yes, no].includes(final.text || final.suggestion);
  if (mayAnswer) {
    // An unsure answer is none, and neither is one that was said before the question showed.
    if (final.text && final.end > question.askedAt) (final.text === yes ? confirm : dismiss)();
  } else if (final.text) request(final.text, final);
  else {
    ignored = final;
    if (final.suggestion) {
      question = { ...final, askedAt: camera.time, until: performance.now() + QUESTION_MS };
      showNews();
    }
  }
  changed();
});

// In every view, so that changing view hides no request.
export function drawPending() {
  const texts = [...new Set(pending().map((one) => one.text))], more = texts.length - LARGE_REQUESTS;
  redraw("pending", texts, () => [
    ...texts.slice(0, LARGE_REQUESTS).map((text) => element("p", { className: "request", dir: "auto" }, text)),
    ...(more > 0 ? [element("p", {}, `and ${more} more`)] : []),
  ]);
}

export function drawListening() {
  const log = requests().map((one) => ({ ...one, isCorrectable: isCurrent(finals.get(one.time)) }));
  redraw("log", [log, new Date().toDateString()], () => (log.length ? log.map(logItem) : [element("li", { className: "hint" }, "None yet.")]));
  const shown = isCurrent(ignored) ? ignored : null;
  redraw("ignored", shown && shown.time, () => (shown ? [ignoredItem(shown)] : []));
  write("pause", app.isPaused ? "Listen again" : "Pause");
  write("sound", !camera.problem && isSoundBlocked() ? "The browser keeps the sound off until you press a key." : "");

  const { sensitivity, voice } = app.status.settings, names = localVoices().map((one) => one.name);
  if (!$("sensitivity").matches(":active, :focus")) $("sensitivity").value = sensitivity;
  write("sensitivity-hint", `Now ${sensitivity}: higher misses less, and accepts more by mistake. It is remembered.`);
  redraw("voice", [names, voice], () => [
    new Option(names.length ? "Automatic" : "None on this computer: a chime", "null"),
    ...["", ...names].map((name) => new Option(name || "A chime", JSON.stringify(name), false, name === voice)),
  ]);
}

function timeOf(seconds) {
  const date = new Date(seconds * 1000), isToday = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString([], { timeStyle: "medium", ...(!isToday && { dateStyle: "short" }) });
  return element("time", { className: "hint", dateTime: date.toISOString() }, text);
}

function logItem({ isCorrectable, ...one }) {
  const waited = one.acknowledged && Math.round(one.acknowledged - one.time);
  const state = one.acknowledged ? `acknowledged after ${waited < 120 ? `${waited} s` : `${Math.round(waited / 60)} min`}` : "waiting";
  const corrected = (text) => {
    const latest = requests().find(({ time }) => time === one.time);
    put(text ? { ...latest, text } : { ...latest, text: `${one.text} (no command)`, acknowledged: latest.acknowledged ?? now() });
  };
  return element("li", { className: "row" },
    element("div", { className: "grow" },
      element("bdi", {}, one.text), element("div", { className: "hint" }, timeOf(one.time), `, ${state}`)),
    isCorrectable && button("Correct", one.text, () => askWhatWasSaid(finals.get(one.time), corrected)));
}

function ignoredItem(final) {
  const why = final.suggestion ? `it may have been “${final.suggestion}”` : REASONS[final.reason] ?? "no speech was seen";
  return element("div", { className: "row" },
    element("span", { className: "grow hint" }, "Last ignored, at ", timeOf(final.time), `: ${why}.`),
    button("Correct", "the ignored speech", () => askWhatWasSaid(final, () => (ignored = null))));
}

function askWhatWasSaid(final, then) {
  const correct = async (text) => {
    if (!isCurrent(final)) return notify("The server has restarted since. Say it again.");
    if (question?.id === final.id) question = null;
    if (await act("correct", { id: final.id, text }, "Learned.")) then(text);
    changed();
  };
  openDialog("What was said?",
    choices([...new Set([...final.alternatives.map((one) => one.text), ...app.status.phrases])], correct),
    choices(["It was no command"], () => correct(null)),
    textForm("Something else", "", correct));
}

$("pause").onclick = () => attempt(togglePause);
$("sensitivity").onchange = ({ target }) => act("settings", { sensitivity: Number(target.value) });
$("voice").onchange = async ({ target }) => {
  if (await act("settings", { voice: JSON.parse(target.value) })) announce(app.status.phrases[0] ?? "Hello", app.status.settings.voice);
};
