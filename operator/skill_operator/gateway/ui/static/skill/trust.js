// Says in words what a skill may reach, and who has signed it.

import { badge, card, h, quiet } from "../dom.js";
import { count } from "../text/numbers.js";

const code = (text) => h("code", {}, text);
const commas = (items) => items.map((item, at) => [at > 0 && ", ", item]);

function grants(reach, skill) {
  const rights = ({ write, delete: remove }) => ["read", write && "change", remove && "delete"].filter(Boolean);
  return [
    skill.workspace && "Your files in this tab",
    reach.internet && "The whole internet",
    reach.hosts.map(({ host, methods, credential }) => h("span", {}, "The host ", code(host),
      methods && `, only with ${methods.join(", ")}`, credential && ", with a key that it cannot see")),
    reach.peers.map((peer) => h("span", {}, "Servers in ", code(peer))),
    reach.volumes.map((volume) => h("span", {}, "The shared folder ", code(volume.path), `, to ${
      new Intl.ListFormat("en").format(rights(volume))} files`)),
    reach.secrets > 0 && `${count(reach.secrets, "Secret")}, such as passwords or keys`,
    reach.kubernetes && "The Kubernetes API",
    reach.models && "The platform's language models",
    reach.commands && "All of this for any command that its caller sends",
    reach.permissions.length > 0 && h("span", {}, "The permissions ", commas(reach.permissions.map(code))),
    reach.skills.length > 0 && h("span", {}, reach.skills.length > 1 ? "The skills " : "The skill ",
      commas(reach.skills.map((name) => h("a", { href: `#/${name}` }, name))), ", whose reach is included here"),
  ].flat().filter(Boolean);
}

function signature({ revision, artifact, commit, signed, signers }, isNamed) {
  const unverified = signed
    ? [badge("Not verified", "canary"), " It has a signature, but by a key that no policy lists."]
    : [badge("Not signed"), " The platform has checked no signature for it."];
  return [
    isNamed && quiet(code(revision)),
    h("p", {}, signers.length ? [badge("Signed", "good"), ` by ${signers.join(", ")}`] : unverified),
    artifact && quiet("From ", code(artifact)),
    commit && quiet("Commit ", code(commit.value), !commit.verified && " (unverified)"),
  ];
}

export function trust({ reach, origins, sandboxed }, skill) {
  const lines = grants(reach, skill);
  const isOffline = !(reach.internet || reach.hosts.length || reach.peers.length || reach.kubernetes || reach.models);
  const summary = !skill.input_schema ? "Nothing. It is only a document, and runs no code."
    : !lines.length ? "Only your input. It has no network, no shared folder and no Secret."
    : isOffline && "It has no network.";
  return [
    card("What it may reach",
      lines.length > 0 && h("ul", {}, lines.map((line) => h("li", {}, line))),
      summary && h("p", {}, summary),
      !sandboxed && h("p", { class: "notice" }, "The machine on which it runs cannot enforce all of these limits.")),
    card("Who signed it", origins.map((origin) => signature(origin, origins.length > 1))),
  ];
}
