// Search by a photo, which stays in this tab's memory, or by a sighting, which is `like` in the address.
const TOP = 60, MOST_ROUTE_VISITS = 40, ROUTE_DAYS = 3;
let inPhoto = []; // the crops of the people in it, as data URLs

const asFile = (address) => new File([Uint8Array.from(atob(address.split(",")[1]), (letter) => letter.charCodeAt(0))], "photo.jpg");

async function usePhoto(photo) {
  const detect = (input) => call("detect", { form: { photo, input } });
  const { people } = await detect("auto").catch(async (error) => {
    const whole = await detect("crops"); // if this fails too, the file is at fault
    toast(`The whole picture is used: ${error.message.replace(/^.*?: |;.*/g, "")}.`);
    return whole;
  });
  inPhoto = people.map((each) => each.crop);
  history.pushState(null, "", addressOf("search", { ...(here().view === "search" ? here().options : {}), like: null, who: null, sighting: null }));
  await draw();
}

function dropZone(isSmall) {
  const take = (files) => files[0] && attempt(zone, () => usePhoto(files[0]));
  const input = element("input.unseen", { type: "file", accept: "image/*,.heic,.heif", onchange: () => take(input.files) });
  const zone = element(isSmall ? "label.button" : "label.drop", {}, icon("photo"),
    isSmall ? "Another photo" : [element("b", {}, "Choose a photo"), note("Or drop or paste one. It works best if it shows the whole person. The photo is not stored.")], input);
  return zone;
}

async function searchResults(asked, query) {
  const { clothes, like } = here().options, form = { ...asked, clothes };
  const [result] = (await call("search", { form: { ...form, ...chosen(), top: TOP } })).results;
  const seen = new Set(like ? [(await gallery.sighting(like)).visit] : []);
  result.matches = result.matches.filter(({ visit }) => !seen.has(visit) && seen.add(visit)); // the best of each other visit
  if (like) result.person_id = null; // which would be the sighting's own
  const likely = new Set(result.matches.filter((match) => match.score > result.threshold && match.person_id).map((match) => match.person_id));
  const pages = await Promise.all([...likely].slice(0, 5).map((person) => gallery.visits({ ...chosen(), person, limit: MOST_ROUTE_VISITS })));
  const visits = byDay(pages.flatMap((page) => page.items).sort((a, b) => b.start.localeCompare(a.start))).slice(0, ROUTE_DAYS).flat();
  return resultOf(result, { query: query(), visits, explain: (match) => call("explain", { form: { ...form, match: match.sighting } }) });
}

views.search = async ({ like, who = 0, clothes = "" }) => {
  const crop = inPhoto[who], title = ["Search", `${CAUTION} The chances are the model’s estimates.`];
  if (!like && !crop) return [heading(...title), dropZone(false), note("To search for someone whom a camera saw, open one of their visits and choose “Find this person”.")];
  const asked = like ? { sighting: like } : { photo: asFile(crop), input: "crops" }, query = () => (like ? cropOf(Number(like)) : picture(() => crop, "Whom you searched for"));
  const option = (value, text) => element("label", {}, element("input.unseen", { type: "radio", name: "clothes", value, checked: value === clothes }), text);
  const clothesChoice = element("div.segments", { role: "radiogroup", "aria-label": "Clothes" }, option("", "Same clothes"), option("changed", "Changed clothes"));
  const candidate = (src, place) => element("a", { href: withOptions({ who: place }), "aria-label": `Person ${place + 1} in the photo`, "aria-current": place === Number(who) && "true" }, picture(() => src));
  return [
    heading(...title, dropZone(true)),
    !like && inPhoto.length > 1 && [note("Which person in the photo?"), element("div.strip", {}, inPhoto.map(candidate))],
    await filtered(await cameraNames(), () => searchResults(asked, query), [clothesChoice]),
  ];
};

function takePhotoFrom(event, transfer) {
  if (!transfer.files.length || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  attempt(document.body, () => usePhoto(transfer.files[0]));
}

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => takePhotoFrom(event, event.dataTransfer));
addEventListener("paste", (event) => takePhotoFrom(event, event.clipboardData));
