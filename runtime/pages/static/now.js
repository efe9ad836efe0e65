// What is happening now.
const REFRESH = 2000, LATEST = 24;
const STATES = {
  live: ["likely", "Live"],
  recorded: ["unlikely", "Recorded"],
  connecting: ["possible", "Connecting"],
  away: ["bad", "Not answering"],
  refused: ["bad", "Login refused"],
  stopped: ["unlikely", "Stopped"],
};

function cameraCard({ camera, state, reason, frames, dropped, present, latest }) {
  const shown = present.length ? present : latest ? [latest] : [], isDown = STATES[state][0] === "bad";
  const text = present.length ? `${counted(present.length, "person", "people")} here now` : latest ? `Last visit ${whenOf(latest.end, latest.origin)}` : "Nobody seen yet";
  return element(`article.card.watch.${present.length ? "busy" : "quiet"}`, {},
    element("header", {}, element("h3", {}, element("a", { href: addressOf("visits", { camera }) }, cameraName(camera))), badge(...STATES[state])),
    note(isDown ? sentence(reason) : text),
    dropped > 0.01 * frames && note(`${Math.round((100 * dropped) / frames)}% of its frames were dropped, because this machine was behind.`),
    element("div.present", {}, shown.map((visit) => sightingLink("a", visit.sightings.at(-1), cropOf(visit.sightings.at(-1)), element("b", {}, nameOf(visit))))));
}

function nowParts(status, visits) {
  const inView = status.cameras.flatMap((each) => each.present).length, down = status.cameras.filter((each) => STATES[each.state][0] === "bad");
  const summary = [inView ? `${counted(inView, "person", "people")} in view` : "Nobody in view", counted(status.cameras.length, "camera"),
    status.backlog > 0 && `${counted(status.backlog, "file")} to read`];
  return [
    heading("Now", summary.filter(Boolean).join(" · ")),
    down.length > 0 && element("p.notice", {}, `${counted(down.length, "camera is", "cameras are")} down: ${down.map((each) => each.camera).join(", ")}.`),
    status.receivers.filter((each) => each.problem).map((each) => element("p.notice", {}, `Notifications to ${each.receiver} are waiting: ${each.problem}.`)),
    skippedNotice(status),
    status.cameras.length ? element("div.cameras", {}, status.cameras.map(cameraCard)) : nothing("No cameras yet", "Give “qareid serve” a folder or a camera’s address, or send it crops."),
    visits.length > 0 && section("Latest visits", tiles(visits.map((visit) => visitTile(visit, { dated: true })))),
  ];
}

views.now = async () => {
  const place = element("div", {}), trouble = element("p.notice", { role: "alert", hidden: true });
  let changes, visits, text;
  async function refresh() {
    const status = await gallery.status();
    if (status.changes !== changes) [changes, visits] = [status.changes, (await gallery.visits({ limit: LATEST })).items];
    const fresh = element("div", {}, nowParts(status, visits)), focused = place.querySelector("a:focus")?.getAttribute("href");
    if (fresh.textContent === text) return fresh.querySelectorAll(".picture").forEach((each) => nearby.unobserve(each));
    text = fresh.textContent;
    if (place.firstChild) await Promise.all([...fresh.querySelectorAll(".picture")].map((each) => each.load()));
    fill(place, fresh);
    [...place.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
  async function again() {
    if (!place.isConnected) return;
    const error = document.hidden || opened ? null : await refresh().catch((error) => error);
    fill(trouble, error && `${sentence(error.message)}. This is what it last said.`).hidden = !error;
    setTimeout(again, REFRESH);
  }
  await refresh();
  setTimeout(again, REFRESH);
  return [trouble, place];
};
