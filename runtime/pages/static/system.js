// What was read, what was not, and how fast.
const STAGES = { decode: "Reading a frame or file", detect: "Finding people in a frame", embed: "Recognising a tracked person", encode: "Describing a crop", store: "Storing a crop", group: "Deciding who it is" };

function remarks(title, list, total = list.length) {
  const part = total > list.length && note(`The first ${number(list.length)} of ${number(total)}. “qareid run --json” lists them all.`);
  return list.length > 0 && section(title, part, table(["File", "Why"], list.map(({ path, reason }) => [element("bdi.path", {}, path), sentence(reason)])));
}

function totalsOf(status) {
  const totals = [[status.people, "people, as grouped"], [status.visits, "visits"], [status.sightings, "sightings"], [status.cameras.length, "cameras"]];
  return element("div.totals", {}, totals.map(([count, name]) => element("div.card", {}, element("b", {}, number(count)), name)));
}

function speedOf({ latency_ms, engine }) {
  const rows = Object.entries(latency_ms).map(([stage, { p50, p95, p99 }]) => [STAGES[stage] ?? stage, ...[p50, p95, p99].map((ms) => `${ms.toFixed(2)} ms`)]);
  return rows.length > 0 && section("Speed", note(`On ${engine.backend}, in ${engine.precision.toUpperCase()}.`), table(["Stage", "Median", "95% under", "99% under"], rows));
}

function systemParts(status) {
  return [totalsOf(status), remarks("Skipped files", status.skipped, status.skipped_total), remarks("Notices", status.notices ?? []), speedOf(status)];
}
