// The parts that every page is made of. Each page supplies `gallery`, which answers from the service or from `data`.
const data = JSON.parse(document.getElementById("data").textContent);
const SVG_TAGS = ["svg", "path", "line", "circle"];
const ICONS = {
  now: "M3 12h4l3-7 4 14 3-7h4",
  people: "M9 11a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7M2.5 20a6.5 6 0 0 1 13 0M16 4.3a3.5 3.5 0 0 1 0 6.4M18 14.7a6.5 6 0 0 1 3.5 5.3",
  visits: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18M12 7v5l3 2",
  search: "M10.5 17a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13M15.5 15.5 21 21",
  review: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18M8 12.5l3 3 5-6",
  system: "M4 7h9M17 7h3M4 17h3M11 17h9M15 9a2 2 0 1 0 0-4 2 2 0 0 0 0 4M9 19a2 2 0 1 0 0-4 2 2 0 0 0 0 4",
  photo: "M4 5h16v14H4zM4 16l5-5 5 5 2-2 4 4M15.5 9h.01",
  close: "M6 6l12 12M18 6 6 18",
};
// What a page adds to the shared views. Each returns nodes.
const extras = { people: () => [], card: () => [], person: () => [], visit: () => [], sighting: () => [] };

// Strings become text nodes, so nothing that a user named is ever read as markup.
function element(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = SVG_TAGS.includes(name) ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(node.style, value);
    else if (value || value === 0 || value === "") node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const icon = (name) => element("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, element("path", { d: ICONS[name] }));
const note = (...text) => element("p.faint", {}, text);
const nothing = (title, text) => element("div.nothing", {}, element("h2", {}, title), text && note(text));
const badge = (level, text) => element(`span.badge.${level}`, {}, text);
const section = (title, ...children) => element("section", {}, element("h2", {}, title), children);
const nameOf = ({ person, person_id }) => element("bdi", {}, person === null ? "Not grouped yet" : person === person_id ? `Person ${person_id}` : person);

function heading(title, about, ...actions) {
  return element("header.heading", {}, element("div", {}, element("h1", { tabindex: -1 }, title), about && note(about)), element("div.actions", {}, actions));
}

const hues = new Map();

function cameraName(name) {
  if (!hues.has(name)) hues.set(name, 190 + 137.5 * hues.size);
  const hue = hues.get(name);
  return element("span.camera", {}, element("i", { style: { background: `oklch(68% 0.12 ${hue})` } }), element("bdi", {}, name));
}

// A button that cannot be pressed twice while its work goes on, and that says what went wrong.
function button(text, work, kind = "plain") {
  return element(`button.${kind}`, { type: "button", onclick: (event) => attempt(event.currentTarget, work) }, text);
}

async function attempt(control, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work(control);
  } catch (error) {
    toast(sentence(error.message));
  }
  control.ariaBusy = null;
}

const toasts = element("div.toast", { role: "status", popover: "manual" });

function toast(text, ...actions) {
  (document.querySelector("dialog[open]") ?? document.body).append(fill(toasts, element("span", {}, text), actions));
  toasts.showPopover();
  clearTimeout(toasts.timer);
  toasts.timer = setTimeout(() => toasts.isConnected && toasts.hidePopover(), 10_000);
}

function dialog(title, ...children) {
  const close = element("button.round", { type: "button", "aria-label": "Close", onclick: () => box.close() }, icon("close"));
  const box = element("dialog", { closedby: "any", "aria-labelledby": "dialog-title", onclose: () => box.remove() },
    element("header", {}, element("h2", { id: "dialog-title" }, title), close), children);
  document.body.append(box);
  box.showModal();
  return box;
}

const nearby = new IntersectionObserver((entries) => entries.forEach((entry) => entry.isIntersecting && entry.target.load()), { rootMargin: "300px" });

// A whole crop, never cut, on the colour of its corner. `address` gives its URL, or null, once it is nearly in view.
function picture(address, alt = "") {
  const frame = element("span.picture", {});
  frame.load = async () => {
    nearby.unobserve(frame);
    const src = await Promise.resolve(address()).catch(() => null);
    fill(frame, src ? [element("img.ground", { src, alt: "" }), element("img", { src, alt })] : element("small", {}, "No picture"));
  };
  nearby.observe(frame);
  return frame;
}

const cropOf = (sighting) => picture(() => gallery.crop(sighting));
const portraitOf = (person) => picture(() => gallery.portrait(person));

function table(heads, rows) {
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("div.card.scroll", { tabindex: 0 }, element("table", {}, element("thead", {}, row("th", heads)), element("tbody", {}, rows.map((cells) => row("td", cells)))));
}

function facts(pairs) {
  return element("dl.facts", {}, pairs.filter((pair) => pair?.[1]).map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}
