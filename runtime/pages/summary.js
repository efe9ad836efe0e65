const PAGE = 50, MOST_LANES = 8, MARKS_PER_LANE = 200;
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const clock = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19).replace("T", " ");

let start = Infinity, end = -Infinity;
for (const person of data.people) {
  person.lanes = new Map();
  for (let index = 0; index < person.visits.length; index += 2) {
    const time = person.visits[index], camera = person.visits[index + 1];
    if (!person.lanes.has(camera)) person.lanes.set(camera, []);
    person.lanes.get(camera).push(time);
    start = Math.min(start, time);
    end = Math.max(end, time);
  }
  person.last = person.visits.at(-2) ?? -Infinity;
}

function lane([camera, times]) {
  const marks = new Map(times.map((time) => [Math.round((MARKS_PER_LANE * (time - start)) / (end - start || 1)), time]));
  const dots = [...marks].map(([place, time]) =>
    element("i", { title: clock(time), style: `left:${(100 * place) / MARKS_PER_LANE}%;background:${colour(camera)}` }));
  const name = data.cameras[camera];
  return element("div", { class: "lane" }, element("span", { title: name }, name), element("div", { class: "track" }, dots));
}

function timeline(person) {
  if (!person.lanes.size) return element("p", { class: "faint" }, "Enrolled, and not seen yet.");
  const lanes = [...person.lanes].sort((a, b) => b[1].length - a[1].length).slice(0, MOST_LANES).sort((a, b) => a[0] - b[0]);
  const hidden = person.lanes.size - lanes.length;
  const axis = element("div", { class: "axis faint" }, element("span", {}, clock(start)), element("span", {}, clock(end)));
  return element("div", {}, lanes.map(lane),
    element("div", { class: "lane" }, element("span", { class: "faint" }, hidden ? `${hidden} more` : ""), axis));
}

function card(person) {
  const facts = [person.name && person.id, counted(person.visits.length / 2, "visit"), counted(person.lanes.size, "camera"),
    person.lanes.size && `last seen ${clock(person.last)}`];
  return element("article", { class: "card person" },
    element("div", {},
      element("h3", {}, person.name ?? person.id),
      element("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
      element("div", { class: "crops" }, person.crops.map((src) => element("img", { src, alt: "A sighting" })))),
    timeline(person));
}

function table(heads, rows) {
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, String(cell))));
  return element("div", { class: "card" }, element("table", {}, row("th", heads), rows.map((cells) => row("td", cells))));
}

const filter = element("input", { type: "search", placeholder: "Name or identifier", "aria-label": "Name or identifier" });
const cameraChoice = element("select", { "aria-label": "Camera" }, element("option", { value: "" }, "All cameras"),
  data.cameras.map((name, index) => element("option", { value: index }, name)));
const order = element("select", { "aria-label": "Order" }, element("option", {}, "Most visits"), element("option", {}, "Last seen"));
const list = element("div", { id: "people" }), more = element("button", {});
let chosen = [];

function showMore() {
  list.append(...chosen.slice(list.children.length, list.children.length + PAGE).map(card));
  more.textContent = `Show more (${number(chosen.length - list.children.length)} left)`;
  more.hidden = list.children.length === chosen.length;
}

function choose() {
  const text = filter.value.trim().toLowerCase();
  chosen = data.people.filter((person) => `${person.id} ${person.name ?? ""}`.toLowerCase().includes(text)
    && (!cameraChoice.value || person.lanes.has(Number(cameraChoice.value))));
  if (order.selectedIndex) chosen.sort((a, b) => b.last - a.last);
  list.replaceChildren();
  showMore();
}

filter.oninput = cameraChoice.onchange = order.onchange = choose;
more.onclick = showMore;
const totals = { people: data.totals.people, visits: data.totals.visits, sightings: data.totals.sightings,
  cameras: data.cameras.length, "files skipped": data.totals.skipped };
document.body.append(
  element("h1", {}, "People seen"),
  element("p", { class: "faint" }, CAUTION),
  element("div", { class: "card row totals" }, Object.entries(totals).map(([name, count]) =>
    element("div", {}, element("b", {}, number(count)), element("small", {}, name)))),
  element("div", { class: "row" }, filter, cameraChoice, order), list, more);
const stages = Object.entries(data.latency_ms ?? {});
if (stages.length) {
  document.body.append(
    element("h2", {}, `Latency per item, in ms (${data.engine.backend}, ${data.engine.precision.toUpperCase()})`),
    table(["Stage", "p50", "p95", "p99"], stages.map(([stage, { p50, p95, p99 }]) => [stage, ...[p50, p95, p99].map((ms) => ms.toFixed(2))])));
}
if (data.skipped.length) {
  const part = data.skipped.length < data.totals.skipped ? ` (the first ${data.skipped.length})` : "";
  document.body.append(element("h2", {}, `Skipped files${part}`), table(["File", "Reason"], data.skipped.map(({ path, reason }) => [path, reason])));
}
choose();
