// Reads lips from Node, through `vsr-sdk serve`. A folder of JPEGs at 25 fps stands in for the camera.
//
//   node socket_client.mjs SOCKET_URL USER FOLDER
//
// It needs no package. Node 20 and 21 also need the flag --experimental-websocket.
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";

const [url, user, folder] = process.argv.slice(2);
const socket = new WebSocket(url);
const ask = (op, fields) => socket.send(JSON.stringify({ op, ...fields }));

function sendFrame(seconds, jpeg) {
  const time = Buffer.alloc(8);
  time.writeDoubleLE(seconds);
  socket.send(Buffer.concat([time, jpeg]));
}

function sendFolder() {
  const names = readdirSync(folder).sort(new Intl.Collator("en", { numeric: true }).compare);
  names.forEach((name, index) => sendFrame(index / 25, readFileSync(join(folder, name))));
  ask("end");
}

function fail(message) {
  console.error(message);
  process.exit(1);
}

socket.onopen = () => ask("user", { name: user });
socket.onerror = () => fail("Cannot reach the server. Give the socket's address that `vsr-sdk serve` printed.");
socket.onmessage = ({ data }) => {
  const message = JSON.parse(data);
  if (message.kind === "error") fail(message.message);
  if (message.kind === "done") message.op === "user" ? sendFolder() : socket.close();
  if (message.kind !== "final") return;
  // Act on a text. Ask the user about a suggestion, and if they agree: ask("correct", { id, text }).
  if (message.text) console.log(message.text);
  else if (message.suggestion) console.log(`Did you mean "${message.suggestion}"? (id ${message.id})`);
};
