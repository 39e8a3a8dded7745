export class Gone extends Error {}

const STOPPED = "vsr-sdk record has stopped. Your takes are saved. Run it again, and open the address it prints.";
let last = Promise.resolve();

async function request(path, options) {
  const response = await fetch(path, options).catch(() => Promise.reject(new Gone(STOPPED)));
  if (response.ok) return response;
  throw new (response.status === 403 ? Gone : Error)(await response.text());
}

// One at a time, so that a press reaches the server after the frames that came before it.
export function ask(action, values = {}) {
  const reply = last.then(async () => (await request(action, { method: "POST", body: JSON.stringify(values) })).json());
  last = reply.catch(() => {});
  return reply;
}

// As a blob, since Safari plays from an address only if its server answers byte ranges.
export async function videoOf(name) {
  return URL.createObjectURL(await (await request(`video/${encodeURIComponent(name)}`)).blob());
}
