// The enrolment's score, and the live captions with their corrections.
import { $, button, capitalised, choices, element, openDialog, redraw, textForm, write } from "./dom.js";

const wordsOf = (caption) => caption.text || `Ignored: ${caption.why_empty}`;
const items = (texts) => () => texts.map((text) => element("li", {}, text));

export function drawResult(result, page) {
  $("result").hidden = !result;
  const captions = result?.captions ?? [];
  redraw("captions", captions, () => captions.map((one) => captionItem(one, result.phrases, page)));
  if (!result) return;
  const advice = [...(result.stale ? ["The takes have changed since. Enrol again to use them."] : []), ...result.advice];
  const details = [...result.details, `Saved as ${result.file}`];
  write("summary", capitalised(result.summary));
  redraw("advice", advice, items(advice));
  redraw("detail-list", details, items(details));
  if (document.activeElement !== $("sensitivity")) $("sensitivity").value = result.sensitivity;
  write("sensitivity-hint", `Higher misses less, and accepts more by mistake. To keep it, use --sensitivity ${result.sensitivity}`);
}

function captionItem(caption, phrases, page) {
  const correct = (text) => page.act("correct", { number: caption.number, text }, "Learned, and saved in the prompt.");
  const open = () => openDialog("What did you say?",
    choices(caption.choices, correct),
    phrases.length > 0 && choices(["It was no command"], () => correct(null)),
    textForm("Something else", "", correct));
  return element("li", { className: "row" },
    element("bdi", { className: "grow" }, wordsOf(caption)),
    caption.corrected ? element("span", { className: "hint" }, "Corrected")
      : button("Correct", `caption ${caption.number}, ${wordsOf(caption)}`, open));
}
