// A search's result: who it is, their route, and why each match was made.
const surenessOf = (match, result) => sureness(match.false_match, match.score > result.threshold);
const asVisit = (match) => ({ ...match, start: match.time, end: match.time, sightings: [match.sighting] });

function pair(caption, pictures, overlay) {
  const images = pictures.map((src, side) => element("img", { src, alt: side ? "The match" : "Whom you searched for" }));
  return element("figure", {}, element("div.pair", {}, images, overlay), element("figcaption", {}, caption));
}

function explanation(why) {
  const [width, height, gap] = [96, 192, 16];
  const lines = element("svg", { viewBox: `0 0 ${2 * width + gap} ${height}`, "aria-hidden": "true" }, why.links.map(([left, top, right, bottom]) => {
    const [x1, y1, x2, y2] = [left * width, top * height, (1 + right) * width + gap, bottom * height];
    return [element("line", { x1, y1, x2, y2 }), [[x1, y1], [x2, y2]].map(([cx, cy]) => element("circle", { cx, cy, r: 3 }))];
  }));
  return element("div.why", {},
    pair(why.links.length ? "Lines join the parts that agree best." : "No part agrees much better than with other people.", why.crops, lines),
    pair("Yellow parts match better than they do in other people.", why.heat),
    pair("Hair and skin, which a change of clothes leaves.", why.masks));
}

// `explain` fetches the explanation. Without it, the match brings its own or has none.
function matchCard(match, result, explain) {
  const { level, word } = surenessOf(match, result), place = element("div.explained", {}, match.why && explanation(match.why));
  const ask = explain && button("Why?", async (control) => {
    fill(place, place.firstChild ? null : explanation(await explain(match)));
    control.ariaExpanded = String(Boolean(place.firstChild));
  }, "small");
  const link = Object.assign(sightingLink("a", match.sighting, cropOf(match.sighting)), { ariaLabel: "Open this sighting" });
  return element("article.card.match", {}, link,
    element("div", {},
      element("h3", {}, personLink(match), " ", badge(level, word)),
      element("p", {}, cameraName(match.camera), element("br"), whenOf(match.time, match.origin)),
      note(chanceOf(match.false_match)), ask),
    place);
}

// The heading speaks only of matches that are below it.
function verdict(result, best) {
  const { level, word } = best ? surenessOf(best, result) : {};
  const elsewhere = result.person_id && !result.matches.some((match) => match.person_id === result.person_id);
  const title = level === "likely" ? [word, " ", personLink(best)] : level === "possible" ? "No sure match" : "No match";
  const text = { likely: best && chanceOf(best.false_match), possible: "Someone here looks alike. Compare the pictures yourself." }[level];
  return element("div", {}, element("h2.verdict", {}, title),
    note(text ?? "Nobody here stands out from strangers."), elsewhere && note("Outside these filters, the best match is ", personLink(result), "."));
}

// `visits` make the route. By default they are the likely matches.
function resultOf(result, { query, visits, explain }) {
  const levels = Object.groupBy(result.matches, (match) => surenessOf(match, result).level);
  const stops = (visits ?? (levels.likely ?? []).map(asVisit)).toSorted((a, b) => b.start.localeCompare(a.start));
  const cards = (title, matches) => matches && section(title, element("div.matches", {}, matches.map((match) => matchCard(match, result, explain))));
  return [
    element("div.card.answer", {}, query, element("div", {}, verdict(result, result.matches[0]),
      byDay(stops).map((day) => [element("h3", {}, dayOf(day[0].start)), route(day)]))),
    cards("Likely matches", levels.likely),
    cards("Possible matches", levels.possible),
    levels.unlikely && section("Closest of the rest", note("Unlikely: strangers often match this well, so there is nothing to explain."),
      tiles(levels.unlikely.map((match) => visitTile(asVisit(match), { dated: true })))),
  ];
}
