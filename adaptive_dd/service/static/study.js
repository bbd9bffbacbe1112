// One study: its progress, the account of its result, and what can be done to it.
import { $, areValid, call, clearErrors, element, json, linkTo, once, showError, valuesOf } from "./controls.js";
import { clearParts, isBusy, showParts } from "./parts.js";

const MORE_TRIALS = 12;

/** The study on show, and what has been fetched of it. Answers about any other are dropped. */
let shown = null;
const downloading = new Set();

const setText = (id, text) => $(id).textContent === text || ($(id).textContent = text);

export function openStudy(name) {
  if (shown) shown.isShown = false;
  const path = `/studies/${encodeURIComponent(name)}`;
  shown = name === null ? null : { name, path, html: {}, fetched: new Map(), isShown: true };
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  clearErrors($("study"));
  clearParts();
  setText("title", name ?? "");
  $("study-body").hidden = true;
  $("remark").replaceChildren();
  $("mlflow").href = `/mlflow${linkTo(name)}`;
}

/** Replace a part of the account, and keep what was unfolded, scrolled and focused within it. */
function replaceHtml(container, html) {
  const before = [...container.querySelectorAll("[id]")].map(({ id, open, scrollLeft }) => ({ id, open, scrollLeft }));
  const focused = container.contains(document.activeElement) && document.activeElement.id;
  container.innerHTML = html;
  for (const { id, ...state } of before) Object.assign($(id) ?? {}, state);
  if (focused) $(focused)?.focus({ preventScroll: true });
}

function showProgress(study) {
  const { status, text, share, best } = study;
  setText("status", status);
  $("status").dataset.status = status;
  setText("progress-text", text);
  $("progress").hidden = status !== "running";
  if (share === null) $("progress").removeAttribute("value");
  else $("progress").value = share;
  const busy = isBusy(study);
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
      for (const key of ["answer", "trust", "partition"]) {
        const html = account.sections[key] ?? "";
        if (html !== study.html[key]) replaceHtml($(`account-${key}`), (study.html[key] = html));
      }
    }
    showProgress(study);
    $("title-error")?.remove();
    $("study-body").hidden = false;
    showParts(study);
  } catch (error) {
    if (error.status !== 404) throw error;
    if (study !== shown || study.isLeaving || $("title-error")) return;
    $("study-body").hidden = true;
    showError($("title"), "There is no study of this name. It may have been renamed or deleted.");
  }
}

function onAction(id, action) {
  const act = async () => {
    $("actions-error")?.remove();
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
  // Once the request is under way it cannot be taken back, so the dialog does not offer that.
  const mayCancel = (may) => {
    form.querySelector(".cancel").disabled = !may;
    dialog.setAttribute("closedby", may ? "closerequest" : "none");
  };
  const act = async () => {
    clearErrors(form);
    if (!areValid(form.elements)) return;
    mayCancel(false);
    await Promise.resolve().then(action).finally(() => mayCancel(true));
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

async function resume(limits) {
  const { note } = await json(`${shown.path}/resume`, "POST", limits);
  if (note) throw new Error(note);
}

/** Several studies may be packed at once. A browser may block a save that comes late, so a link stays. */
async function download() {
  const study = shown;
  const remark = (...parts) => study.name === shown?.name && $("remark").replaceChildren(...parts);
  remark(`Packing ${study.name}.zip…`);
  if (downloading.has(study.name)) return;
  downloading.add(study.name);
  try {
    // A recipe comes with the script that trains it, unless no script can hold the problem.
    const bundle = () => call(`${study.path}/export`);
    const answer = study.best.has_recipe ? call(`${study.path}/export?format=xpinn`).catch(bundle) : bundle();
    const href = URL.createObjectURL(await (await answer).blob());
    const link = element("a", { href, download: `${study.name}.zip` }, `${study.name}.zip`);
    remark("If your browser has not saved it: ", link);
    link.click();
  } catch (error) {
    remark();
    showError($("actions"), error.message);
  } finally {
    downloading.delete(study.name);
  }
}

onAction("stop", () => call(`${shown.path}/stop`, "POST"));
onAction("resume", resume);
$("download").addEventListener("click", download);
onDialog("extend", () => {
  $("extend-trials").min = shown.trials + 1;
  $("extend-trials").value = Math.max(shown.trials, shown.wanted) + MORE_TRIALS;
}, () => {
  const asked = valuesOf(["trials", "minutes", "tolerance"], "extend-");
  if (!asked.trials && !asked.minutes) throw new Error("Give more trials, or some minutes.");
  return resume(asked);
});
onDialog("rename", () => ($("rename-name").value = shown.name), () => {
  const { name } = valuesOf(["name"], "rename-");
  return leave("PATCH", { name }, linkTo(name), `Renamed ${shown.name} to ${name}.`);
});
onDialog("delete", () => setText("delete-title", `Delete ${shown.name}?`), () => leave("DELETE", undefined, "#", `Deleted ${shown.name}.`));
$("solution").addEventListener("change", () => showParts(shown));
