// The app that `qareid serve` gives.
function auditLog() {
  const row = (entry) => [whenOf(entry.time), DEEDS[entry.action], [entry.person_id && personLink(entry), entry.other_id && ` and ${entry.other_id}`], entry.client];
  return pagedList((page) => listing("audit", page), (entries) => table(["When", "What", "Who", "Asked from"], entries.map(row)), note("Nothing has been searched, exported or corrected yet."));
}

views.people = peopleView;
views.visits = visitsView;
views.system = async () => {
  const status = await gallery.status();
  const receivers = status.receivers.map((each) => [each.receiver, each.problem ? sentence(each.problem) : "Working", number(each.waiting), number(each.dropped)]);
  return [
    heading("System", null, button("Erase old sightings…", askToEraseOld, "warning"), button("Sign out", signOut)),
    systemParts(status),
    receivers.length > 0 && section("Notifications", table(["Receiver", "State", "Waiting", "Dropped"], receivers)),
    section("Audit log", await auditLog()),
  ];
};

addEventListener("hashchange", () => takeTokenFromLink() && location.reload());
takeTokenFromLink();
start("now", { now: "Now", people: "People", visits: "Visits", search: "Search", review: "Review", system: "System" });
