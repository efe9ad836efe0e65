// An offline page's `gallery`, which answers as the service does. gallery/snapshot.py writes its data.
const everyone = new Map(data.people.map(([key, name, portrait]) => [key, { key, name, portrait, visits: [], photos: [] }]));
const allSightings = new Map(data.sightings.map((row) => [row[0], row]));
const sightingsByVisit = Map.groupBy(data.sightings.toSorted((a, b) => a[3] - b[3]), (row) => row[2]);
const allVisits = data.visits.map(([key, person, camera, start, length]) => ({ key, person, camera: data.cameras[camera], start, end: start + length }));
for (const visit of allVisits) everyone.get(visit.person).visits.push(visit);
for (const [key, person] of sightingsByVisit.get(null) ?? []) everyone.get(person)?.photos.push(key);

const labelOf = (key) => ({ person: everyone.get(key).name ?? `P${key}`, person_id: `P${key}` });
const personCalled = (identifier) => everyone.get(Number(identifier.slice(1)));
const pageOf = (items, { offset, limit }, describe) => ({ items: items.slice(offset, offset + limit).map(describe), total: items.length });
const sightingsOf = (visit) => (sightingsByVisit.get(visit) ?? []).map(([key]) => key);

function passing({ camera, since, until }) {
  const [first, last] = [since ? secondsOf(since.padEnd(16, "T00:00")) : -Infinity, until ? secondsOf(until.padEnd(19, "T23:59:59")) : Infinity];
  return (visit) => (!camera || visit.camera === camera) && visit.end >= first && visit.start <= last;
}

function describePerson({ key, name, visits, photos }) {
  const last = visits.reduce((latest, visit) => Math.max(latest, visit.end), -Infinity);
  const span = visits.length ? { first_seen: timeOf(visits.at(-1).start), last_seen: timeOf(last) } : {};
  return { ...labelOf(key), name, photos, visits: visits.length, cameras: [...new Set(visits.map((visit) => visit.camera))].sort(), ...span };
}

function describeVisit({ key, person, camera, start, end }) {
  const origin = sightingsByVisit.get(key)?.[0][4];
  return { visit: key, ...labelOf(person), camera, start: timeOf(start), end: timeOf(end), origin, sightings: sightingsOf(key) };
}

const gallery = {
  crop: (key) => data.pictures[key],
  portrait: (identifier) => data.pictures[personCalled(identifier).portrait],
  status: async () => ({ ...data.status, cameras: data.cameras.toSorted().map((camera) => ({ camera, visits: true })) }),

  async people({ q = "", order, ...options }) {
    const passes = passing(options), isNarrow = options.camera || options.since || options.until, text = q.trim().toLowerCase();
    const matching = [...everyone.values()].filter(({ key, name }) => `p${key} ${name ?? ""}`.toLowerCase().includes(text));
    const seen = matching.map((person) => [person, person.visits.filter(passes)]).filter(([, visits]) => visits.length || !isNarrow);
    seen.sort(order === "recent" ? ([, a], [, b]) => (b[0]?.end ?? 0) - (a[0]?.end ?? 0) : ([p, a], [q, b]) => !p.name - !q.name || b.length - a.length);
    return pageOf(seen, options, ([person]) => describePerson(person));
  },

  async person(identifier) {
    if (!personCalled(identifier)) throw new Error("nobody here has that number; they may have been merged or erased");
    return describePerson(personCalled(identifier));
  },

  visits: async (options) => pageOf((options.person ? personCalled(options.person).visits : allVisits).filter(passing(options)), options, describeVisit),

  async sighting(wanted) {
    if (!allSightings.has(Number(wanted))) throw new Error("this page does not hold that sighting; see sightings.csv");
    const [sighting, person, visit, time, origin, source, offset] = allSightings.get(Number(wanted));
    const place = visit ? { camera: allVisits.find(({ key }) => key === visit).camera, others: sightingsOf(visit) } : { kind: "photo", others: [] };
    return { sighting, ...labelOf(person), time: timeOf(time), origin, source: data.sources[source], offset, ...place };
  },
};
