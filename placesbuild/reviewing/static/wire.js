// Talking to the server. Answers go through an outbox, so that no key press waits for it and none is lost.
import { notice, reviewer } from "./page.js";

const RETRY_MS = 1000;
const PREFIX = "unsent:";

export async function call(name, fields = {}) {
  const body = JSON.stringify({ reviewer: reviewer(), ...fields });
  const response = await fetch(`api/${name}`, { method: "POST", body }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response.json();
  if (response.status === 403) throw new Error("The server has been started again; open the new link that it printed.");
  const { error } = await response.json().catch(() => ({ error: `The server failed (${response.status}).` }));
  throw Object.assign(new Error(error), { refused: response.status === 400 });
}

// Local storage outlives the tab and the server, and a key for each message keeps tabs from overwriting each other.
const unsent = (name) =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(`${PREFIX}${name}:`))
    .sort();
let stamp = 0;

export function send(name, fields) {
  stamp = Math.max(stamp + 1, Date.now());
  localStorage[`${PREFIX}${name}:${stamp}:${crypto.randomUUID()}`] = JSON.stringify({ reviewer: reviewer(), ...fields });
  flush(name);
}

const flushing = new Map();

/** Resolves when all that was sent under this name is stored. */
export function flush(name) {
  if (!flushing.has(name)) flushing.set(name, drain(name));
  return flushing.get(name);
}

async function drain(name) {
  do {
    // Tabs take turns, so that messages arrive in order, and one with a new link can send for one with an old.
    const failed = await navigator.locks.request(name, () => sendOldest(name));
    if (failed) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  } while (unsent(name).length);
  flushing.delete(name);
}

async function sendOldest(name) {
  const [key] = unsent(name);
  if (!key) return false;
  try {
    await call(name, JSON.parse(localStorage[key]));
    notice("");
  } catch (error) {
    const fate = error.refused ? "An answer was not stored." : "This browser holds your unsent answers.";
    notice(`${error.message} ${fate}`);
    if (!error.refused) return true;
  }
  localStorage.removeItem(key);
  return false;
}
