// Building screens. Text is only ever added as text, never parsed as HTML.

/** `el("a.button", {href}, child, ...)`; a child that is null or false is left out. */
export function el(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  for (const part of parts.flat()) {
    if (part?.constructor === Object) Object.assign(node, part);
    else if (part !== null && part !== undefined && part !== false) node.append(part);
  }
  return node;
}

export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${+(100 * share).toFixed(1)}%`;
export const spoken = (name) => name.replaceAll("_", " ");
export const go = (route) => (location.hash = route);

let keys = {};
let mayRepeat = [];

/** Replace the screen. `handlers` maps keys to functions; only the arrows repeat, and only where they just move. */
export function show(name, nodes, handlers = {}, repeating = []) {
  const screen = document.getElementById("screen");
  screen.className = name;
  screen.replaceChildren(...nodes.filter(Boolean));
  keys = handlers;
  mayRepeat = repeating;
}

addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const typing = event.target.matches("input, select");
  const pressing = event.target.matches("a, button") && (key === "Enter" || key === " ");
  const chord = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (typing || pressing || chord || !Object.hasOwn(keys, key)) return;
  event.preventDefault();
  if (!event.repeat || mayRepeat.includes(key)) keys[key]();
});

/** A button that names its key. A click leaves the keyboard with the screen. */
export function keyButton(key, label, action, selector = "button") {
  const onmousedown = (event) => event.preventDefault();
  return el(selector, { onclick: action, onmousedown }, el("kbd", key), label);
}

/** Arrow keys over a grid, where `move` is given the step. */
export function arrows(columns, move) {
  return {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    ArrowUp: () => move(-columns()),
    ArrowDown: () => move(columns()),
  };
}
export const ARROWS = Object.keys(arrows());

export function notice(text) {
  Object.assign(document.getElementById("notice"), { textContent: text, hidden: !text });
}
addEventListener("unhandledrejection", (event) => notice(event.reason.message));

const preloaded = new Map();
const MOST_PRELOADED = 300;

export function preload(addresses) {
  for (const src of addresses) if (!preloaded.has(src)) preloaded.set(src, el("img", { src }));
  for (const src of [...preloaded.keys()].slice(0, -MOST_PRELOADED)) preloaded.delete(src);
}

// Each tab keeps its own name, so that two people can share a browser.
export const reviewer = () => sessionStorage.reviewer;

export async function signIn(again = false) {
  if (!again && reviewer()) return;
  const input = el("input", { required: true, maxLength: 60, pattern: ".*\\S.*", value: localStorage.reviewer ?? "" });
  await new Promise((resolve) => {
    const onsubmit = (event) => resolve(event.preventDefault());
    const form = el(
      "form.panel",
      { onsubmit },
      el("h1", "Who is reviewing?"),
      el("label", "Your name is stored with each of your answers.", input),
      el("button.primary", "Start"),
    );
    show("centred", [form]);
    input.focus();
    input.select();
  });
  sessionStorage.reviewer = localStorage.reviewer = input.value.trim();
}
