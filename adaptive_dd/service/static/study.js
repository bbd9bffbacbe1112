// One study: its progress, the account of its result, its pictures, and what can be done to it.
import { $, areValid, call, clearErrors, element, json, limits, linkTo, once, showError } from "./controls.js";

/** The study on show, and what has been fetched of it. Answers about any other are dropped. */
let shown = null;

const setText = (id, text) => $(id).textContent === text || ($(id).textContent = text);
const isBusy = (status) => status === "queued" || status === "running";

export function openStudy(name) {
  shown = name === null ? null : { name, path: `/studies/${encodeURIComponent(name)}`, html: {} };
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  clearErrors($("study"));
  setText("title", name ?? "");
  $("study-body").hidden = $("solution").hidden = $("quality").hidden = $("source").hidden = true;
  for (const id of ["solution-picture", "picture"]) $(id).removeAttribute("src");
  $("mlflow").removeAttribute("href");
}

/** Replace a part of the account, and keep what was unfolded, scrolled and focused within it. */
function replaceHtml(container, html) {
  const before = [...container.querySelectorAll("[id]")].map(({ id, open, scrollLeft }) => ({ id, open, scrollLeft }));
  const focused = container.contains(document.activeElement) && document.activeElement.id;
  container.innerHTML = html;
  for (const { id, ...state } of before) Object.assign($(id) ?? {}, state);
  if (focused) $(focused)?.focus({ preventScroll: true });
}

/** Load a picture, unless `stamp` says that the image shows it already. */
async function showPicture(study, id, path, stamp) {
  const image = $(id);
  if (study[id] === path + stamp) return;
  study[id] = path + stamp;
  const isCurrent = () => study === shown && study[id] === path + stamp;
  image.ariaBusy = "true";
  try {
    const content = await (await call(path)).blob();
    if (!isCurrent()) return;
    clearErrors(image.parentElement);
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(content);
  } catch (error) {
    if (isCurrent()) showError(image, error.message);
  } finally {
    if (isCurrent()) image.ariaBusy = null;
  }
}

function showSolution(study) {
  const choice = new URLSearchParams({ field: $("field").value });
  if ($("time").value) choice.set("time", $("time").value);
  return showPicture(study, "solution-picture", `${study.path}/picture?${choice}`, study.stamp);
}

async function showProblem(study) {
  const { problem, fields, time } = await json(`${study.path}/problem`);
  if (study !== shown) return;
  setText("source-text", problem);
  $("source").hidden = false;
  $("field").replaceChildren(...fields.map((name) => element("option", {}, name)));
  $("field").parentElement.hidden = fields.length < 2;
  $("time").parentElement.hidden = !time;
  $("time").value = "";
  if (!time) return;
  [$("time").min, $("time").max] = time.range;
  setText("time-label", `At ${time.name} (${time.range.map((end) => Number(end.toPrecision(4))).join(" to ")})`);
}

/** Fetch what takes seconds, one request at a time: each may need a process of its own. */
async function showSlowParts(study) {
  if (!study.hasProblem) await showProblem(study);
  study.hasProblem = true;
  if (study !== shown || !study.best) return;
  $("quality").hidden = false;
  // Drawing the solution takes a core, which a running search has better use for.
  $("solution").hidden = isBusy(study.status);
  await showPicture(study, "picture", `${study.path}/trials/${study.best.number}/picture`, study.stamp);
  if (study === shown && !isBusy(study.status)) await showSolution(study);
  if (study !== shown || $("mlflow").href.includes("/runs")) return;
  const { url } = await json(`${study.path}/mlflow`);
  if (study === shown) $("mlflow").href = url;
}

function showProgress({ status, text, share }, best) {
  setText("status", status);
  $("status").dataset.status = status;
  setText("progress-text", text);
  $("progress").hidden = status !== "running";
  if (share === null) $("progress").removeAttribute("value");
  else $("progress").value = share;
  const busy = isBusy(status);
  const offered = { stop: busy, resume: !busy && status !== "finished", extend: !busy, download: best, rename: !busy, delete: !busy };
  const hadFocus = Object.keys(offered).find((id) => $(id) === document.activeElement);
  for (const [id, isOffered] of Object.entries(offered)) $(id).hidden = !isOffered;
  $("mlflow").hidden = !best;
  if (hadFocus && !offered[hadFocus]) $("actions").querySelector("button:not([hidden])").focus({ preventScroll: true });
}

export async function refreshStudy() {
  const study = shown;
  if (!study) return;
  try {
    const progress = await json(`${study.path}/progress`);
    const account = progress.revision !== study.revision && (await json(`${study.path}/account`));
    if (study !== shown) return;
    Object.assign(study, progress);
    if (account) {
      study.best = account.best;
      study.stamp = JSON.stringify(account.best);
      for (const key of ["answer", "trust", "partition"]) {
        const html = account.sections[key] ?? "";
        if (html !== study.html[key]) replaceHtml($(`account-${key}`), (study.html[key] = html));
      }
      study.slow = (study.slow ?? Promise.resolve())
        .then(() => showSlowParts(study))
        .catch((error) => study === shown && error.status !== 404 && showError($("actions"), error.message));
    }
    showProgress(progress, study.best);
    $("title-error")?.remove();
    $("study-body").hidden = false;
  } catch (error) {
    if (error.status !== 404) throw error;
    if (study !== shown || study.isLeaving || $("title-error")) return;
    $("study-body").hidden = true;
    showError($("title"), "There is no study of this name. It may have been renamed or deleted.");
  }
}

function onAction(id, action) {
  const act = async () => {
    clearErrors($("study"));
    await action();
    await refreshStudy();
  };
  $(id).addEventListener("click", once($(id), act, (error) => showError($("actions"), error.message)));
}

/** Let the button `id` open its dialog after `prepare`, and the dialog's form call `action`. */
function onDialog(id, prepare, action) {
  const dialog = $(`${id}-dialog`);
  const form = dialog.querySelector("form");
  const buttons = form.querySelector(".buttons");
  $(id).addEventListener("click", () => {
    clearErrors(form);
    form.reset();
    prepare();
    dialog.showModal();
    form.querySelector("input")?.select();
  });
  const act = async () => {
    clearErrors(form);
    if (!areValid(form.elements)) return;
    await action();
    dialog.close();
    await refreshStudy();
  };
  form.addEventListener("input", () => clearErrors(form));
  form.addEventListener("submit", once(buttons.lastElementChild, act, (error) => {
    showError($(`${id}-${error.key}`) ?? buttons, error.message);
  }));
}

/** Rename or delete the study, and go on to `hash`. Its old address leaves the history. */
async function leave(method, body, hash, done) {
  const study = shown;
  study.isLeaving = true;
  const { warnings } = await json(study.path, method, body).finally(() => (study.isLeaving = false));
  history.replaceState(null, "", hash);
  const behind = warnings.length ? " MLflow could not be reached, and will follow when it is next used." : "";
  window.dispatchEvent(new CustomEvent("hashchange", { detail: done + behind }));
}

onAction("stop", () => call(`${shown.path}/stop`, "POST"));
onAction("resume", () => call(`${shown.path}/resume`, "POST"));
onAction("download", async () => {
  const { name, path } = shown;
  const href = URL.createObjectURL(await (await call(`${path}/export`)).blob());
  element("a", { href, download: `${name}.zip` }).click();
});
onDialog("extend", () => {
  $("extend-trials").min = shown.trials + 1;
  $("extend-trials").value = shown.trials + 12;
}, () => {
  const asked = limits("extend-");
  if (!asked.trials && !asked.minutes) throw new Error("Give more trials, or some minutes.");
  return call(`${shown.path}/resume`, "POST", asked);
});
onDialog("rename", () => ($("rename-name").value = shown.name), () => {
  const name = $("rename-name").value;
  return leave("PATCH", { name }, linkTo(name), `Renamed ${shown.name} to ${name}.`);
});
onDialog("delete", () => {}, () => leave("DELETE", undefined, "#", `Deleted ${shown.name}.`));
$("solution").addEventListener("change", () => {
  clearErrors($("solution"));
  if (areValid([$("time")])) showSolution(shown);
});
