// Texts reach the page as text nodes alone, so a phrase is never markup.
export const $ = (id) => document.getElementById(id);
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// A screen reader hears `about` too, which tells one Delete from the next.
export function button(text, about, onclick) {
  const made = element("button", { type: "button", onclick }, text);
  made.setAttribute("aria-label", about ? `${text}: ${about}` : text);
  return made;
}

// A live region speaks again whenever it is written, even with the same words.
export function write(id, text) {
  if ($(id).textContent !== (text ?? "")) $(id).textContent = text ?? "";
}

const timers = new Map();

// For a text that soon goes out of date.
export function flash(id, text, seconds) {
  write(id, text);
  clearTimeout(timers.get(id));
  timers.set(id, setTimeout(() => write(id, ""), seconds * 1000));
}

export const textItems = (texts, tag = "li") => () => texts.map((text) => element(tag, {}, text));

const drawn = new Map();

// Rebuilds a list only when its data has changed, and keeps the focus on the same control if that is left.
export function redraw(id, data, children) {
  const key = JSON.stringify(data), list = $(id);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  const focused = list.contains(document.activeElement) && document.activeElement.getAttribute("aria-label");
  list.replaceChildren(...children());
  [...list.querySelectorAll("[aria-label]")].find((one) => one.getAttribute("aria-label") === focused)?.focus();
}

export function openDialog(title, ...children) {
  write("dialog-title", title);
  $("dialog-body").replaceChildren(...children.filter(Boolean));
  $("dialog").showModal();
}

// Each control closes the dialog before it acts.
export function choices(texts, choose) {
  const pick = (text) => button(text, "", () => ($("dialog").close(), choose(text)));
  return element("div", { className: "row" }, ...texts.map(pick));
}

export function textForm(label, value, submit) {
  const input = element("input", { type: "text", value, dir: "auto", required: true });
  const onsubmit = (event) => (event.preventDefault(), $("dialog").close(), submit(input.value));
  const field = element("label", { className: "grow" }, label, input);
  return element("form", { className: "row", onsubmit }, field, element("button", {}, "Save"));
}
