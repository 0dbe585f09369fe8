// Draws the view that the address names, and again every two seconds.

import * as api from "./api.js";
import { h, patch } from "./dom.js";
import { failures } from "./failures.js";
import * as format from "./format.js";
import * as keys from "./keys.js";
import { SCOPE, notice } from "./parts.js";
import { changed, current, link, pick } from "./route.js";
import { run } from "./run.js";
import { runs } from "./runs.js";

const VIEWS = new Map(Object.entries({ runs, run, failures }));
const POLL_MS = 2000;
const TYPING_MS = 150;
const SILENT_MS = 60_000;

const state = {
  overview: null, isPaused: false, isOffline: false, drawing: 0, place: "", lastList: link("runs"),
};

async function draw({ isFresh = false } = {}) {
  const turn = ++state.drawing;
  const route = current();
  let shown, isLost = false;
  try {
    if (isFresh || !state.overview) state.overview = await api.get("overview");
    shown = await view(route, state.overview);
  } catch (error) {
    if (!(error instanceof api.Refused)) throw error;
    if (error.status === 401) state.overview = null;
    isLost = error.status === 0 || error.status >= 500;
    shown = error.status === 401 ? signIn() : { title: isLost ? "Offline" : "Not found", body: refusal(error, isLost) };
  }
  if (turn !== state.drawing) return;
  // A redraw from remembered answers does not show that the server is back.
  state.isOffline = isLost || (state.isOffline && !isFresh);
  const place = `${route.view} ${route.params.key} ${route.params.offset}`;
  const isMoved = place !== state.place;
  const page = document.getElementById("page");
  // What was last known is worth more than an empty page.
  const kept = isLost && !isMoved && page.querySelector("main");
  if (!kept) document.title = `${shown.title} · podwire`;
  const main = kept ? kept.cloneNode(true) : h("main", { "data-key": route.view }, shown.body);
  patch(page, h("div", { id: "page" }, masthead(route), h("div.notices", notices()), main));
  if (isMoved) scrollTo(0, 0);
  state.place = place;
  if (route.view !== "run") state.lastList = link(route.view, route.params);
}

function view({ view: name, params }, overview) {
  if (!VIEWS.has(name)) throw new api.Refused(404, "There is no such page.");
  // An age such as 1h moves on by itself, so an answer lasts half a minute at most.
  const revision = `${overview.revision} ${Math.floor(Date.parse(overview.now) / 30_000)}`;
  const ask = (operation, query) => api.cached(revision, operation, query);
  return VIEWS.get(name)({ params, overview, ask, redraw: draw });
}

const refusal = (error, isLost) => !isLost &&
  h("section.card", h("p.empty", `${error.message} `, h("a", { href: link("runs") }, "All runs")));

function signIn() {
  const body = h("form.card.sign-in",
    h("h1", "This page needs a token"),
    h("p.dim", "It is the setting web.token of this podwire."),
    api.token() && notice("That token was refused."),
    h("input", { type: "password", name: "token", "aria-label": "Token", "data-free": true,
      required: true, autofocus: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "current-password" }),
    h("label", h("input", { type: "checkbox", name: "keep", "data-free": true }), " Remember it in this browser"),
    h("button", "Open"));
  return { title: "Token", body };
}

function masthead(route) {
  const { overview, isOffline } = state;
  const scope = route.view === "run" ? {} : pick(route.params, SCOPE);
  const tab = (name, label) =>
    h("a.tab", { href: link(name, scope), "data-key": name, "aria-current": route.view === name && "page" }, label);
  const button = (action, title, ...label) =>
    h("button", { "data-action": action, "data-key": action, title }, label);
  const [standing, colour] =
    isOffline ? ["Offline", "Failed"] : state.isPaused ? ["Paused", "Stuck"] : ["Live", "Succeeded"];
  return h("header.masthead",
    h("a.brand", { href: link("runs") }, h("img", { src: "static/icon.svg", alt: "" }), "podwire"),
    h("nav", { "aria-label": "Views" }, tab("runs", "Runs"), tab("failures", "Failures")),
    h("span.source.dim", { title: overview?.source },
      overview && (overview.live ? overview.source : `Recording ${overview.source}, to ${format.full(overview.now)}`)),
    overview?.live && button("pause", "Pause or resume updates (p)", h(`i.dot.${colour}`), standing),
    button("zone", "UTC or local time (u)", format.isLocal() ? "Local" : "UTC"),
    button("theme", "Light or dark (t)", isDark() ? "Dark" : "Light"),
    button("keys", "Keys (?)", "?"),
    overview && api.token() && button("signOut", "Forget the token", "Sign out"));
}

function notices() {
  const { overview, isOffline } = state;
  if (isOffline) return notice("podwire web does not answer. What is shown may be out of date.");
  if (!overview) return null;
  const { loading, latest, now, live, problems } = overview;
  const isSilent = live && latest && !loading.length && new Date(now) - new Date(latest) > SILENT_MS;
  return [
    problems.map((problem) => notice(problem)),
    loading.length > 0 && notice(`Still reading ${loading.join(", ")}, so results are not yet whole.`, "info"),
    isSilent && notice(`No watcher has been heard for ${format.between(latest, now)}, so status may be out of date.`),
  ];
}

function isDark() {
  const chosen = localStorage.getItem("podwire.theme");
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("podwire.theme") ?? "";
}

function redrawing(change) {
  return () => {
    change();
    applyTheme();
    draw({ isFresh: !state.isPaused });
  };
}

const actions = {
  pause: redrawing(() => (state.isPaused = !state.isPaused && state.overview?.live)),
  theme: redrawing(() => localStorage.setItem("podwire.theme", isDark() ? "light" : "dark")),
  zone: redrawing(() => localStorage.setItem("podwire.time", format.isLocal() ? "utc" : "local")),
  signOut: redrawing(() => {
    api.setToken("");
    Object.assign(state, { overview: null, isPaused: false });
  }),
  keys() {
    const dialog = document.getElementById("keys");
    dialog.open ? dialog.close() : dialog.showModal();
  },
};

document.addEventListener("click", ({ target }) => {
  const action = target.closest("[data-action]")?.dataset.action;
  if (action) actions[action]();
  // A whole row is a link, but its text can still be selected.
  else if (!target.closest("a") && getSelection().isCollapsed) {
    target.closest("tr")?.querySelector("a.row")?.click();
  }
});

function filterBy(field) {
  const address = changed({ [field.name]: field.value.trim() });
  // Emptying a field that has since left the page, or leaving one unchanged, changes nothing.
  if (field.isConnected && field.value.trim() !== (current().params[field.name] ?? "")) {
    location.replace(address);
  }
}

let typing;
document.addEventListener("input", ({ target }) => {
  if (!target.matches(".filters [type=search]")) return;
  const { view } = current();
  clearTimeout(typing);
  typing = setTimeout(() => view === current().view && filterBy(target), TYPING_MS);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".filters *") && target.closest("main").dataset.key === current().view) {
    filterBy(target);
  }
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const { token, keep } = event.target.elements;
  api.setToken(token.value.trim(), keep.checked);
  draw({ isFresh: true });
});

addEventListener("hashchange", () => draw());
keys.listen(actions, () => state.lastList);
applyTheme();

await draw({ isFresh: true });
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden && !state.isPaused) await draw({ isFresh: true }).catch(reportError);
}
