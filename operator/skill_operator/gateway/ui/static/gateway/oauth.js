// Signs in at one of the gateway's issuers, by the authorization code flow with PKCE.

const here = new URL(".", location).href;
// It outlasts an access token, so it is never stored: it ends when the page is loaded again.
let renewal = null;

const base64url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/** The gateway's public address, and the clients as which the page may sign in there. */
export async function offers() {
  const { resource, clients } = await (await fetch("sign-in.json")).json();
  return { resource, clients, isHere: here === `${resource}/ui/` };
}

/** Leaves the page for the issuer's. */
export async function begin(client, resource) {
  const [state, verifier] = [random(), random()];
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  const pending = { client, resource, state, verifier, hash: location.hash };
  sessionStorage.setItem("sign-in", JSON.stringify(pending));
  const link = new URL(client.authorization_endpoint);
  const query = {
    response_type: "code", client_id: client.client_id, redirect_uri: here, resource, state,
    scope: client.scopes.join(" "), code_challenge: base64url(digest), code_challenge_method: "S256",
  };
  for (const [name, value] of Object.entries(query)) if (value) link.searchParams.set(name, value);
  location.assign(link);
}

/** Resolves to an access token if the issuer has just sent the person back. Throws an Error. */
export async function finish() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return null;
  const pending = JSON.parse(sessionStorage.getItem("sign-in"));
  sessionStorage.removeItem("sign-in");
  history.replaceState(null, "", here + (pending?.hash ?? ""));
  if (answer.get("state") !== pending?.state) throw new Error("This tab did not begin that sign-in.");
  const { client, resource, verifier } = pending;
  if ((answer.get("iss") ?? (client.names_itself ? "" : client.issuer)) !== client.issuer) {
    throw new Error(`The answer did not come from ${client.issuer}.`);
  }
  if (!answer.has("code")) throw refusal(Object.fromEntries(answer));
  const grant = { code: answer.get("code"), code_verifier: verifier, redirect_uri: here };
  return trade(client, resource, { grant_type: "authorization_code", ...grant });
}

/** Resolves to a new access token, or to null if the person must sign in again. */
export async function renew() {
  const attempt = renewal;
  renewal = null;
  return attempt ? attempt().catch(() => null) : null;
}

async function trade(client, resource, grant) {
  const body = new URLSearchParams({ ...grant, client_id: client.client_id, resource });
  const tokens = await fetch(client.token_endpoint, { method: "POST", body, redirect: "error" })
    .then((response) => response.json())
    .catch(() => {
      throw new Error(`${client.issuer} did not answer. It must allow the origin ${location.origin}.`);
    });
  if (!tokens.access_token) throw refusal(tokens);
  const refresh_token = tokens.refresh_token ?? grant.refresh_token;
  renewal = refresh_token && (() => trade(client, resource, { grant_type: "refresh_token", refresh_token }));
  return tokens.access_token;
}

const refusal = ({ error, error_description }) =>
  new Error(`The issuer refused: ${error_description ?? error}.`);
