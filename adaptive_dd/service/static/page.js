"use strict";
// Everything from the server goes into the page through textContent, so it stays text.
const $ = (id) => document.getElementById(id);
const shown = { picture: "", studies: "" };
let builtInFiles = {};

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if ($("token").value) headers.Authorization = `Bearer ${$("token").value}`;
  const method = body ? "POST" : "GET";
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) });
  if (response.status === 401) $("login").hidden = false;
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

const json = async (path, body) => (await call(path, body)).json();
const studyPath = () => `/studies/${location.hash.slice(1)}`;

function showError(error) {
  $("error").textContent = error.message;
  $("error").hidden = false;
}

function on(id, event, action) {
  $(id).addEventListener(event, (happened) => {
    happened.preventDefault();
    $("error").hidden = true;
    action().then(refresh).catch(showError);
  });
}

function base64(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.readAsDataURL(file);
  });
}

const number = (id) => ($(id).value ? Number($(id).value) : null);

async function submission() {
  const files = { ...builtInFiles };
  for (const file of $("files").files) files[file.name] = await base64(file);
  return {
    name: $("name").value || null,
    problem: $("problem").value,
    files_base64: files,
    trials: number("trials"),
    minutes: number("minutes"),
    score: $("score").value || null,
  };
}

function trialRow(trial, best) {
  const figure = (value) => value?.toExponential(1) ?? "-";
  const row = element("tr", "");
  const cells = [trial.number, trial.origin, trial.subdomains, trial.state];
  cells.push(trial.log10_theorem_bound?.toFixed(2) ?? "-");
  cells.push(...[trial.sharp_bound, trial.error_estimate, trial.error].map(figure));
  row.append(...cells.map((text) => element("td", text)));
  row.classList.toggle("best", trial.number === best?.number);
  return row;
}

async function showStudy() {
  const path = studyPath();
  const study = await json(path);
  const busy = ["queued", "running"].includes(study.status);
  $("study").hidden = false;
  $("title").textContent = study.study;
  $("status").textContent = study.status;
  $("verdict").textContent = study.verdict;
  $("warnings").replaceChildren(...study.warnings.map((text) => element("li", text)));
  $("trials-table").replaceChildren(...study.trials.map((trial) => trialRow(trial, study.best)));
  $("stop").disabled = !busy;
  $("resume").disabled = busy || study.status === "finished";
  $("download").disabled = $("picture").hidden = !study.best;
  const picture = study.best && `${path}/trials/${study.best.number}/picture?${study.best.seconds}`;
  if (picture && picture !== shown.picture) {
    URL.revokeObjectURL($("picture").src);
    $("picture").src = URL.createObjectURL(await (await call(picture)).blob());
    shown.picture = picture;
  }
}

async function refresh() {
  const { studies } = await json("/studies");
  if (JSON.stringify(studies) !== shown.studies) {
    shown.studies = JSON.stringify(studies);
    $("studies").replaceChildren(...studies.map((study) => {
      const item = element("li", ` ${study.status}, ${study.trials} trials`);
      item.prepend(Object.assign(element("a", study.study), { href: `#${encodeURIComponent(study.study)}` }));
      return item;
    }));
  }
  if (location.hash.length > 1) await showStudy();
}

async function loadProblems() {
  const { problems, mlflow } = await json("/problems");
  $("pick").replaceChildren($("pick").options[0], ...problems.map((name) => element("option", name)));
  $("mlflow").href = mlflow;
}

on("token", "change", loadProblems);
on("pick", "change", async () => {
  const picked = $("pick").value ? await json(`/problems/${$("pick").value}`) : {};
  $("problem").value = picked.problem ?? "";
  $("name").value = picked.name ?? "";
  builtInFiles = picked.files_base64 ?? {};
});
on("check", "click", async () => {
  $("findings").hidden = true;
  const found = await json("/check", await submission());
  const conditions = found.conditions.map((c) => `${c.text}: ${c.points} point(s)`);
  const warnings = found.warnings.map((text) => `warning: ${text}`);
  $("findings").textContent = [...found.equations, ...conditions, ...warnings].join("\n");
  $("findings").hidden = false;
});
on("form", "submit", async () => {
  location.hash = encodeURIComponent((await json("/studies", await submission())).study);
});
on("stop", "click", () => call(`${studyPath()}/stop`, {}));
on("resume", "click", () => call(`${studyPath()}/resume`, {}));
on("download", "click", async () => {
  const href = URL.createObjectURL(await (await call(`${studyPath()}/export`)).blob());
  Object.assign(element("a", ""), { href, download: `${$("title").textContent}.zip` }).click();
});

async function poll() {
  await refresh().catch(showError);
  setTimeout(poll, 1500);
}

window.addEventListener("hashchange", () => refresh().catch(showError));
loadProblems().catch(showError);
poll();
