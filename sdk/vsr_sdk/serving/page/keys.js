// A switch sends Space or Enter to whatever has the focus, so the focus keeps going back to the main button.
import { $ } from "./dom.js";

const isOnStage = () => !$("dialog").open && $("main").checkVisibility?.() !== false;
const focusMain = () => isOnStage() && $("main").focus({ preventScroll: true });

// A control that has gone would leave a keyboard or a switch nowhere.
export function keepFocus() {
  const focused = document.activeElement;
  if (focused === document.body || focused.closest("[hidden]")) focusMain();
}

// It runs before the control's own handler, which may then move the focus on.
document.addEventListener("click", ({ target, detail }) => {
  const control = target.closest("button, summary, input[type=checkbox]");
  // Enter in the phrase box clicks Add, and the next phrase may follow. A line opened by keyboard is tabbed into.
  const keepsFocus = !detail && (document.activeElement === $("phrase") || control?.matches("summary"));
  if (control && !keepsFocus) focusMain();
}, true);

$("dialog").addEventListener("close", focusMain);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!["Enter", " "].includes(key)) return;
  // A held key or switch counts once.
  if (event.repeat && target.matches("button")) return event.preventDefault();
  const isTyping = target.matches("input[type=text]") && (target.value.trim() || event.isComposing);
  if (!isOnStage() || isTyping || target.matches("button, summary, input[type=checkbox]")) return;
  event.preventDefault();
  if (event.repeat) return;
  target.blur();
  $("main").click();
});
