// Numbers, times and chances, as people say them. Times are the cameras' clock times, in ISO 8601 with no zone.
const CAUTION = "A match is a lead for a person to check, not an identification.";
const GROUPING = "The model does the grouping, so one person may be listed twice, or two as one.";
const ORIGINS = {
  name: "from the file’s name",
  container: "from the video’s own clock",
  exif: "from the photo’s own data",
  file: "approximate: from the file’s date, which copying can change",
  clock: "as it was received",
};
const DEEDS = {
  search: "Searched", export: "Exported evidence", name: "Named", enroll: "Added a photo", merge: "Merged", split: "Split",
  reject: "Said to be different people", undo: "Undid a correction", forget: "Erased", inherited: "Named, in an earlier release",
};
const DAY_FORMAT = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric", month: "short", year: "numeric", timeZone: "UTC" });

const number = (value) => value.toLocaleString("en");
const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
const secondsOf = (time) => Date.parse(`${time}Z`) / 1000;
const timeOf = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19);
const daysAgo = (days) => timeOf(Date.now() / 1000 - 60 * new Date().getTimezoneOffset() - 86400 * days).slice(0, 10);
const clockOf = (time, origin) => (origin === "file" ? "≈ " : "") + time.slice(11, 19);
const dateOf = (time) => DAY_FORMAT.format(Date.parse(time.slice(0, 10))).replace(",", "");
const dayOf = (time) => ({ [daysAgo(0)]: "Today", [daysAgo(1)]: "Yesterday" })[time.slice(0, 10)] ?? dateOf(time);
const whenOf = (time, origin) => `${dayOf(time)}, ${clockOf(time, origin)}`;
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const aboutPeople = (count) => (count > 1 ? `About ${number(count)} people` : counted(count, "person", "people"));

function lengthOf(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function offsetOf(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

// `chance` is the model's estimate that a stranger would match someone in the gallery as well.
function sureness(chance, passes) {
  if (passes) return { level: "likely", word: chance < 0.002 ? "Very likely" : "Likely" };
  return chance <= 0.25 ? { level: "possible", word: "Possible" } : { level: "unlikely", word: "Unlikely" };
}

function chanceOf(chance) {
  if (chance > 0.5) return "Most strangers would match someone here this well.";
  const odds = chance < 0.001 ? "Fewer than 1 stranger in 1,000" : `About 1 stranger in ${number(+(1 / chance).toPrecision(chance < 0.1 ? 2 : 1))}`;
  return `${odds} would match someone here this well.`;
}
