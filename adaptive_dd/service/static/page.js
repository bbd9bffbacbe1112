// The page: the list of studies, and the view that the address names. `#NAME` is a study.
import { $, element, json, linkTo } from "./controls.js";
import { listExamples } from "./editor.js";
import { openStudy, refreshStudy } from "./study.js";

const POLL_MILLISECONDS = 1000;
let hasExamples = false;

function nameInAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1)) || null;
  } catch {
    return location.hash.slice(1);
  }
}

/** Update the list in place, newest first, so that a link keeps the focus. */
function listStudies(studies) {
  const items = new Map([...$("studies").children].map((item) => [item.dataset.name, item]));
  let next = null;
  for (const { study, status, trials } of studies) {
    let item = items.get(study);
    items.delete(study);
    if (!item) {
      item = element("li", {}, element("a", { href: linkTo(study) }, study, element("small")));
      item.dataset.name = study;
      $("studies").insertBefore(item, next);
    }
    item.firstChild.ariaCurrent = study === nameInAddress() ? "page" : null;
    item.querySelector("small").textContent = `${status}, ${trials} trial${trials === 1 ? "" : "s"}`;
    next = item;
  }
  for (const gone of items.values()) gone.remove();
  $("no-studies").hidden = studies.length > 0;
}

async function refresh() {
  try {
    if (!hasExamples) listExamples((await json("/problems")).problems);
    hasExamples = true;
    listStudies((await json("/studies")).studies);
    await refreshStudy();
    $("connection").hidden = $("login").hidden = true;
  } catch (error) {
    const needsToken = error.status === 401;
    $("login").hidden = !needsToken;
    $("connection").hidden = needsToken && !sessionStorage.getItem("token");
    $("connection").textContent = needsToken ? "That is not the token." : error.message;
  }
}

function showView(notice) {
  const name = nameInAddress();
  document.title = `${name ?? "New study"}: adaptive-dd`;
  $("editor").hidden = name !== null;
  $("study").hidden = name === null;
  $("notice").hidden = !notice;
  $("notice").textContent = notice ?? "";
  openStudy(name);
}

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

window.addEventListener("hashchange", (event) => {
  showView(event.detail);
  document.querySelector("main > :not([hidden]) h1").focus();
  refresh();
});
$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  refresh();
});
for (const button of document.querySelectorAll("dialog .cancel")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
showView();
poll();
