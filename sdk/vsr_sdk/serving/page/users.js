// Choosing, adding and erasing users. The address names the user, so that each bed can have its bookmark.
import { app, attempt, link } from "./app.js";
import { $, button, choices, element, openDialog, redraw } from "./dom.js";

export const addressedUser = () => new URLSearchParams(location.hash.slice(1)).get("user");
export const hashOf = (user) => `#${new URLSearchParams({ user })}`;
const USERS_HASH = "#users";

export function drawUsers() {
  const names = app.users?.users ?? [];
  redraw("user-list", names, () => names.map((name) => element("li", { className: "row" },
    Object.assign(button(name, "", () => (location.hash = hashOf(name))), { className: "grow", dir: "auto" }),
    button("Erase", name, () => askToErase(name)))));
}

function askToErase(name) {
  const erase = () => attempt(async () => {
    await link.ask("erase", { name });
    app.users = await link.ask("users");
  });
  openDialog(`Erase ${name}?`,
    element("p", {}, "This erases their phrases, videos, settings and log of requests. It cannot be undone."),
    choices(["Erase everything"], erase));
  $("dialog-close").focus(); // so that a second press of a switch erases nobody
}

$("change-user").onclick = () => (location.hash = USERS_HASH);
$("add-user").onsubmit = (event) => {
  event.preventDefault();
  const name = $("user-name").value.trim();
  attempt(async () => {
    await link.ask("add_user", { name });
    $("user-name").value = "";
    location.hash = hashOf(name);
  });
};
