// The app's `gallery`: the HTTP API. The token stays in this origin's storage, and travels only as a header.
const TOKEN = "qareid token", MOST_KEPT = 1500, STATUS_LIFE = 1000;
const keptPictures = new Map();
let lastStatus = null;

async function ask(path, { method = "GET", query = {}, json, form } = {}) {
  const given = (fields) => Object.entries(fields).filter(([, value]) => value || value === 0);
  const token = localStorage.getItem(TOKEN), headers = token ? { Authorization: `Bearer ${token}` } : {};
  let body;
  if (json) [body, headers["Content-Type"]] = [JSON.stringify(json), "application/json"];
  for (const [name, value] of given(form ?? {})) (body ??= new FormData()).append(name, value);
  const response = await fetch(`api/${path}?${new URLSearchParams(given(query))}`, { method: body ? "POST" : method, headers, body })
    .catch(() => Promise.reject(new Error("the service cannot be reached")));
  if (response.ok) return response;
  if (response.status === 401) signIn();
  const { detail } = await response.json().catch(() => ({ detail: `the service answers with status ${response.status}` }));
  throw Object.assign(new Error(detail), { status: response.status });
}

const call = async (path, options) => (await ask(path, options)).json();
const blobAddress = async (response) => URL.createObjectURL(await response.blob());

async function listing(kind, query) {
  const response = await ask(kind, { query });
  return { items: (await response.json())[kind], total: Number(response.headers.get("X-Total-Count")) };
}

function dropPicture(path) {
  keptPictures.get(path)?.then(URL.revokeObjectURL, () => {});
  keptPictures.delete(path);
}

function pictureAt(path) {
  if (keptPictures.size > MOST_KEPT) dropPicture(keptPictures.keys().next().value);
  if (!keptPictures.has(path)) keptPictures.set(path, ask(path).then(blobAddress, () => void keptPictures.delete(path)));
  return keptPictures.get(path);
}

const gallery = {
  crop: (key) => pictureAt(`sightings/${key}/crop`),
  portrait: (identifier) => pictureAt(`people/${identifier}/portrait`),
  people: (query) => listing("people", query),
  visits: (query) => listing("visits", query),
  person: (identifier) => call(`people/${encodeURIComponent(identifier)}`),
  sighting: (key) => call(`sightings/${Number(key)}`),

  status() {
    if (!lastStatus || performance.now() > lastStatus.until) lastStatus = { until: performance.now() + STATUS_LIFE, answer: call("status") };
    return lastStatus.answer;
  },

  // The whole picture with the person outlined. Null if the crop is all that there is.
  async frame({ sighting, kind, box: [left, top, right, bottom] }) {
    if (!["still", "clip"].includes(kind)) return null;
    const response = await ask(`sightings/${sighting}/frame`).catch((error) => error);
    if (response instanceof Error) return note(`The whole picture cannot be shown: ${response.message}.`);
    const [width, height] = response.headers.get("X-Frame-Size").split("x").map(Number), src = await blobAddress(response);
    if (right - left >= width && bottom - top >= height) return URL.revokeObjectURL(src);
    const share = (part, whole) => `${(100 * part) / whole}%`;
    const outline = { left: share(left, width), top: share(top, height), width: share(right - left, width), height: share(bottom - top, height) };
    return element("div", {}, element("img", { src, alt: "The whole picture", onload: () => URL.revokeObjectURL(src) }), element("i", { style: outline }));
  },
};

function forgetAnswers() {
  lastStatus = null;
  for (const path of keptPictures.keys()) dropPicture(path);
}

function signIn() {
  if (document.querySelector(".sign-in")) return;
  const input = element("input", { type: "password", required: true, autocomplete: "current-password", id: "token" });
  const refused = localStorage.getItem(TOKEN) !== null;
  localStorage.removeItem(TOKEN);
  const submit = (event) => {
    event.preventDefault();
    localStorage.setItem(TOKEN, input.value.replace(/[^ -~]/g, "").trim());
    location.reload();
  };
  fill(document.body, element("form.card.sign-in", { onsubmit: submit },
    element("h1", {}, "qareid"),
    note("Open the link that “qareid serve” printed, or paste its token: QAREID_TOKEN, or else the file “token” in the gallery’s folder."),
    refused && element("p.notice", { role: "alert" }, "That token was not accepted."),
    element("label", { for: "token" }, "Token"), input, element("button.primary", {}, "Sign in")));
  input.focus();
}

function signOut() {
  localStorage.removeItem(TOKEN);
  location.reload();
}

function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return false;
  localStorage.setItem(TOKEN, decodeURIComponent(location.hash.slice("#token=".length)));
  history.replaceState(null, "", "#/");
  return true;
}
