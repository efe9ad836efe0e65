// Questions that only a person can answer.
const UNNAMED = 12;

function suggestionCard(suggestion) {
  const { person, person_id, other, other_id, clothes, false_match } = suggestion;
  const pair = [{ person, person_id }, { person: other, person_id: other_id }];
  const side = (who, sightings) => element("div", {}, element("h3", {}, personLink(who)),
    element("div.strip", {}, sightings.map((key) => Object.assign(sightingLink("a", key, cropOf(key)), { ariaLabel: "Open this sighting" }))));
  const answer = (work) => async () => {
    const place = [...main.querySelectorAll(".suggestion")].indexOf(card);
    await work();
    main.querySelectorAll(".suggestion")[place]?.focus({ preventScroll: true }); // the next question takes its place
  };
  async function reject() {
    await call(`people/${person_id}/reject`, { json: { other: other_id } });
    await changed("They will be kept apart.");
  }
  const card = element("article.card.suggestion", { tabindex: -1 },
    element("div.sides", {}, side(pair[0], suggestion.sightings), side(pair[1], suggestion.other_sightings)),
    element("footer", {}, note(clothes === "changed" && [badge("possible", "Other clothes"), " "], chanceOf(false_match)),
      element("div.actions", {}, button("Same person", answer(() => merge(...pair)), "primary"), button("Different people", answer(reject)))));
  return card;
}

views.review = async () => {
  const [{ suggestions }, { items }] = await Promise.all([call("suggestions"), gallery.people({ order: "unnamed", limit: UNNAMED })]);
  const unnamed = items.filter((person) => !person.name);
  return [
    heading("Review", "The model thinks that these pairs may be one person, and leaves it to you.", button("Undo last correction", undo)),
    suggestions.length ? element("div.suggestions", {}, suggestions.map(suggestionCard)) : nothing("Nothing to decide", "New questions appear here as more people are seen."),
    unnamed.length > 0 && section("Seen most, and not named", element("ul.tiles.large", {}, unnamed.map(personCard))),
  ];
};
