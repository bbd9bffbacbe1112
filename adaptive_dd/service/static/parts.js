// The parts of a study that take seconds to make: its problem, and its pictures.
import { $, areValid, call, clearErrors, element, json, showError } from "./controls.js";
import { showMap } from "./subdomains.js";

const RETRY_MILLISECONDS = 4000;
const SECTIONS = ["answer", "trust", "partition"];
const isNarrow = () => matchMedia("(max-width: 36rem)").matches;
export const isBusy = ({ status }) => status === "queued" || status === "running";

export function clearParts() {
  for (const id of ["solution", "quality", "map", "source"]) $(id).hidden = true;
  for (const id of ["solution-picture", "picture", "map-picture"]) $(id).removeAttribute("src");
  for (const section of SECTIONS) $(`pictures-${section}`).replaceChildren();
}

function showProblem({ problem, fields, outputs, time }) {
  $("source-text").textContent = problem;
  $("source").hidden = false;
  const options = [...fields.map((name) => new Option(name)), ...outputs.map(({ name, text }) => new Option(`${name} = ${text}`, name))];
  $("field").replaceChildren(...options);
  $("field").parentElement.hidden = options.length < 2;
  $("time").parentElement.hidden = !time;
  $("time").value = "";
  if (!time) return;
  [$("time").min, $("time").max] = time.range;
  $("time-label").textContent = `At ${time.name} (${time.range.map((end) => Number(end.toPrecision(4))).join(" to ")})`;
}

function showCaptions(study, { pictures }) {
  for (const section of SECTIONS) {
    $(`pictures-${section}`).replaceChildren(...pictures.filter((each) => each.section === section).map(({ key, caption }) => (
      element("figure", { id: `figure-${key}` }, element("img", { alt: caption }), element("figcaption", {}, caption))
    )));
  }
  study.pictures = pictures;
}

/** Yield what is wanted now, the most wanted first. Each part is fetched again when its stamp changes. */
function* partsOf(study) {
  const stamp = JSON.stringify(study.best);
  const narrow = `narrow=${isNarrow()}`;
  const data = (frame, route, stamp, show) => ({ frame, path: study.path + route, stamp, get: json, show });
  const picture = (frame, route, stamp) => ({
    ...data(frame, route, stamp, (content) => {
      const image = frame.querySelector("img");
      URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(content);
    }),
    get: async (path) => (await call(path)).blob(),
  });
  yield data($("source"), "/problem", "", showProblem);
  if (!study.best) return;
  // Drawing takes a core, which a running search has better use for. A trial's own picture is cheap.
  $("quality").hidden = !isBusy(study);
  if (isBusy(study)) return yield picture($("quality"), `/trials/${study.best.number}/picture`, stamp);
  const choice = new URLSearchParams(Object.entries({ field: $("field").value, time: $("time").value }).filter(([, value]) => value));
  if ($("time").checkValidity()) yield picture($("solution"), `/picture?${choice}&${narrow}`, stamp);
  yield data($("pictures-answer"), "/pictures", study.revision, (found) => showCaptions(study, found));
  for (const { key } of study.pictures ?? []) yield picture($(`figure-${key}`), `/pictures/${key}?${narrow}`, study.revision);
  if (study.best.subdomains > 1) yield data($("map"), `/subdomains?${narrow}`, stamp, showMap);
  else $("map").hidden = true;
}

/** Fetch what is missing, one request at a time: each may need a process of its own. */
export async function showParts(study) {
  const isDue = ({ frame, path, stamp }) => {
    const last = study.fetched.get(frame);
    return last?.version !== path + stamp || last.retry < Date.now();
  };
  for (let part; study.isShown && !study.isFetching && (part = [...partsOf(study)].find(isDue)); ) {
    const { frame, path, stamp, get, show } = part;
    const outcome = { version: path + stamp, retry: Infinity };
    study.isFetching = true;
    frame.ariaBusy = "true";
    try {
      const found = await get(path);
      if (!study.isShown) return;
      $(`${frame.id}-error`)?.remove();
      frame.hidden = false;
      await show(found);
    } catch (error) {
      const mayPass = !error.status || [401, 429].includes(error.status) || error.status >= 500;
      if (mayPass) outcome.retry = Date.now() + RETRY_MILLISECONDS;
      const message = error.message + (mayPass ? " Trying again…" : "");
      if (study.isShown && error.status !== 404) showError(frame, message, { quietly: true });
    } finally {
      study.fetched.set(frame, outcome);
      study.isFetching = false;
      frame.ariaBusy = null;
    }
  }
}

$("solution").addEventListener("change", () => {
  clearErrors($("solution"));
  areValid([$("time")]);
});
