// The front page: where the labels stand, and what can be done next.
import { count, el, go, keyButton, percent, reviewer, show, signIn, spoken } from "./page.js";

export const TASKS = {
  queue: { title: "Most useful first", about: "The images that screening is least sure of. It learns from each batch." },
  sample: { title: "Random sample", about: "Kept images drawn at random. These answers measure the precision." },
  first: { title: "Round one", about: "Every kept image. The answer is No unless you say Yes." },
  second: { title: "Round two", about: "Every Yes once more. The answer is Yes unless you say No." },
  either: { title: "A or B", about: "Sort the images of two categories that are easily confused." },
};

export function precisionText({ estimate }) {
  return `${percent(estimate.value)} (${percent(estimate.low)} to ${percent(estimate.high)})`;
}

/** The interval and the target, on a scale from 50% to 100%. */
export function gauge(precision, target) {
  const place = (share) => `${Math.max(0, 200 * share - 100)}%`;
  const [range, goal] = [el("span.range"), el("span.goal", { title: `Target: ${percent(target)}` })];
  goal.style.left = place(target);
  if (precision) {
    range.style.left = `min(${place(precision.estimate.low)}, 99%)`;
    range.style.right = `min(100% - ${place(precision.estimate.high)}, 99%)`;
  }
  return el(precision?.reached ? ".gauge.reached" : ".gauge", precision && range, goal);
}

export function advice(precision, target) {
  const goal = percent(target);
  if (!precision) return `Answer the random sample to measure it. The target is ${goal}.`;
  if (precision.reached && precision.estimate.low < target) return "Every kept image has been checked.";
  if (precision.reached) return `Target reached: the whole interval is at or above ${goal}.`;
  if (precision.estimate.value >= target) return `Sample more to show that it is above the target of ${goal}.`;
  return `Below the target of ${goal}. Answer the most useful questions or a round, then sample again.`;
}

export function home(overview, refresh) {
  const { categories, precision, target } = overview;
  const total = (field) => categories.reduce((sum, category) => sum + category[field], 0);
  const name = (id) => spoken(categories.find((category) => category.id === Number(id)).name);
  const doubts = `${count(overview.doubts)}${overview.more_doubts ? "+" : ""} in doubt`;
  const cards = [
    ["queue", overview.screened ? doubts : "Run placesbuild screen first"],
    ["sample", precision ? `${count(precision.sampled)} answered` : "Not begun"],
    ["first", `${count(total("first"))} left`],
    ["second", `${count(total("second"))} left`],
  ];
  const card = ([task, state], place) =>
    el("a.card", { href: `#${task}` }, el("h2", el("kbd", `${place + 1}`), TASKS[task].title), el("p", TASKS[task].about), el("b", state));
  const link = (href, text) => el("a", { href }, text);
  const left = (task, category) => (category[task] ? link(`#${task}/${category.id}`, count(category[task])) : "–");
  const row = (category) =>
    el(
      "tr",
      el("td", { title: category.definition }, link(`#browse/category=${category.id}`, spoken(category.name))),
      el("td", count(category.kept)),
      el("td", link(`#browse/category=${category.id}&status=rejected`, count(category.rejected))),
      el("td", left("first", category)),
      el("td", left("second", category)),
      el("td", category.precision ? precisionText(category.precision) : "–"),
      el("td", gauge(category.precision, target)),
      el("td", category.precision?.reached ? el("b.good", "✓ Done") : link(`#sample/${category.id}`, "Sample")),
    );
  const headings = ["Category", "Kept", "Rejected", "Left in round one", "Left in round two", "Precision", "", ""];
  const resume = ([task, scope, questions]) => {
    const ids = scope.split(",").filter(Boolean);
    const title = [TASKS[task].title, ...ids.map(name)].join(" · ");
    return el("a.chip", { href: `#${[task, ...ids].join("/")}` }, `Resume: ${title} (${questions} left)`);
  };
  const people = Object.entries(overview.reviewers).map(([who, answers]) => `${who} ${count(answers)}`);
  const header = el(
    "header",
    el("h1", overview.name),
    el("span.quiet.wide", `${count(total("kept"))} kept · ${count(total("rejected"))} rejected`),
    keyButton("B", "Browse the pool", () => go("browse")),
    el("button", { onclick: () => signIn(true).then(refresh), title: "Change the name" }, reviewer()),
  );
  const body = el(
    "main",
    el(
      "section.panel.standing",
      el("", el("p.quiet", "Label precision, with its 95% interval"), el("h1", precision ? precisionText(precision) : "Not measured yet")),
      el("", gauge(precision, target), el(precision?.reached ? "p.good" : "p", advice(precision, target))),
    ),
    overview.unfinished.length > 0 && el(".chips", overview.unfinished.map(resume)),
    el(".cards", cards.map(card)),
    categories.length > 1 && eitherForm(overview, name),
    el("section.panel", el("table", el("thead", el("tr", headings.map((text) => el("th", text)))), el("tbody", categories.map(row)))),
    people.length > 0 && el("p.quiet", `Answers: ${people.join(" · ")}. Batches set aside: ${overview.set_aside}.`),
  );
  const shortcuts = Object.fromEntries(cards.map(([task], place) => [place + 1, () => go(task)]));
  show("home", [header, body], { ...shortcuts, b: () => go("browse") });
}

function eitherForm({ categories, pairs }, name) {
  const [first, second] = ["A", "B"].map((ariaLabel, place) =>
    el("select", categories.map(({ id }) => el("option", { value: id }, name(id))), { ariaLabel, selectedIndex: place }),
  );
  const suggestion = ([a, b, images]) => el("a.chip", { href: `#either/${a}/${b}` }, `${name(a)} or ${name(b)} (${count(images)})`);
  return el(
    "section.panel.either",
    el(".wide", el("h2", TASKS.either.title), el("p.quiet", TASKS.either.about), el(".chips", pairs.map(suggestion))),
    first,
    "or",
    second,
    el("button", { onclick: () => go(`either/${first.value}/${second.value}`) }, "Sort"),
  );
}
