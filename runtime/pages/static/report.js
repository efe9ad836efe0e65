// report.html: the app's views, offline and read-only.
views.people = peopleView;
views.visits = visitsView;
views.system = async () => [
  heading("About this report", `Written ${whenOf(data.written)}. ${CAUTION}`),
  Object.keys(data.pictures).length < data.status.sightings && element("p.notice", {},
    `It holds ${counted(Object.keys(data.pictures).length, "picture")} of ${number(data.status.sightings)}. “qareid serve” shows them all.`),
  systemParts(await gallery.status()),
];
start("people", { people: "People", visits: "Visits", system: "About" });
