// Keeps drafts and results over a reload. They are in sessionStorage, so they end with the tab.

import { parse } from "../text/json.js";

const PREFIX = "v1:";
const SMALL = 20_000;
// A browser holds about five million characters. Large values must leave room for the small ones,
// and those for the token.
const [ROOM_FOR_LARGE, ROOM_FOR_SMALL] = [3_000_000, 4_500_000];

export const recall = (key) => parse(sessionStorage.getItem(PREFIX + key) ?? "null");

/** Says whether there was room. If not, the key has no value. */
export function keep(key, value) {
  sessionStorage.removeItem(PREFIX + key);
  if (value === null) return true;
  const text = JSON.stringify(value);
  const used = Object.values(sessionStorage).reduce((sum, each) => sum + each.length, 0);
  if (used + text.length > (text.length > SMALL ? ROOM_FOR_LARGE : ROOM_FOR_SMALL)) return false;
  try {
    sessionStorage.setItem(PREFIX + key, text);
    return true;
  } catch {
    return false;
  }
}
