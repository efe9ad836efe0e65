// Naming, merging, splitting, undoing and erasing.
const UNDONE = { name: "naming", enroll: "added photo", merge: "merge", split: "split", reject: "“different people”" };

// Shows the gallery as it now is, at `path` if one is given.
async function changed(text, { path, undoable = true } = {}) {
  opened = null;
  for (const box of document.querySelectorAll("dialog")) box.close();
  forgetAnswers();
  history[path ? "pushState" : "replaceState"](null, "", path ? addressOf(path) : withOptions({ sighting: null, pick: null }));
  await draw(!path);
  toast(text, undoable && button("Undo", undo, "small"));
}

async function undo() {
  const { undone } = await call("undo", { method: "POST" });
  await changed(`The last ${UNDONE[undone]} was undone.`, { undoable: false });
}

function formDialog(title, action, work, ...children) {
  const submit = element(action.startsWith("Erase") ? "button.danger" : "button.primary", {}, action);
  const form = element("form", { onsubmit: (event) => (event.preventDefault(), attempt(submit, () => work(form.elements))) },
    children, element("div.actions.end", {}, button("Cancel", () => box.close()), submit));
  const box = dialog(title, form);
  form.querySelector("input[required]")?.focus();
}

const field = (text, attributes) => element("label.field", {}, text, element("input", { required: true, autocomplete: "off", ...attributes }));
const nameField = (value) => field("Name", { name: "called", value, maxlength: 200 });
const someone = (person) => element("div.someone", {}, portraitOf(person.person_id), element("b", {}, nameOf(person)));

async function merge(person, other) {
  const { notices } = await call(`people/${person.person_id}/merge`, { json: { others: [other.person_id] } });
  await changed(notices ? `Merged, and ${notices[0].split(";")[0]}.` : "Merged into one person.");
}

function askToMerge(person, other) {
  document.querySelector("dialog[open]")?.close();
  const [kept, gone] = other.name && !person.name ? [other, person] : [person, other];
  formDialog("Are these the same person?", "Merge", () => merge(kept, gone), element("div.both", {}, someone(kept), someone(gone)),
    note("Their visits will all belong to ", nameOf(kept), ". You can undo this."));
}

function askName(person) {
  formDialog(person.name ? "Rename" : "Add a name", "Save", async ({ called }) => {
    const name = called.value.trim().normalize(), { items } = await gallery.people({ q: name });
    const other = items.find((each) => each.name === name && each.person_id !== person.person_id);
    if (other) return askToMerge(other, person);
    await call(`people/${person.person_id}/name`, { json: { name } });
    await changed("The name is saved.");
  }, element("div.both", {}, someone(person)), nameField(person.name));
}

function askWhom(person) {
  const list = element("div.choices", {}), suggested = call("suggestions", { query: { person: person.person_id, top: 8 } });
  const input = element("input", { type: "search", placeholder: "Find by name or number", "aria-label": "Find by name or number", maxlength: 200, oninput: () => attempt({}, show) });
  async function show() {
    const q = input.value, { items } = await gallery.people({ q, order: "visits", limit: 24 });
    const likely = q ? [] : (await suggested).suggestions.map(({ other, other_id }) => ({ person: other, person_id: other_id, name: other !== other_id }));
    const people = new Map([...likely, ...items].map((each) => [each.person_id, each]));
    people.delete(person.person_id);
    if (q === input.value) fill(list, [...people.values()].map((other) => button(someone(other), () => askToMerge(person, other), "bare")));
  }
  dialog(["Who else is ", nameOf(person), "?"], input, note("The likeliest come first."), list);
  input.focus();
  return show();
}

async function split(person, sightings, cut) {
  const other = await call(`people/${person.person_id}/split`, { json: { sightings, cut } });
  await changed(`Moved to a new person, ${other.person_id}.`);
}

function splitBar(person) {
  const picked = () => [...main.querySelectorAll(".pick:checked")].flatMap((box) => box.sightings);
  const move = () => (picked().length ? split(person, picked(), false) : toast("Tick one visit or more first."));
  return element("div.bar", {}, element("span", {}, "Tick the visits that show someone else."),
    element("a.button", { href: withOptions({ pick: null }) }, "Cancel"), button("Move to a new person", move, "primary"));
}

async function askToErase(person) {
  const preview = await call(`people/${person.person_id}/forget`);
  const others = new Map(preview.likely_same.map(({ other, other_id }) => [other_id, { person: other, person_id: other_id }]));
  const boxes = [...others.keys()].map((value) => element("input", { type: "checkbox", value }));
  formDialog(["Erase ", nameOf(person), "?"], "Erase for good", async () => {
    let erased = 0;
    for (const who of [person.person_id, ...boxes.filter((box) => box.checked).map((box) => box.value)]) erased += (await call(`people/${who}`, { method: "DELETE" })).erased;
    await changed(`${counted(erased, "sighting")} erased.`, { path: "people", undoable: false });
  },
  element("p", {}, `This erases their name and ${counted(preview.person.sightings, "picture")} from the gallery and its reports. It cannot be undone. The footage is not touched.`),
  others.size > 0 && [note("These may be the same person. Tick any that should go too."),
    element("div.choices", {}, [...others.values()].map((other, place) => element("label", {}, boxes[place], someone(other))))]);
}

function askToEraseOld() {
  formDialog("Erase old sightings?", "Erase for good", async ({ days }) => {
    const { erased } = await call("sightings", { method: "DELETE", query: { older_than_days: days.value } });
    await changed(`${counted(erased, "sighting")} erased.`, { undoable: false });
  }, field("Older than, in days", { name: "days", type: "number", min: 0, step: "any" }), note("Added photos stay. This cannot be undone."));
}

function askForPhoto() {
  formDialog("Add someone from a photo", "Add", async ({ called, photo }) => {
    const person = await call("enroll", { form: { name: called.value, photo: photo.files[0] } });
    await changed("The photo is added.", { path: `people/${person.person_id}` });
  }, nameField(), field("A photo of them alone, from head to foot", { name: "photo", type: "file", accept: "image/*,.heic,.heif" }));
}

async function downloadEvidence({ person_id }) {
  const href = await blobAddress(await ask(`people/${person_id}/evidence`));
  element("a", { href, download: `evidence-${person_id}.zip` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

extras.people = () => button("Add from a photo", askForPhoto);
extras.card = (person) => !person.name && button("Add a name", () => askName(person), "link");
extras.person = (person) => [
  button(person.name ? "Rename" : "Add a name", () => askName(person), person.name ? "plain" : "primary"),
  button("Merge…", () => askWhom(person)),
  person.visits > 1 && element("a.button", { href: withOptions({ pick: 1, sighting: null }) }, "Split…"),
  button("Export evidence", () => downloadEvidence(person)),
  button("Erase…", () => askToErase(person), "warning"),
  here().options.pick && splitBar(person),
];
extras.visit = ({ sightings, camera, start }) => here().options.pick &&
  Object.assign(element("input.pick", { type: "checkbox", "aria-label": `${camera}, ${whenOf(start)}` }), { sightings });
extras.sighting = (sighting) => [
  element("a.button.primary", { href: addressOf("search", { like: sighting.sighting }) }, "Find this person"),
  sighting.person_id && button("This is someone else", () => split(sighting, [sighting.sighting], true)),
];
