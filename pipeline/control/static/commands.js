"use strict";
// This file sends commands, and shows each answer where the user is looking.

const token = new URLSearchParams(location.search).get("token");
const QUIET_MS = 500; // for which a button ignores clicks once it has acted, or has appeared

async function call(name, body) {
  const reply = await fetch(`api/${name}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
  });
  return reply.json();
}

const ask = (name, body) => call(name, body).catch(() => ({ error: "The crawl does not answer." }));

function say({ message, error }) {
  const said = $("said");
  Object.assign(said, { textContent: error ?? message, hidden: false });
  said.classList.toggle("bad", Boolean(error));
  clearTimeout(said.timer);
  said.timer = setTimeout(() => (said.hidden = true), 10000);
}

/** Resolve to whether a command was carried out. A refusal of a field of `form` is shown there. */
async function send(name, body = {}, form = null) {
  const answer = await ask(name, body);
  const field = form?.elements.namedItem(answer.field ?? "");
  if (form) clearNote(form);
  if (field) showRefusal(field, answer.problem);
  else say(answer);
  await refresh();
  return !answer.error;
}

function showNote(form, text, className) {
  clearNote(form);
  form.append(make("p", { className: `note ${className}`, role: "alert" }, text));
}

function showRefusal(field, problem) {
  showNote(field.form, `${field.ariaLabel} ${problem}`, "bad");
  field.ariaInvalid = "true";
}

function clearNote(form) {
  form.querySelector(".note")?.remove();
  for (const field of form.elements) field.ariaInvalid = null;
}

function quieten(button) {
  button.ariaDisabled = "true";
  setTimeout(() => (button.ariaDisabled = null), QUIET_MS);
}

/** Make a button act once for each press, however quickly it is clicked again. */
function onPress(button, act) {
  button.onclick = async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await act();
    quieten(button);
  };
  return button;
}

/** Resolve to whether the user has agreed. */
function confirmed(question, verb) {
  const dialog = $("question");
  $("question-text").textContent = question;
  $("yes").textContent = verb;
  dialog.returnValue = "";
  for (const button of dialog.querySelectorAll("button")) quieten(button);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/**
 * Make a form of one field change a value that is in force. Only Enter or its button applies an
 * edit, and leaving the form drops it. A refused value stays, with its message, until Escape.
 */
function editable(form, apply) {
  const [field, button] = form.elements;
  const reset = () => {
    clearNote(form);
    form.classList.remove("edited");
    field.value = field.defaultValue;
  };
  form.showValue = (value) => {
    field.defaultValue = value ?? "";
    if (!form.matches(".edited") && field.value !== field.defaultValue) reset();
  };
  field.oninput = () => {
    clearNote(form);
    form.classList.add("edited");
  };
  field.onkeydown = ({ key }) => void (key === "Escape" && reset());
  button.onmousedown = (event) => event.preventDefault(); // Safari would take the focus out of the form
  form.addEventListener("focusout", ({ relatedTarget }) => {
    if (!(form.contains(relatedTarget) || document.activeElement === field || field.ariaInvalid || form.isSending)) reset();
  });
  form.onsubmit = async (event) => {
    event.preventDefault();
    form.isSending = true;
    const sent = field.value;
    if ((await apply(sent)) && field.value === sent) reset();
    form.isSending = false;
  };
  return form;
}

// The second click of a double click would hit whatever the first has put under the pointer.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button && (event.detail > 1 || button.ariaDisabled)) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);
