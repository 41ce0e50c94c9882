// Keeps the caller's token, and gets another when the gateway refuses it.

import { ask, button, h } from "../dom.js";
import * as oauth from "./oauth.js";

// Not a cookie: other pages cannot make the browser send it, and other ports never see it.
export const token = () => sessionStorage.getItem("token");
const signOut = document.querySelector("#sign-out");
let asking = null;
let trouble = null;

function keep(value) {
  if (value) sessionStorage.setItem("token", value);
  signOut.hidden = !token();
  return Boolean(value);
}

signOut.addEventListener("click", () => {
  // It is cleared last, so that nothing which the page still saves outlasts the sign-out.
  addEventListener("pagehide", () => sessionStorage.clear());
  location.reload();
});

/** Resolves once a sign-in from which the browser has just come back is complete. */
export const signedIn = oauth.finish().catch((error) => void (trouble = error.message)).then(keep);

/** Takes the token out of a link such as `skillctl ui` prints, and out of the address bar. */
export function adoptToken() {
  if (keep(new URLSearchParams(location.hash.slice(1)).get("token"))) {
    history.replaceState(null, "", "#/");
  }
}

/** Resolves to whether there is a new token. With `renewable`, it first tries without asking. */
export function replaceToken(failure, { hasIssuers, renewable }) {
  return (asking ??= (async () => {
    const replaced = keep(await (renewable && oauth.renew())) || keep(await askForToken(failure, hasIssuers));
    // A refusal stands until the page is loaded again, or each poll would ask anew.
    if (replaced) asking = null;
    return replaced;
  })());
}

async function issuerChoices() {
  const { resource, clients, isHere } = await oauth.offers();
  if (clients.length && !isHere) {
    return [h("p", {}, "You can sign in at ", h("a", { href: `${resource}/ui/` }, `${resource}/ui/`))];
  }
  return clients.map((client) => {
    const name = client.issuer.replace(/^https?:\/\//, "");
    return h("p", {}, client.authorization_endpoint && client.token_endpoint
      ? button(`Sign in at ${name}`, () => oauth.begin(client, resource), { class: "primary" })
      : `The gateway cannot reach ${name}.`);
  });
}

async function askForToken({ message, hint }, hasIssuers) {
  const choices = hasIssuers ? await issuerChoices().catch(() => []) : [];
  const input = h("input", {
    type: "password", required: true, autocomplete: "off", pattern: "\\s*(Bearer )?[!-~]+\\s*",
  });
  const problem = trouble ?? (token() && `The last token was refused: ${message}.`);
  trouble = null;
  const agreed = await ask(
    choices.length
      ? { title: "Sign in", verb: "Use the token" }
      : { title: "This gateway needs a token", verb: "Sign in" },
    problem && h("p", { class: "error" }, problem),
    choices,
    h("p", { class: "quiet" }, choices.length ? "Or paste a token." : hint,
      " It is kept until this tab closes."),
    h("label", {}, "Token", input));
  return agreed && input.value.trim().replace(/^Bearer /, "");
}
