// Says in a word and a sentence what is wrong with a skill, from its health or its entry in the list.

export function standing({ enabled, serving, stalled }) {
  if (!enabled) return { word: "off", tone: "", sentence: "This skill is switched off." };
  if (stalled && serving) {
    return { word: "needs attention", tone: "canary", sentence: "This skill answers, but needs its author's attention." };
  }
  if (stalled) return { word: "broken", tone: "bad", sentence: "This skill cannot run." };
  return serving ? null : { word: "not ready", tone: "canary", sentence: "This skill is not ready yet." };
}
