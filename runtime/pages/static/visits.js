// Visits by day, and the route that they make.
const MOST_STOPS = 12;
const NO_VISITS = () => nothing("No visits", "Nobody was seen on these cameras in this period.");

function visitTile(visit, { named = true, dated = false } = {}) {
  const seconds = secondsOf(visit.end) - secondsOf(visit.start), [first] = visit.sightings;
  const time = element("time", { datetime: visit.start, title: visit.origin === "file" && sentence(ORIGINS.file) }, clockOf(visit.start, visit.origin));
  const content = [
    cropOf(first),
    named && element("b", {}, nameOf(visit)),
    element(named ? "span" : "b", {}, dated && dayOf(visit.start) !== "Today" && `${dayOf(visit.start)}, `, time, seconds >= 1 && ` · ${lengthOf(seconds)}`),
    cameraName(visit.camera),
  ];
  return element("li.tile", {}, first ? sightingLink("a", first, content) : element("div", {}, content), extras.visit(visit));
}

const tiles = (items) => element("ul.tiles", {}, items);
const byDay = (visits) => [...Map.groupBy(visits, (visit) => visit.start.slice(0, 10)).values()];

// One day's cameras in turn. Visits that follow each other on one camera are one stop.
function route(visits) {
  const stops = visits.toSorted((a, b) => a.start.localeCompare(b.start)).filter((visit, place, all) => visit.camera !== all[place - 1]?.camera);
  const stop = (visit) => {
    const content = [cameraName(visit.camera), element("time", {}, clockOf(visit.start, visit.origin))];
    return element("li", {}, visit.sightings.length ? sightingLink("a", visit.sightings[0], content) : element("span", {}, content));
  };
  const earlier = stops.length - MOST_STOPS;
  return element("ol.route", { "aria-label": "Route" }, earlier > 0 && element("li", {}, element("span", {}, counted(earlier, "earlier stop"))), stops.slice(-MOST_STOPS).map(stop));
}

function visitList(person) {
  const show = (visits, total) => [
    note(counted(total, "visit"), visits.some((visit) => visit.origin === "file") && ". Times with ≈ come from a file’s date, and may be wrong."),
    byDay(visits).map((day) => section(dayOf(day[0].start),
      person && new Set(day.map((visit) => visit.camera)).size > 1 && route(day),
      tiles((person ? day.toReversed() : day).map((visit) => visitTile(visit, { named: !person }))))),
  ];
  return pagedList((page) => gallery.visits({ ...chosen(), person, ...page }), show, NO_VISITS());
}

async function visitsView() {
  return [heading("Visits", "Each time that someone passed a camera, latest first."), await filtered(await cameraNames(), () => visitList())];
}
