// Everyone, and one person.
function personCard(person) {
  return element("li.tile", {},
    element("a", { href: addressOf(`people/${person.person_id}`, { ...here().options, q: null, order: null, shown: null, sighting: null }) },
      portraitOf(person.person_id),
      element("b", {}, nameOf(person)),
      element("span", {}, person.visits ? `${counted(person.visits, "visit")} · ${counted(person.cameras.length, "camera")}` : "Not seen yet"),
      person.last_seen && element("span", {}, dayOf(person.last_seen))),
    extras.card(person));
}

function skippedNotice({ skipped_total }) {
  return skipped_total > 0 && element("p.notice", {}, `${counted(skipped_total, "file")} could not be read in full. `, element("a", { href: "#/system" }, "See why"));
}

function peopleList() {
  const { q, order } = here().options;
  const show = (people, total) => [note(aboutPeople(total), ". ", GROUPING), element("ul.tiles.large", {}, people.map(personCard))];
  const empty = nothing("Nobody here", "People appear once a camera has seen them, unless a filter leaves them out.");
  return pagedList((page) => gallery.people({ ...chosen(), q, order: order ?? "visits", ...page }), show, empty);
}

async function peopleView(options, identifier) {
  if (identifier) return personView(identifier);
  const status = await gallery.status();
  const text = element("input", { type: "search", name: "q", value: options.q, placeholder: "Find by name or number", "aria-label": "Find by name or number", maxlength: 200 });
  const order = choice("order", "Order", [["", "Most seen"], ["recent", "Last seen"]]);
  return [heading("People", null, extras.people()), skippedNotice(status), await filtered(await cameraNames(), peopleList, [text, order])];
}

async function personView(identifier) {
  const person = await gallery.person(identifier);
  const seen = person.visits ? `${counted(person.visits, "visit")} on ${counted(person.cameras.length, "camera")}` : "Not seen yet";
  const about = element("div", {},
    element("h1", { tabindex: -1 }, nameOf(person)),
    note(person.name && `${person.person_id} · `, seen),
    person.last_seen && note(`First seen ${whenOf(person.first_seen)} · Last seen ${whenOf(person.last_seen)}`));
  const photo = (key) => element("li.tile", {}, sightingLink("a", key, cropOf(key), element("span", {}, "Added photo")));
  return [
    element("header.hero", {}, portraitOf(person.person_id), about, element("div.actions", {}, extras.person(person))),
    await filtered(person.cameras, () => visitList(person.person_id)),
    person.photos.length > 0 && section("Photos", tiles(person.photos.map(photo))),
  ];
}
