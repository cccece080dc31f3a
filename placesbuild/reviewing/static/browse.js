// The whole pool, with the means to restore what was wrongly dropped.
import { arrows, ARROWS, el, go, keyButton, notice, percent, show, spoken } from "./page.js";
import { call } from "./wire.js";

const NUMBERS = ["category", "query", "group"];

export async function browse(overview, parameters) {
  const here = location.hash;
  const filter = Object.fromEntries([...parameters].map(([key, value]) => [key, NUMBERS.includes(key) ? Number(value) : value]));
  const names = new Map(overview.categories.map(({ id, name }) => [id, spoken(name)]));
  const [entries, history] = [[], []];
  const [grid, detail] = [el(".pool"), el("aside.panel")];
  const more = el("button", { onclick: load }, "Show more");
  let [cursor, loading] = [0, false];

  async function load() {
    if (loading || more.hidden) return;
    loading = true;
    const last = entries.at(-1);
    const after = last ? [last.group ?? 0, last.origin_id, last.category_id] : [0, 0, 0];
    const page = await call("browse", { ...filter, after }).finally(() => (loading = false));
    for (const entry of page.entries) {
      const place = entries.push(entry) - 1;
      const picture = el("img", { src: `image/${entry.image_id}/small`, alt: "", loading: "lazy" });
      grid.append(el(".tile", { onclick: () => select(place) }, picture, el("span.badge"), el("span.caption")));
      paint(place);
    }
    more.hidden = !page.more;
  }

  function paint(place) {
    const [entry, tile] = [entries[place], grid.children[place]];
    tile.className = `tile given ${{ kept: "yes", duplicate: "b" }[entry.status] ?? "no"}`;
    tile.classList.toggle("focus", place === cursor);
    tile.children[1].textContent = entry.reason || entry.status;
    tile.children[2].textContent = names.get(entry.category_id) + (filter.copies ? ` · group ${entry.group ?? "parted"}` : "");
  }

  function select(place) {
    if (!entries[place]) return;
    const before = cursor;
    cursor = place;
    [before, place].forEach(paint);
    grid.children[place].scrollIntoView({ block: "nearest" });
    describe(entries[place]);
    if (place > entries.length - 2 * columns()) load();
  }

  const restorable = (entry) => entry.status === "rejected" || ["copy", "label conflict"].includes(entry.reason);
  const showCopies = () => entries[cursor]?.group && go(`browse/group=${entries[cursor].group}`);

  function describe(entry) {
    const judge = entry.judge === "person" ? (entry.reviewer ?? "a person, on a copy") : `a ${entry.judge}`;
    const facts = {
      Status: [entry.status, entry.reason].filter(Boolean).join(": "),
      "Decided by": judge,
      Screening: entry.chance !== null && `${percent(entry.chance)} that it belongs`,
      Otherwise: entry.chance < 0.9 && names.get(entry.rival_id),
      Size: `${entry.width} × ${entry.height}`,
      Query: entry.query,
      Title: entry.title,
      Origin: entry.location,
    };
    const twin = entry.copy_of && entry.copy_of !== entry.image_id;
    detail.replaceChildren(
      el("img", { src: `image/${entry.image_id}/large`, alt: "" }),
      el("h2", names.get(entry.category_id)),
      el(
        ".chips",
        restorable(entry) && keyButton("R", entry.reason === "copy" ? "Not a copy" : "Restore", () => decide(true), "button.primary"),
        entry.status === "kept" && keyButton("X", "Drop", () => decide(false)),
        entry.group !== null && keyButton("G", "Its copies", showCopies),
      ),
      el("dl", Object.entries(facts).flatMap(([term, value]) => (value ? [el("dt", term), el("dd", value)] : []))),
      el("", twin && [el("p.quiet", "Kept in its place:"), el("img", { src: `image/${entry.copy_of}/large`, alt: "" })]),
    );
  }

  async function decide(keep) {
    const [place, entry] = [cursor, entries[cursor]];
    if (!entry || !(keep ? restorable(entry) : entry.status === "kept")) return;
    const image = entry.image_id;
    if (entry.reason === "copy") {
      const pair = { image, other: entry.copy_of };
      await call("part", { ...pair, apart: true });
      history.push([place, "part", { ...pair, apart: false }]);
    } else {
      history.push([place, "undecide", { answer: await call("decide", { image, category: entry.category_id, keep }) }]);
    }
    await refresh(place);
  }

  async function undo() {
    if (!history.length) return;
    const [place, name, fields] = history.pop();
    await call(name, fields);
    await refresh(place);
    select(place);
  }

  /** Read an entry again, with its copies, whose fate may hang on it. They stay on the page. */
  async function refresh(changed) {
    const { group, image_id: image } = entries[changed];
    for (const [place, entry] of entries.entries()) {
      if (entry.image_id !== image && (group === null || entry.group !== group)) continue;
      const [fresh] = (await call("browse", { origin: entry.origin_id, category: entry.category_id })).entries;
      Object.assign(entry, fresh, { group: fresh.group ?? entry.group });
      paint(place);
    }
    describe(entries[cursor]);
    notice("");
  }

  function chooser(key, anything, options) {
    const onchange = ({ target }) => {
      parameters.delete("group");
      if (key === "category") parameters.delete("query");
      if (target.value) parameters.set(key, target.value);
      else parameters.delete(key);
      go(`browse/${parameters}`);
    };
    const choices = [["", anything], ...options].map(([value, text]) => el("option", { value }, text));
    return el("select", choices, { value: parameters.get(key) ?? "", ariaLabel: key, onchange });
  }

  const columns = () => getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const [queries] = await Promise.all([call("queries", { category: filter.category }), load()]);
  if (here !== location.hash) return;
  const same = (values) => [...new Set(values)].map((value) => [value, value]);
  const header = el(
    "header",
    el("h1", filter.group ? "A group of copies" : "Browse"),
    chooser("category", "Every category", [...names]),
    chooser("status", "Any status", same(["kept", "rejected", "duplicate"])),
    chooser("reason", "Any reason", same(overview.reasons)),
    queries.length > 0 && chooser("query", "Every query", queries.map(([id, source, text]) => [id, `${text} (${source})`])),
    chooser("copies", "With or without copies", [["true", "Groups of copies"]]),
    el(".wide"),
    keyButton("Z", "Undo", undo),
    keyButton("Esc", "Overview", () => go("")),
  );
  const list = el(".scroll", entries.length ? grid : el("p.quiet", "No stored image fits these filters."), more);
  const keys = { r: () => decide(true), x: () => decide(false), g: showCopies, z: undo, Escape: () => go("") };
  show("work browse", [header, el("main", list, entries.length > 0 && detail)], { ...keys, ...arrows(columns, (step) => select(cursor + step)) }, ARROWS);
  select(0);
}
