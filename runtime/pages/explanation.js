const WIDTH = 96, HEIGHT = 192, GAP = 16;

function pair(caption, pictures, overlay = []) {
  const images = pictures.map((src, side) => element("img", { src, alt: side ? "The match" : "The query" }));
  return element("figure", {}, element("div", { class: "pair" }, images, overlay), element("figcaption", {}, caption));
}

function links(match) {
  return element("svg", { width: 2 * WIDTH + GAP, height: HEIGHT }, match.links.flatMap(([left, top, right, bottom], index) => {
    const [x1, y1, x2, y2] = [left * WIDTH, top * HEIGHT, (1 + right) * WIDTH + GAP, bottom * HEIGHT];
    return [element("line", { x1, y1, x2, y2, stroke: colour(index), "stroke-width": 2 }),
      ...[[x1, y1], [x2, y2]].map(([cx, cy]) => element("circle", { cx, cy, r: 3.5, fill: colour(index), stroke: "white" }))];
  }));
}

function card(match, threshold) {
  const above = match.score > threshold, offset = match.offset === null ? "" : ` · ${match.offset.toFixed(1)} s into the clip`;
  return element("article", { class: "card row" },
    element("div", { class: "about" },
      element("h3", {}, match.person ?? "Not grouped yet"),
      element("p", { class: above ? "above" : "" }, `Score ${match.score.toFixed(2)}, ${above ? "above" : "below"} the threshold of ${threshold.toFixed(2)}`),
      element("p", {}, `${match.camera} · ${match.time.replace("T", " ")}${offset}`),
      element("p", { class: "faint" }, match.source)),
    pair("Strongest mutual matches", match.crops, links(match)),
    pair("Body masks: hair and skin", match.masks),
    pair("Red matched best", match.heat));
}

document.body.append(element("h1", {}, "Search results"), element("p", { class: "faint" }, `The query is on the left of each pair. ${CAUTION}`));
for (const result of data.results) {
  document.body.append(element("h2", {}, result.person ?? "No match"), element("p", { class: "faint" }, result.query),
    ...result.matches.map((match) => card(match, result.threshold)));
}
