// The enrolment's score, and what to record or reword.
import { $, button, capitalised, element, redraw, textItems, write } from "./dom.js";

const MOST_COUNTERPARTS = 3;

export function drawAdvice(script, edit) {
  const { result, shortfall } = script;
  // From too few takes to enrol, a pair may be a false alarm.
  const remedy = shortfall ? "If this stays after three takes each, reword one." : "Replace one with other words.";
  const alike = script.alike.map(([a, b]) => `“${a}” and “${b}” look alike on the lips. ${remedy}`);
  redraw("alike", alike, textItems(alike, "p"));

  const offers = script.counterparts.slice(0, MOST_COUNTERPARTS).map(([phrase, text]) => ({
    text: `Record “${text}” too, or it may be taken for “${phrase}”.`, about: text, op: "add_phrase", fields: { text },
  }));
  if (script.missing_answers.length) {
    const about = script.missing_answers.map((text) => `“${text}”`).join(" and ");
    offers.push({ text: `Record ${about} to answer “Did you mean…?” with your lips. You can rename them.`, about, op: "add_answers" });
  }
  redraw("offers", offers, () => offers.map(({ text, about, op, fields }) => element("li", { className: "row" },
    element("span", { className: "grow hint" }, text),
    button("Add", about, () => edit(op, fields, "Added to the script.")))));

  const stale = result?.stale ? ["The takes have changed since the enrolment. Enrol again to use them."] : [];
  const advice = [...new Set([...stale, ...(result?.advice ?? []), ...script.advice])];
  redraw("advice", advice, textItems(advice));
  $("result").hidden = !result;
  if (!result) return;
  const details = [...result.details, `Saved as ${result.file}`];
  write("summary", capitalised(result.summary));
  redraw("detail-list", details, textItems(details));
}
