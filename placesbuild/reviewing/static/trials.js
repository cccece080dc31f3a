// The similarity experiment: pick the most similar pair of each trial.
import { arrows, ARROWS, count, el, keyButton, preload, reviewer, show, signIn, spoken } from "./page.js";
import { call, flush, send } from "./wire.js";

// Three rows of four on the keyboard, as the paper's twelve pairs are on the page.
const KEYS = "1234qwerasdf";
const COLUMNS = 4;

await signIn();
await flush("pick");
const { experiment, categories, pairs, answered } = await call("trials");
const places = [...Array(pairs).keys()];
const addresses = (trial, pair) => [0, 1].map((side) => `image/${trial}/${pair}/${side}`);

function record(trial, pick) {
  send("pick", { experiment, trial, pick });
  draw();
}

function undo() {
  if (answered.length) record(answered.pop(), null);
}

async function finish() {
  await flush("pick");
  await call("finish");
  show("centred", [el(".panel", el("h1", "Thank you"), el("p", "The results are in the terminal. The same command takes up any trials that are left."))]);
}

function draw() {
  const done = new Set(answered);
  const [trial, next] = [...categories.keys()].filter((number) => !done.has(number));
  if (trial === undefined) {
    const buttons = el(".chips", el("button.primary", { onclick: finish }, "Finish for everyone"), keyButton("Z", "Undo", undo));
    const text = "If others are still answering, close this page. Otherwise finish, and the report is written.";
    return show("centred", [el(".panel", el("h1", "All trials answered"), el("p", text), buttons)], { z: undo });
  }
  const pick = (pair) => {
    answered.push(trial);
    record(trial, pair);
  };
  const tiles = places.map((pair) =>
    el(".pair", { onclick: () => pick(pair) }, addresses(trial, pair).map((src) => el("img", { src, alt: "" })), KEYS[pair] && el("kbd", KEYS[pair].toUpperCase())),
  );
  // No pair is marked at first, since a mark would draw picks to it.
  let cursor = null;
  const move = (step) => {
    cursor = cursor === null ? 0 : tiles[cursor + step] ? cursor + step : cursor;
    tiles.forEach((tile, pair) => tile.classList.toggle("focus", pair === cursor));
    tiles[cursor].scrollIntoView({ block: "nearest" });
  };
  const header = el(
    "header",
    el(".wide", el("h1", "Which pair is the most similar?"), el("p.definition", `Every picture shows: ${spoken(categories[trial])}`)),
    el(".progress", el("b", reviewer()), el("progress", { max: categories.length, value: done.size }), el("span.quiet", `${count(done.size)} of ${count(categories.length)}`)),
  );
  const footer = el(
    "footer",
    keyButton("Z", "Undo", undo),
    el("span.quiet.wide", "Click a pair, press its key, or use the arrows and Enter."),
    el("button", { onclick: finish }, "Finish for everyone"),
  );
  const keys = Object.fromEntries([...KEYS.slice(0, pairs)].map((key, pair) => [key, () => pick(pair)]));
  const Enter = () => cursor !== null && pick(cursor);
  show("work", [header, el("main.pairs", tiles), footer], { ...keys, ...arrows(() => COLUMNS, move), Enter, z: undo }, ARROWS);
  if (next !== undefined) preload(places.flatMap((pair) => addresses(next, pair)));
}

draw();
