// The form for a new study. What is typed survives a reload and a visit to another study.
import { $, areValid, clearErrors, element, json, limits, linkTo, once, showError } from "./controls.js";

const KEPT = ["problem", "name", "trials", "minutes", "tolerance", "score"];
const form = $("editor");
const files = new Map(JSON.parse(sessionStorage.getItem("files")) ?? []); // Name to base64.
let reading = Promise.resolve();

function changed() {
  for (const id of KEPT) sessionStorage.setItem(id, $(id).value);
}

function filesChanged() {
  clearErrors(form);
  $("understood").hidden = true;
  try {
    sessionStorage.setItem("files", JSON.stringify([...files]));
  } catch {
    sessionStorage.removeItem("files"); // Too large to keep: after a reload the list is empty.
  }
  $("file-list").replaceChildren(...[...files.keys()].map((name) => {
    const remove = element("button", { type: "button", ariaLabel: `Remove ${name}` }, "Remove");
    remove.addEventListener("click", () => {
      files.delete(name);
      filesChanged();
      $("files").focus();
    });
    return element("li", {}, element("code", {}, name), remove);
  }));
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

async function addFiles(chosen) {
  for (const file of chosen) files.set(file.name, await base64(file));
  filesChanged();
}

async function problem() {
  await reading;
  return { name: $("name").value || null, problem: $("problem").value, files_base64: Object.fromEntries(files) };
}

/** Select what a message points to in the problem: the line that it numbers, or what it quotes. */
function pointAt(message) {
  const text = $("problem").value;
  const line = message.includes("TOML") && text.split("\n")[message.match(/at line (\d+)/)?.[1] - 1];
  const quoted = [...message.matchAll(/`([^`]+?)(\.\.\.)?`/g)].map((match) => match[1]);
  const found = [line, ...quoted].find((piece) => piece && text.includes(piece));
  if (found) $("problem").setSelectionRange(text.indexOf(found), text.indexOf(found) + found.length);
}

function refused(error) {
  const aboutFiles = error.status === 413 || error.key?.startsWith("files") || /was not supplied/.test(error.message);
  if (aboutFiles) showError($("files"), error.message);
  else if (KEPT.includes(error.key)) showError($(error.key), error.message);
  else if (error.status !== 422) showError($("submit").parentElement, error.message);
  else {
    showError($("problem"), error.message);
    pointAt(error.message);
  }
}

async function check() {
  clearErrors(form);
  if (!areValid([$("problem")])) return;
  const { html, picture } = await json("/preview", "POST", await problem());
  $("findings").innerHTML = html;
  $("domain").src = `data:image/png;base64,${picture}`;
  await $("domain").decode();
  $("understood").hidden = false;
  $("understood").querySelector("h2").focus({ preventScroll: true });
  $("check").scrollIntoView();
}

async function search() {
  clearErrors(form);
  if (!areValid(form.elements)) return;
  const body = { ...(await problem()), ...limits(""), score: $("score").value || null };
  location.hash = linkTo((await json("/studies", "POST", body)).study);
}

function mayReplace() {
  const typed = $("problem").value.trim();
  const example = JSON.parse(sessionStorage.getItem("example")) ?? { text: "", files: [] };
  const ownFiles = [...files.keys()].some((name) => !example.files.includes(name));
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
  $("problem").value = example.problem;
  $("name").value = example.name;
  files.clear();
  for (const entry of Object.entries(example.files_base64)) files.set(...entry);
  sessionStorage.setItem("example", JSON.stringify({ text: $("problem").value.trim(), files: [...files.keys()] }));
  changed();
  filesChanged();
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

for (const id of KEPT) $(id).value = sessionStorage.getItem(id) ?? "";
filesChanged();
form.addEventListener("input", ({ target }) => {
  clearErrors(form);
  if (target === $("problem")) $("understood").hidden = true;
  changed();
});
$("files").addEventListener("change", () => {
  const chosen = [...$("files").files];
  $("files").value = ""; // The list below holds them, and the same file may be chosen again.
  reading = reading.then(() => addFiles(chosen)).catch((error) => showError($("files"), error.message));
});
$("use").addEventListener("click", once($("use"), useExample, (error) => showError($("use").parentElement, error.message)));
$("check").addEventListener("click", once($("check"), check, refused));
form.addEventListener("submit", once($("submit"), search, refused));
