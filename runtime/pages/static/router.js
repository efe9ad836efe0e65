// The address is the state: #/view/argument?options. `sighting` opens a sighting over any view.
const PAGE = 60, LARGEST_PAGE = 1000;
const views = {};
const main = element("main", {}), menu = element("nav", { "aria-label": "Sections" });
let home, drawn, drawing = 0;

function here() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [view, argument] = path.split("/");
  return { path, view: Object.hasOwn(views, view) ? view : home, argument, options: Object.fromEntries(new URLSearchParams(query)) };
}

function addressOf(path, options = {}) {
  const query = String(new URLSearchParams(Object.entries(options).filter(([, value]) => value)));
  return `#/${path}${query && "?"}${query}`;
}

const withOptions = (changes) => addressOf(here().path, { ...here().options, ...changes });
const personLink = (person) => (views.people && person.person_id ? element("a", { href: addressOf(`people/${person.person_id}`) }, nameOf(person)) : nameOf(person));

// For a view that draws the change itself.
function setOptions(changes, replace = false) {
  history[replace ? "replaceState" : "pushState"](history.state, "", withOptions(changes));
  drawn = withOptions({ sighting: null });
}

function sightingLink(tag, sighting, ...children) {
  const renew = (event) => event.currentTarget.setAttribute("href", withOptions({ sighting }));
  return element(tag, { href: withOptions({ sighting }), onclick: renew }, children);
}

async function draw(keepPlace = false) {
  const { view, argument, options } = here(), turn = ++drawing, top = keepPlace ? scrollY : history.state?.top;
  const isFirst = !drawn;
  drawn = withOptions({ sighting: null });
  for (const link of menu.querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${view}` ? "page" : null;
  main.ariaBusy = "true";
  const content = await views[view](options, argument).catch((error) => nothing("This cannot be shown", sentence(error.message)));
  if (turn !== drawing) return;
  fill(main, content).ariaBusy = null;
  scrollTo(0, top ?? 0);
  if (!isFirst && !main.contains(document.activeElement)) main.querySelector("h1")?.focus({ preventScroll: true });
}

function follow() {
  if (withOptions({ sighting: null }) !== drawn) draw();
  showSighting(here().options.sighting);
}

// `sections` are the views in the menu, with their titles.
function start(first, sections = {}) {
  const links = Object.entries(sections).map(([view, title]) => element("a", { href: `#/${view}` }, icon(view), title));
  document.body.append(...(links.length ? [fill(menu, element("b", {}, "qareid"), links)] : []), main);
  home = first;
  history.scrollRestoration = "manual";
  addEventListener("click", (event) => event.target.closest("a") && history.replaceState({ top: scrollY }, ""), true);
  addEventListener("hashchange", follow);
  follow();
}

// A list that grows a page at a time. `fetchPage` gives {items, total}, and `show` draws all the items so far.
async function pagedList(fetchPage, show, empty) {
  const list = element("div", {}), footer = element("div.more", {});
  let items = [];
  async function grow(limit) {
    const page = await fetchPage({ offset: items.length, limit }), left = page.total - items.length - page.items.length;
    const known = list.querySelectorAll("a").length;
    fill(list, (items = [...items, ...page.items]).length ? show(items, page.total) : empty);
    fill(footer, left > 0 && button(`Show more (${number(left)} left)`, async () => {
      (await grow(PAGE))?.focus({ preventScroll: true });
      setOptions({ shown: items.length }, true);
    }));
    return list.querySelectorAll("a")[known];
  }
  await grow(Math.min(Number(here().options.shown) || PAGE, LARGEST_PAGE));
  return [list, footer];
}

const PERIODS = { "": "Any time", today: "Today", yesterday: "Yesterday", week: "Last 7 days", month: "Last 30 days", between: "Between…" };

// The filters in the address, as the gallery takes them.
function chosen({ camera, period, since, until } = here().options) {
  const [first, last] = { today: [0, 0], yesterday: [1, 1], week: [6, 0], month: [29, 0] }[period] ?? [];
  if (first !== undefined) [since, until] = [`${daysAgo(first)}T00:00`, `${daysAgo(last)}T23:59`];
  return { camera, since, until: until?.length === 16 ? `${until}:59.999` : until };
}

function choice(name, label, entries) {
  const value = here().options[name] ?? "";
  const all = !value || entries.some(([key]) => key === value) ? entries : [...entries, [value, value]];
  return element("select", { name, "aria-label": label }, all.map(([key, text]) => element("option", { value: key, selected: key === value }, text)));
}

// Filters by camera and period, and any `others`, above what `results` draws from them.
async function filtered(cameras, results, others = []) {
  const options = here().options, below = element("div", {}, await results());
  const period = choice("period", "Period", Object.entries(PERIODS));
  if (options.since || options.until) period.value = "between";
  const ends = [["since", "From"], ["until", "To"]].map(([name, text]) =>
    element("label", { hidden: period.value !== "between" }, text, element("input", { type: "datetime-local", name, value: options[name] })));
  let turn = 0;
  async function change(event) {
    for (const end of ends) if ((end.hidden = period.value !== "between")) end.lastChild.value = "";
    setOptions({ ...Object.fromEntries(new FormData(form)), shown: null }, event.target.matches("[type=search], [type=datetime-local]"));
    const own = ++turn, content = await results().catch((error) => nothing("This cannot be shown", sentence(error.message)));
    if (own === turn) fill(below, content);
  }
  const cameraChoice = choice("camera", "Camera", [["", "All cameras"], ...cameras.map((name) => [name, name])]);
  const form = element("form.filters", { oninput: change, onsubmit: (event) => event.preventDefault() }, others, cameraChoice, period, ends);
  return [form, below];
}

const cameraNames = async () => (await gallery.status()).cameras.filter((each) => each.visits).map((each) => each.camera);
