// The page in `qareid evidence`'s ZIP file.
const BASES = {
  enroll: "A user added this photo",
  name: "It was in the group that a user named",
  merge: "It was in a group that a user merged",
  split: "A user moved it to this person",
  model: "The model matched it, and no user has confirmed it",
};
const isConfirmed = (sighting) => data.links[sighting][0] !== "model";
const linkBadge = (confirmed) => (confirmed ? badge("likely", "Confirmed") : badge("possible", "Inferred"));

extras.visit = ({ sightings }) => sightings.length > 0 && linkBadge(sightings.every(isConfirmed));
extras.sighting = ({ sighting }) => {
  const [basis, time] = data.links[sighting];
  return element("p", {}, linkBadge(isConfirmed(sighting)), ` ${BASES[basis]}${time ? `, on ${dateOf(time)}` : ""}.`);
};

views.evidence = async () => {
  const { person_id, sightings, confirmed, inferred } = data.summary, [hero, ...visits] = await personView(person_id);
  const decisions = data.decisions.map((each) => [`${dateOf(each.time)}, ${clockOf(each.time)}`, DEEDS[each.action], [each.person_id, each.other_id].filter(Boolean).join(" and ")]);
  const files = data.files.map((each) => [element("bdi.path", {}, each.source), each.bytes && number(each.bytes), each.sha256 ? element("code", {}, each.sha256) : "None: only the crop was kept"]);
  return [
    note(`Evidence, written ${dateOf(data.written)}, ${clockOf(data.written)}, with the model ${data.model}. Times are the cameras’ clock times.`),
    hero,
    element("div.card", {},
      element("p", {}, `Of ${counted(sightings, "sighting")}, a person confirmed ${number(confirmed)}, and the model only inferred ${number(inferred)}. ${CAUTION}`),
      Object.entries(Object.groupBy(Object.values(data.links), ([basis]) => basis)).map(([basis, links]) =>
        element("p", {}, linkBadge(basis !== "model"), ` ${counted(links.length, "sighting")}. ${BASES[basis]}.`)),
      confirmed > 0 && note("The model made each group. Whoever named or merged one may not have looked at each of its pictures.")),
    visits,
    section("What users decided", decisions.length ? table(["When", "What", "Who"], decisions) : note("Nothing. Every link is the model’s.")),
    section("Sources", note("Each file’s size and SHA-256 when it was read. sightings.csv gives each sighting’s source, and SHA256SUMS covers the files beside this page."),
      table(["Source", "Bytes", "SHA-256"], files)),
  ];
};
start("evidence");
