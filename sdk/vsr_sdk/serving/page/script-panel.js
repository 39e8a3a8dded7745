// The script's lines with their takes, and the clips that belong to no line.
import { attempt, link } from "./app.js";
import { $, button, choices, element, openDialog, redraw, textForm, write } from "./dom.js";

const titleOf = (line) => (line.kind === "talk" ? "Ordinary talk, to be ignored" : line.text);
const total = (lines, count) => lines.reduce((sum, line) => sum + count(line), 0);
const opened = new Set();

// `page` gives `edit` for the server's ops, `record`, and `pause`, which ends a take under way.
export function drawScript(state, current, page) {
  const { lines, strays } = state;
  const done = total(lines, (line) => Math.min(line.done, line.wanted));
  write("count", lines.length ? `(${done} of ${total(lines, (line) => line.wanted)} recorded)` : "(empty)");
  write("shortfall", lines.length ? state.shortfall : "");
  write("obstacle", state.obstacle);
  write("folder", state.folder);
  write("sentences-label", `Include the model's ${state.sentences.count} sentences`);
  $("with-sentences").checked = state.sentences.used;
  redraw("script", [lines, current], () => lines.map((line) => lineItem(line, line.text === current, page)));

  const phrases = lines.filter((line) => line.kind === "phrase").map((line) => line.text);
  const labelled = strays.filter((take) => take.text).map((take) => take.name);
  $("strays").hidden = !strays.length;
  $("adopt-all").hidden = !labelled.length;
  $("adopt-all").onclick = () => page.edit("adopt", { names: labelled }, "Added to the script.");
  redraw("stray-list", [strays, phrases], () =>
    [...new Set(strays.map((take) => take.text))].flatMap((text) => {
      const takes = strays.filter((take) => take.text === text);
      return (text === null ? takes.map((take) => [take]) : [takes]).map((own) => strayItem(own, phrases, page));
    }));
}

function lineItem(line, isCurrent, page) {
  const title = titleOf(line), { text } = line, isDone = line.done >= line.wanted;
  const tally = element("span", { className: `tally ${isDone ? "done" : ""}` }, `${isDone ? "✓ " : ""}${line.done}/${line.wanted}`);
  const summary = element("summary", {}, tally, element("bdi", {}, title));
  summary.setAttribute("aria-label", `${title}: ${line.done} of ${line.wanted} recorded`);
  const rename = (new_text) => page.edit("rename_phrase", { text, new_text }, "Renamed.");
  const controls = element("div", { className: "row" },
    button("Add a take", title, () => page.record({ text })),
    line.kind === "phrase" && button("Rename", title, () => (page.pause(), openDialog(title, textForm("New text", text, rename)))),
    line.kind === "phrase" && button("Delete phrase", title, () => page.edit("remove_phrase", { text }, `Deleted ${text}.`)));
  const takes = line.takes.map((take) => takeItem(take, title, page, () => page.record({ text, replaces: take.name })));
  const details = element("details", { open: opened.has(text) }, summary, controls, element("ul", { className: "plain" }, ...takes));
  details.ontoggle = () => (details.open ? opened.add(text) : opened.delete(text));
  const item = element("li", {}, details);
  item.setAttribute("aria-current", isCurrent);
  return item;
}

function takeItem({ name, problem }, title, page, retake) {
  const about = `${title}, ${name}`;
  return element("li", { className: "row" },
    element("span", { className: "grow hint" }, problem ? `${name} cannot be used: ${problem}` : name),
    button("Play", about, () => (page.pause(), attempt(() => play(name, about)))),
    retake && button("Retake", about, retake),
    button("Delete", about, () => page.edit("remove_clip", { name }, `Deleted ${name}.`)));
}

function strayItem(takes, phrases, page) {
  const [{ text }] = takes, names = takes.map((take) => take.name);
  const title = text ?? `${names[0]} has no label`;
  const relabel = (phrase) => page.edit("relabel", { names, text: phrase }, `Moved to ${phrase}.`);
  const move = () => (page.pause(), openDialog("Which phrase is said?", choices(phrases, relabel)));
  return element("li", {},
    element("div", { className: "row" },
      element("bdi", { className: "grow" }, title || "Ordinary talk"),
      text && button("Add to script", title, () => page.edit("adopt", { names }, "Added to the script.")),
      text !== "" && phrases.length > 0 && button("Move to a phrase", title, move)),
    element("ul", { className: "plain" }, ...takes.map((take) => takeItem(take, title, page))));
}

async function play(name, title) {
  const { video } = await link.ask("clip", { name });
  const type = name.endsWith(".webm") ? "video/webm" : "video/mp4";
  const src = URL.createObjectURL(new Blob([Uint8Array.from(atob(video), (byte) => byte.charCodeAt(0))], { type }));
  openDialog(title, element("video", { src, controls: true, autoplay: true, muted: true, playsInline: true }));
  $("dialog").addEventListener("close", () => URL.revokeObjectURL(src), { once: true });
}
