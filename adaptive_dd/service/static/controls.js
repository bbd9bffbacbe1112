// What both views need: calls to the service, errors beside their cause, and work that runs once.
// Text goes into the page through textContent. The only HTML is what the service has escaped.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Call the service. A refusal is thrown with its `status`, and the `key` that is at fault. */
export async function call(path, method = "GET", body = undefined) {
  const headers = { "Content-Type": "application/json" };
  const token = sessionStorage.getItem("token");
  // A header holds bytes, so a token in any script is sent as UTF-8.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.ok) return response;
  const { detail, key } = await response.json().catch(() => ({}));
  const message = detail ?? `The service failed with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, key });
}

export const json = async (...request) => (await call(...request)).json();

export function clearErrors(within) {
  for (const note of within.querySelectorAll(".error")) note.remove();
  for (const control of within.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

/**
 * Show a message just below `cause`, and return it. Unless that is done `quietly`, it is brought
 * into view, and a control takes the focus.
 */
export function showError(cause, message, { quietly } = {}) {
  const parts = message.split(/`([^`]+)`/).map((part, k) => (k % 2 ? element("code", {}, part) : part));
  const note = element("p", { className: "error", role: "alert", id: `${cause.id}-error` }, ...parts);
  $(note.id)?.remove();
  cause.after(note);
  if (quietly) return note;
  if (cause.matches("input, select")) {
    cause.setAttribute("aria-invalid", "true");
    cause.setAttribute("aria-describedby", note.id);
    cause.focus({ preventScroll: true });
  }
  note.scrollIntoView({ block: "nearest" });
  return note;
}

/** Tell whether the browser accepts each control, and show the first that it does not. */
export function areValid(controls) {
  const wrong = [...controls].find((control) => !control.checkValidity());
  if (wrong) showError(wrong, wrong.validationMessage);
  return !wrong;
}

/**
 * Return a handler that runs `action`, unless it is still running. The button is marked busy
 * rather than disabled, which would take the focus from it. `onError` is given what is thrown.
 */
export function once(button, action, onError) {
  return async (event) => {
    event.preventDefault();
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      onError(error);
    } finally {
      button.ariaBusy = null;
    }
  };
}

/** Return what is in the inputs whose ids are `prefix` and a key, as the service takes it. */
export function valuesOf(keys, prefix = "") {
  const value = ({ type, value }) => (type === "number" ? Number(value) : value.trim());
  return Object.fromEntries(keys.map((key) => [key, $(prefix + key).value ? value($(prefix + key)) : null]));
}

export const linkTo = (name) => `#${encodeURIComponent(name)}`;
