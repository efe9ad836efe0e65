// One sighting: its crop, its source, and the moment in it.
const MOST_OTHERS = 16;
let opened = null;

async function showSighting(key) {
  if (opened?.key === key) return;
  const old = opened;
  opened = key && { key };
  const own = opened, sighting = key && (await gallery.sighting(key).catch((error) => toast(sentence(error.message))));
  old?.box?.close();
  if (!sighting || opened !== own) return;
  own.box = dialog(personLink(sighting), sightingDetails(sighting));
  own.box.classList.add("wide");
  own.box.addEventListener("close", () => {
    if (opened !== own) return;
    opened = null;
    setOptions({ sighting: null }, true);
  });
  own.box.querySelector(".round").focus();
}

function sightingDetails(sighting) {
  const isPhoto = sighting.kind === "photo", step = Math.ceil(sighting.others.length / MOST_OTHERS);
  const others = sighting.others.filter((key, place) => place % step === 0 || key === sighting.sighting).map((key, place) => {
    const link = sightingLink("a", key, cropOf(key));
    return Object.assign(link, { ariaLabel: `Picture ${place + 1} of this visit`, ariaCurrent: key === sighting.sighting ? "true" : null });
  });
  const details = facts([
    !isPhoto && ["Camera", cameraName(sighting.camera)],
    [isPhoto ? "Added" : "Time", [`${dateOf(sighting.time)}, ${clockOf(sighting.time, sighting.origin)}`, !isPhoto && sighting.origin && note(sentence(ORIGINS[sighting.origin]))]],
    ["Source", element("bdi.path", {}, sighting.source === "added" ? "Sent by another system" : sighting.source)],
    sighting.offset !== null && ["Moment", `${offsetOf(sighting.offset)} into the clip`],
    ["Sighting", `No. ${sighting.sighting}`],
  ]);
  const scene = element("div.scene", { hidden: true });
  gallery.frame?.(sighting).then((frame) => frame && (fill(scene, frame).hidden = false));
  return [
    element("div.sighting", {}, cropOf(sighting.sighting),
      element("div", {}, details, others.length > 1 && element("div.strip", {}, others), element("div.actions", {}, extras.sighting(sighting)))),
    scene,
  ];
}
