// The log of requests. The server keeps it, and changes wait here while the server is away.
import { app, link } from "./app.js";
import { Disconnected } from "./link.js";

// By the request's time. An entry goes once the server's log shows it.
const unsaved = new Map();

// Newest first.
export function requests() {
  const all = new Map([...(app.status?.requests ?? []).map((one) => [one.time, one]), ...unsaved]);
  return [...all.values()].sort((a, b) => b.time - a.time);
}

export const pending = () => requests().filter((one) => !one.acknowledged);

export function put(request) {
  unsaved.set(request.time, request);
  return save(request);
}

// After each status, which also covers a reconnection.
export function saveRequests() {
  for (const saved of app.status?.requests ?? []) {
    const own = unsaved.get(saved.time);
    if (own?.text === saved.text && own.acknowledged === saved.acknowledged) unsaved.delete(saved.time);
  }
  return Promise.all([...unsaved.values()].map(save));
}

export const forgetRequests = () => unsaved.clear();

// A log that cannot be written must not keep a request from being shown.
async function save(request) {
  if (!app.isJoined) return;
  await link.ask("log", { request }).catch((error) => error instanceof Disconnected || console.warn(error.message));
}
