// The page that `qareid search --report` writes.
const found = new Map(data.results.flatMap((result) => result.matches.map((match) => [match.sighting, match])));
const gallery = {
  crop: (key) => found.get(key).picture,
  sighting: async (key) => (found.has(Number(key)) ? { ...found.get(Number(key)), others: [] } : null),
};

views.results = async () => [
  heading("Search results", `${CAUTION} The chances are the model’s estimates.`),
  data.results.map((result) => [
    element("p.query", {}, result.clothes === "changed" ? "Searched, ignoring clothes, for " : "Searched for ", element("bdi.path", {}, result.query)),
    resultOf(result, { query: picture(() => result.picture, "Whom you searched for") }),
  ]),
];
start("results");
