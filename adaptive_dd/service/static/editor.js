// The form for a new study. What is typed survives a reload and a visit to another study.
import { attach, attachOnly, attachedInBase64, attachedNames, restoreAttachments } from "./attachments.js";
import { $, areValid, clearErrors, element, json, linkTo, once, showError, valuesOf } from "./controls.js";
import { sourceEditor } from "./source.js";

const AIMS = {
  solution: ["tolerance"],
  partition: ["subdomains", "depth", "width", "optimizer", "epochs"],
};
const INPUTS = ["name", "trials", "minutes", "score", ...Object.values(AIMS).flat()];
const form = $("editor");
const source = sourceEditor($("problem-frame"), "problem", () => changed(true));
let version = 0; // It counts the changes that make a Check stale.
let isRestored = false;

const aim = () => form.elements.aim.value;

function changed(outdatesTheCheck) {
  if (!isRestored) return;
  clearErrors(form);
  for (const each of Object.keys(AIMS)) $(`for-${each}`).hidden = $(`for-${each}`).disabled = each !== aim();
  const typed = Object.fromEntries(INPUTS.map((id) => [id, $(id).value]));
  sessionStorage.setItem("draft", JSON.stringify({ ...typed, aim: aim(), problem: source.value }));
  if (!outdatesTheCheck) return;
  version += 1;
  $("understood").hidden = true;
}

async function submission() {
  if (!source.value.trim()) throw Object.assign(new Error("Type a problem, or start from an example."), { status: 422 });
  const asked = valuesOf(["name", "trials", "minutes", "score", ...AIMS[aim()]]);
  return { ...asked, problem: source.value, files_base64: await attachedInBase64() };
}

function refusedProblem(message) {
  const note = showError($("problem-frame"), message);
  const line = source.pointAt(message);
  if (!line) return;
  const jump = element("button", { type: "button" }, `Go to line ${line}`);
  jump.addEventListener("click", () => source.pointAt(message));
  note.append(" ", jump);
}

function refused(error) {
  const aboutFiles = error.status === 413 || error.key?.startsWith("files") || /was not supplied/.test(error.message);
  if (aboutFiles) showError($("files"), error.message);
  else if (INPUTS.includes(error.key)) showError($(error.key), error.message);
  else if (error.status !== 422) showError($("submit").parentElement, error.message);
  else refusedProblem(error.message);
}

async function check() {
  clearErrors(form);
  if (!areValid($(`for-${aim()}`).elements)) return;
  const body = await submission();
  const asked = version;
  const isStale = () => asked !== version;
  const found = await json("/preview", "POST", body).catch((error) => isStale() || Promise.reject(error));
  if (isStale()) return check();
  $("findings").innerHTML = found.html;
  $("domain").src = `data:image/png;base64,${found.picture}`;
  $("understood").hidden = false;
  // Whoever has gone back to typing keeps the focus.
  if (document.activeElement === $("check")) $("understood").querySelector("h2").focus({ preventScroll: true });
  $("check").scrollIntoView();
}

async function search() {
  clearErrors(form);
  const body = await submission();
  if (areValid(form.querySelectorAll("input, select"))) location.hash = linkTo((await json("/studies", "POST", body)).study);
}

function mayReplace() {
  const typed = source.value.trim();
  const example = JSON.parse(sessionStorage.getItem("example")) ?? { text: "", files: [] };
  const ownFiles = attachedNames().some((name) => !example.files.includes(name));
  if (!ownFiles && (!typed || typed === example.text)) return true;
  const dialog = $("replace-dialog");
  dialog.returnValue = "kept";
  dialog.querySelector("form").onsubmit = () => dialog.close("replaced");
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "replaced");
  });
}

async function useExample() {
  clearErrors(form);
  if (!$("pick").value) throw new Error("Choose an example first.");
  if (!(await mayReplace())) return;
  const example = await json(`/problems/${$("pick").value}`);
  $("name").value = example.name;
  source.value = example.problem;
  await attachOnly(example.files_base64);
  sessionStorage.setItem("example", JSON.stringify({ text: source.value.trim(), files: attachedNames() }));
}

const XPINN_EXAMPLES = ["wave", "convection", "peak", "shock", "front"];

export function listExamples(names) {
  const group = (label, own) => element("optgroup", { label }, ...own.map((name) => element("option", {}, name)));
  const forXpinn = XPINN_EXAMPLES.filter((name) => names.includes(name));
  $("pick").replaceChildren(
    $("pick").options[0],
    group("Where to cut your XPINN", forXpinn),
    group("Solve to high accuracy", names.filter((name) => !forXpinn.includes(name))),
  );
}

const draft = JSON.parse(sessionStorage.getItem("draft")) ?? {};
for (const id of INPUTS) $(id).value = draft[id] ?? $(id).value;
form.elements.aim.value = draft.aim ?? aim();
source.value = draft.problem ?? "";
isRestored = true;
changed(true);
const aboutFiles = (error) => showError($("files"), error.message);
restoreAttachments(() => changed(true)).catch(aboutFiles);
form.addEventListener("input", ({ target }) => {
  if (target.matches("input, select")) changed(target.name === "aim" || AIMS.partition.includes(target.id));
});
$("files").addEventListener("change", () => {
  attach([...$("files").files]).catch(aboutFiles);
  $("files").value = ""; // The list below holds them, and the same file may be chosen again.
});
$("use").addEventListener("click", once($("use"), useExample, (error) => showError($("use").parentElement, error.message)));
$("check").addEventListener("click", once($("check"), check, refused));
form.addEventListener("submit", once($("submit"), search, refused));
