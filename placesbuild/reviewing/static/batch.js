// One batch of questions, as a grid or one at a time. A key press changes the page first and the server after.
import { advice, gauge, precisionText, TASKS } from "./home.js";
import { arrows, ARROWS, count, el, go, keyButton, preload, show, spoken } from "./page.js";
import { call, flush, send } from "./wire.js";

const PAGE = 24;
const AHEAD = 6;
const address = (question, size) => `image/${question.image}/${size}`;
const leave = () => go("");

export async function askBatch(overview, task, scope) {
  const here = location.hash;
  const batch = await call("deal", { task, scope }).catch((error) => {
    if (error.refused) leave();
    throw error;
  });
  if (here !== location.hash) return;
  if (batch) return new Sitting(overview, batch, scope).advance();
  const why = task === "queue" && !overview.screened ? "Stop the app and run placesbuild screen to fill this queue." : "Nothing is left to ask here.";
  const panel = el(".panel", el("h1", TASKS[task].title), el("p", why), keyButton("Enter", "Overview", leave, "button.primary"));
  show("centred", [panel], { Enter: leave, Escape: leave });
}

class Sitting {
  constructor(overview, batch, scope) {
    Object.assign(this, { overview, batch, scope, questions: batch.questions, history: [], cursor: 0, pages: [] });
    this.categories = new Map(overview.categories.map((category) => [category.id, category]));
    this.either = batch.task === "either";
    this.single = localStorage.view === "single";
    this.questions.forEach((question, position) => {
      const page = this.pages.at(-1);
      const fits = page?.length < PAGE && (this.either || page[0].category === question.category);
      if (!fits) this.pages.push([]);
      this.pages.at(-1).push(Object.assign(question, { position, page: this.pages.length - 1 }));
    });
  }

  get current() {
    return this.questions[this.cursor];
  }

  /** The category that a question's answer puts its image in; null for none. */
  placed(question, choice = question.choice ?? this.batch.default) {
    return { yes: question.category, other: question.other, no: null }[choice];
  }

  /** The answer that a key stands for. */
  meaning(key, question = this.current) {
    if (key === "n") return "no";
    return !this.either || this.scope["ab".indexOf(key)] === question.category ? "yes" : "other";
  }

  opposite(question) {
    const choice = question.choice ?? this.batch.default;
    const cycle = this.either ? ["yes", "other", "no"] : ["yes", "no"];
    return cycle[(cycle.indexOf(choice) + 1) % cycle.length];
  }

  record(changes) {
    if (!changes.length) return;
    this.history.push({ cursor: this.cursor, before: changes.map(([question]) => [question, question.choice]) });
    this.store(changes);
  }

  store(changes) {
    for (const [question, choice] of changes) question.choice = choice;
    send("answers", { batch: this.batch.id, choices: changes.map(([question, choice]) => [question.position, choice]) });
  }

  undo() {
    // After a reload there is no history, so the last answer in the batch's order goes.
    const last = this.questions.findLast((question) => question.choice);
    const step = this.history.pop() ?? (last && { cursor: last.position, before: [[last, null]] });
    if (!step) return;
    this.store(step.before);
    this.cursor = step.cursor;
    this.draw();
  }

  answer(choice) {
    this.record([[this.current, choice]]);
    if (this.single) this.advance();
    else this.move(1);
  }

  flip(question) {
    this.cursor = question.position;
    if (this.single) return this.answer(this.opposite(question));
    this.record([[question, this.opposite(question)]]);
    this.paint();
  }

  accept() {
    const open = this.shown.filter((question) => !question.choice);
    this.record(open.map((question) => [question, this.batch.default]));
    this.advance();
  }

  move(step) {
    if (this.shown.includes(this.questions[this.cursor + step])) this.cursor += step;
    this.paint();
  }

  advance() {
    const open = this.questions.filter((question) => !question.choice);
    if (!open.length) return this.finish();
    this.cursor = (open.find((question) => question.position >= this.cursor && this.single) ?? open[0]).position;
    this.draw();
  }

  switchView() {
    this.single = !this.single;
    localStorage.view = this.single ? "single" : "grid";
    this.draw();
  }

  draw() {
    this.summary = null;
    const page = this.pages[this.current.page];
    this.shown = this.single ? [this.current] : page;
    const columns = this.single ? 1 : [1, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5, 5, 5][page.length - 1] ?? 6;
    const size = columns <= 4 ? "large" : "small";
    this.tiles = this.shown.map((question) =>
      el(".tile", { onclick: () => this.flip(question) }, el("img", { src: address(question, size), alt: "", draggable: false }), el("span.badge")),
    );
    const grid = el("main.grid", this.tiles);
    grid.style.setProperty("--columns", columns);
    this.bar = el("progress", { max: this.questions.length });
    this.tally = el("span.quiet");

    const asked = (this.either ? this.scope : [this.current.category]).map((id) => this.categories.get(id));
    const names = asked.map((category) => spoken(category.name));
    const definitions = asked.map(({ definition }, place) => definition && (this.either ? `${"AB"[place]}: ` : "") + definition);
    const header = el(
      "header",
      el(".wide", el("h1", this.either ? `${names.join(" or ")}?` : `Is this: ${names[0]}?`), el("p.definition", definitions.join(" "))),
      el(".progress", el("b", TASKS[this.batch.task].title), this.bar, this.tally),
    );
    const labels = this.either ? { a: names[0], b: names[1], n: "Neither" } : { y: "Yes", n: "No" };
    const actions = Object.entries(labels).map(([key, label]) => [key, label, () => this.answer(this.meaning(key))]);
    const rest = this.either ? "as shown" : { yes: "Yes", no: "No" }[this.batch.default];
    const footer = el(
      "footer",
      actions.map(([key, ...button]) => keyButton(key.toUpperCase(), ...button)),
      !this.single && keyButton("Space", "Change", () => this.flip(this.current)),
      keyButton("Z", "Undo", () => this.undo()),
      keyButton("V", this.single ? "Grid" : "Single view", () => this.switchView()),
      keyButton("Esc", "Overview", leave),
      el(".wide"),
      keyButton("Enter", this.single ? "Accept and go on" : `The rest are ${rest}`, () => this.accept(), "button.primary"),
    );
    const moves = this.single
      ? { ArrowRight: () => this.accept(), ArrowLeft: () => this.draw((this.cursor = Math.max(this.cursor - 1, 0))) }
      : arrows(() => columns, (step) => this.move(step));
    const keys = {
      ...moves,
      ...Object.fromEntries(actions.map(([key, , action]) => [key, action])),
      " ": () => this.flip(this.current),
      Enter: () => this.accept(),
      z: () => this.undo(),
      Backspace: () => this.undo(),
      v: () => this.switchView(),
      Escape: leave,
    };
    show(this.single ? "work single" : "work", [header, grid, footer], keys, this.single ? [] : ARROWS);
    this.paint();
    const next = this.single ? this.questions.slice(this.cursor + 1, this.cursor + 1 + AHEAD) : (this.pages[this.current.page + 1] ?? []);
    preload(next.map((question) => address(question, this.single || next.length <= 12 ? "large" : "small")));
  }

  paint() {
    this.shown.forEach((question, place) => {
      const category = this.placed(question);
      const side = category === null ? "no" : this.either ? "ab"[this.scope.indexOf(category)] : "yes";
      const tile = this.tiles[place];
      tile.className = `tile ${side}`;
      tile.classList.toggle("given", Boolean(question.choice));
      tile.classList.toggle("focus", question === this.current && !this.single);
      const words = this.either ? { no: "Neither" } : { yes: "✓ Yes", no: "✕ No" };
      tile.lastChild.textContent = words[side] ?? spoken(this.categories.get(category).name);
    });
    this.bar.value = this.questions.filter((question) => question.choice).length;
    this.tally.textContent = `${this.bar.value} of ${this.questions.length}`;
  }

  async finish() {
    const summary = (this.summary = el(".panel", el("h1", "Storing your answers…")));
    const [undo, here] = [() => this.undo(), location.hash];
    show("centred", [summary], { z: undo, Escape: leave });
    await flush("answers");
    const [outcome, overview] = await Promise.all([call("answers", { batch: this.batch.id, choices: [] }), call("overview")]);
    if (this.summary !== summary || here !== location.hash) return;
    if (!outcome) return askBatch(overview, this.batch.task, this.scope);
    const next = () => askBatch(overview, this.batch.task, this.scope);
    const category = this.scope.length === 1 && overview.categories.find(({ id }) => id === this.scope[0]);
    const { precision } = category || overview;
    const controls = `${outcome.controls_right} of ${outcome.controls} hidden control images were answered as before.`;
    const panel = el(
      ".panel",
      el(outcome.set_aside ? "h1.bad" : "h1", outcome.set_aside ? "Batch set aside" : "Batch done"),
      el("p", outcome.set_aside ? "These answers do not count, and their images will be asked again." : `${count(this.questions.length)} answers are stored.`),
      outcome.controls > 0 && el("p.quiet", controls),
      this.batch.task === "sample" && [
        precision && el("h2", `Precision: ${precisionText(precision)}`),
        gauge(precision, overview.target),
        el(precision?.reached ? "p.good" : "p", advice(precision, overview.target)),
      ].filter(Boolean),
      el(".chips", keyButton("Enter", "Next batch", next, "button.primary"), keyButton("Z", "Undo", undo), keyButton("Esc", "Overview", leave)),
    );
    show("centred", [panel], { Enter: next, z: undo, Escape: leave });
  }
}
