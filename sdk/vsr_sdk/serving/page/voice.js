// Speaks with a voice of this computer's own, or else chimes. A network voice would send the words away.
const START_MS = 2000;
const SCRIPTS = { Jpan: ["Hira", "Kana", "Hani"], Hans: ["Hani"], Hant: ["Hani"], Kore: ["Hang", "Hani"] };
const CHIME = "";

let audio = null;

export const localVoices = () => (window.speechSynthesis?.getVoices() ?? []).filter((voice) => voice.localService);

// A browser may keep a page silent until someone has pressed a key on it.
export const isSoundBlocked = () => (audio ??= new AudioContext()).state !== "running";
for (const gesture of ["keydown", "click"]) document.addEventListener(gesture, () => audio?.resume(), true);

// `wanted` is a voice's name, CHIME, or null for any that suits the text.
export function announce(text, wanted) {
  const rank = (voice) => 4 * (voice.name === wanted) + 2 * (voice.lang.slice(0, 2) === navigator.language.slice(0, 2)) + voice.default;
  const [voice] = wanted === CHIME ? [] : localVoices().filter((one) => canRead(one, text)).sort((a, b) => rank(b) - rank(a));
  if (!voice) return chime();
  const utterance = Object.assign(new SpeechSynthesisUtterance(text), { voice, lang: voice.lang });
  // A synthesiser can fail without a word, and a request must not pass in silence.
  const fallback = setTimeout(chime, START_MS);
  utterance.onstart = () => clearTimeout(fallback);
  utterance.onerror = () => (clearTimeout(fallback), chime());
  speechSynthesis.speak(utterance);
}

export const chime = () => play([660, 880, 1100]);
export const warningTone = () => play([440, 330, 220]);

// A voice skips letters of a script that is not its language's.
function canRead(voice, text) {
  try {
    const { script } = new Intl.Locale(voice.lang.replace("_", "-")).maximize();
    return (SCRIPTS[script] ?? [script]).some((one) => new RegExp(`\\p{Script=${one}}`, "u").test(text));
  } catch {
    return false; // an unknown language or script
  }
}

function play(pitches) {
  if (isSoundBlocked()) audio.resume();
  pitches.forEach((frequency, at) => {
    const start = audio.currentTime + 0.22 * at, end = start + 0.6;
    const tone = new OscillatorNode(audio, { frequency }), volume = new GainNode(audio);
    volume.gain.setValueAtTime(0.4, start).exponentialRampToValueAtTime(0.001, end);
    tone.connect(volume).connect(audio.destination);
    tone.start(start);
    tone.stop(end);
  });
}
