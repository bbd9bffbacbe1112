// The data files of a new study. They survive a reload: this tab lists them, and IndexedDB holds them.
import { $, element } from "./controls.js";
import { kept } from "./vendor.js";

const MOST_BYTES = 20e6;
const KEPT_MILLISECONDS = 7 * 24 * 3600e3; // A closed tab cannot tidy up, so its files expire.
const files = new Map(); // Name to { key, blob }.
let pending = Promise.resolve();
let onChange = () => {};

/** Run changes in the order in which they were asked for. */
function inTurn(change) {
  const done = pending.then(change).finally(show);
  pending = done.catch(() => {});
  return done;
}

function show() {
  sessionStorage.setItem("attached", JSON.stringify([...files].map(([name, { key }]) => [name, key])));
  $("file-list").replaceChildren(...[...files.keys()].map((name) => {
    const button = element("button", { type: "button", ariaLabel: `Remove ${name}` }, "Remove");
    button.addEventListener("click", () => inTurn(() => remove(name)).then(() => $("files").focus()));
    return element("li", {}, element("code", {}, name), button);
  }));
  onChange();
}

async function remove(name) {
  const { key } = files.get(name) ?? {};
  files.delete(name);
  if (key) await kept.del(key);
}

async function add(name, content) {
  const others = [...files].filter(([other]) => other !== name);
  const total = others.reduce((sum, [, { blob }]) => sum + blob.size, content.size);
  if (total > MOST_BYTES) {
    const megabytes = (Math.ceil(total / 1e5) / 10).toFixed(1);
    throw new Error(`With \`${name}\` the files come to ${megabytes} MB, and the limit is ${MOST_BYTES / 1e6} MB.`);
  }
  // A copy, since the file itself can no longer be read once it has been saved again.
  const file = { key: `${Date.now()} ${Math.random()}`, blob: new Blob([await content.arrayBuffer()]) };
  await remove(name);
  files.set(name, file);
  await kept.set(file.key, file.blob).catch(() => {
    throw new Error(`\`${name}\` is attached, but the browser has no room to keep it through a reload.`);
  });
}

function base64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

export const attachedNames = () => [...files.keys()];

export function attach(chosen) {
  return inTurn(async () => {
    for (const file of chosen) await add(file.name.normalize(), file);
  });
}

/** Put these files, from name to base64, in the place of all others. */
export function attachOnly(encoded) {
  return inTurn(async () => {
    for (const name of attachedNames()) await remove(name);
    for (const [name, text] of Object.entries(encoded)) {
      await add(name, new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]));
    }
  });
}

export async function attachedInBase64() {
  await pending;
  return Object.fromEntries(await Promise.all([...files].map(async ([name, { blob }]) => [name, await base64(blob)])));
}

/** Take up the files from before a reload. `changed` hears of every change from then on. */
export function restoreAttachments(changed) {
  onChange = changed;
  return inTurn(async () => {
    for (const [name, key] of JSON.parse(sessionStorage.getItem("attached")) ?? []) {
      const blob = await kept.get(key);
      if (blob) files.set(name, { key, blob });
    }
    await kept.delMany((await kept.keys()).filter((key) => parseInt(key) < Date.now() - KEPT_MILLISECONDS));
  });
}
