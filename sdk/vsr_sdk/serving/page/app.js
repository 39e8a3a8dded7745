// What the page's parts share: the link, the camera, the server's latest state, and the way to act.
import { Camera } from "./camera.js";
import { $, capitalised, flash, write } from "./dom.js";
import { Disconnected, Link } from "./link.js";

const NOTICE_SECONDS = 6;
const MESSAGE_SECONDS = 12;

export const link = new Link();
export const camera = new Camera($("camera"), (time) => app.isJoined && link.hasRoom && link.sendFrame(time, camera.jpeg()));
export const app = {
  // "users", "listen" or "script".
  view: null,
  // Whether this connection has been told its user.
  isJoined: false,
  isPaused: false,
  // The answers to the ops of the same names.
  users: null, status: null, script: null,
};

export const changed = () => document.dispatchEvent(new Event("app-change"));

export function notify(text) {
  write("message", "");
  flash("notice", text, NOTICE_SECONDS);
}

export function complain(text) {
  write("notice", "");
  flash("message", capitalised(text), MESSAGE_SECONDS);
}

export async function refresh() {
  const [status, script] = await Promise.all([link.ask("status"), app.view === "script" && link.ask("script")]);
  app.status = status;
  app.script = script || null;
}

// For anything that the user asked for. It resolves to whether the work succeeded.
export async function attempt(work) {
  write("message", "");
  try {
    await work();
    return true;
  } catch (error) {
    if (!(error instanceof Disconnected)) complain(error.message); // the banner says that already
    return false;
  } finally {
    changed();
  }
}

export function act(op, fields, notice = "") {
  return attempt(async () => {
    await link.ask(op, fields);
    await refresh();
    notify(notice);
  });
}

export function sendOptions() {
  return link.ask("options", { preview: true, partials: false, listening: app.view === "listen" && !app.isPaused });
}

export async function showView(view) {
  [app.view, app.isPaused] = [view, false];
  await Promise.all([link.ask("cancel"), sendOptions(), refresh()]);
  notify("");
  scrollTo(0, 0);
}
