// The address after # names the screen, so that a reload comes back to it.
import { askBatch } from "./batch.js";
import { browse } from "./browse.js";
import { home, TASKS } from "./home.js";
import { signIn } from "./page.js";
import { call, flush } from "./wire.js";

async function route() {
  await signIn();
  await flush("answers");
  const address = location.hash;
  const [name, ...rest] = address.slice(1).split("/");
  const overview = await call("overview");
  if (address !== location.hash) return;
  document.title = `${overview.name} · placesbuild review`;
  if (name === "browse") await browse(overview, new URLSearchParams(rest.join("/")));
  else if (Object.hasOwn(TASKS, name)) await askBatch(overview, name, rest.filter(Boolean).map(Number));
  else home(overview, route);
}

addEventListener("hashchange", route);
route();
