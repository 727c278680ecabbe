// Sends forms, and shows their answers.
"use strict";

function showError(form, answer, button) {
  const pieces = answer.html ? [...parse(answer.html).body.childNodes] : [answer.error];
  if (answer.mayRetry) {
    const retry = Object.assign(document.createElement("button"), { type: "button", className: "small", textContent: "Retry" });
    retry.addEventListener("click", () => form.requestSubmit(button));
    pieces.push(" ", retry);
  }
  if (form.matches(".inline, .line")) return toast(...pieces);
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
  notice.dataset.error = "";
  notice.append(...pieces);
  form.insertBefore(notice, one(":scope > .actions, :scope > .tools", form));
}

function outputOf(element) {
  return element && (one(".output", element) ?? outputOf(element.parentElement));
}

// crypto.randomUUID is missing without TLS.
const newRequestId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

async function post(address, body, requestId) {
  body.set?.("request_id", requestId);
  const reply = await ask(address, { method: "POST", body }), answer = await reply?.json().catch(() => undefined);
  const mayRetry = !answer || reply.status >= 500;
  return { mayRetry, ...(answer ?? { error: "Housekey did not answer. Nothing that you typed is lost; try again." }) };
}

// The file is the whole body, so that the server can pass it on as it comes.
function upload(address, fields, _, form) {
  const file = fields.get("file");
  if (file.size > Number(form.dataset.maxBytes)) return { error: `${file.name} is larger than the limit.` };
  fields.set("file", file.name);
  fields.set("modified", Math.floor(Math.max(file.lastModified, 0) / 1000));
  return post(`${address}?${new URLSearchParams(fields)}`, file);
}

// A try that failed may have been carried out. The same entries go again under its id, and all others under a new one.
const failedTries = new WeakMap();

// A field hides the form's property of the same name, so `action` and `id` are read as attributes.
async function send(form, button) {
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const body = new FormData(form), address = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const entries = JSON.stringify([address, ...body]), failed = failedTries.get(form);
  const id = failed?.entries === entries ? failed.id : newRequestId();
  one("[data-error]", form)?.remove();
  form.ariaBusy = "true";
  const answer = await (form.matches("[data-upload]") ? upload : post)(address, body, id, form);
  form.ariaBusy = null;
  failedTries.set(form, answer.error && { entries, id });
  if (answer.error) return showError(form, answer, button);
  if (form.matches("[data-ends-draft]")) localStorage.removeItem(draftKey());
  form.closest(":popover-open")?.hidePopover();
  if (answer.key) keepKey(answer.key);
  if (answer.proof) localStorage.setItem("proof", answer.proof);
  if (answer.fields) {
    for (const [name, value] of Object.entries(answer.fields)) form.elements[name].value = value;
    form.dataset.edited = "";
  } else if (answer.html) {
    const output = outputOf(form);
    output.replaceChildren(...localise(parse(answer.html)).body.childNodes);
    output.scrollIntoView({ block: "nearest" });
    for (const input of all("[data-remember]", output)) localStorage.setItem(input.name, input.value);
    sendThoseDue(output);
  } else if (answer.location && answer.location !== location.pathname + location.search) {
    sessionStorage.setItem("toast", answer.message);
    isLeaving = true;
    location.assign(answer.location);
  } else {
    form.reset();
    delete form.dataset.edited;
    for (const output of all("[data-output]", form)) output.replaceChildren();
    if (answer.message) toast(answer.message);
    await refresh();
  }
}

function sendThoseDue(root) {
  for (const form of all("[data-at-once]", root)) send(form);
}

addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (event.target.matches("#composer")) sendMessage(event.target);
  else send(event.target, event.submitter);
});

addEventListener("input", ({ target }) => {
  if (!target.form) return;
  target.form.dataset.edited = "";
  // A trial's report, and its button, hold only for what was tried.
  if (target.matches("[data-upload] :not([data-output] *)")) one("[data-output]", target.form).replaceChildren();
  const chosen = target.selectedOptions?.[0] ?? target;
  for (const [name, value] of Object.entries(JSON.parse(chosen.dataset.fill ?? "{}"))) target.form.elements[name].value = value;
  showChosenParts();
});

for (const input of all("[data-recall]")) input.value = localStorage.getItem(input.name) ?? "";
sendThoseDue(document);
