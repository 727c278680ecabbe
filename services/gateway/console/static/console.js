// Loads the page, sends forms, and keeps the page current. All HTML comes from the server, which has escaped what others wrote.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector, root = document) => root.querySelector(selector);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const hasMouse = matchMedia("(pointer: fine)").matches;

// Loading. Each request needs the session's key, which only this origin can read. guards.py says why.

const browsersZone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";
const withKey = () => ({ "Housekey-Key": localStorage.getItem("key") ?? "none", "Housekey-Zone": browsersZone });

function keepKey(key) {
  localStorage.clear();
  localStorage.setItem("key", key);
}

// It blocks, so that the page is whole before `load`. The browser then restores its scroll position and finds its fragment.
function requestNow(method, address, body) {
  const request = new XMLHttpRequest();
  request.open(method, address, false);
  for (const header of Object.entries(withKey())) request.setRequestHeader(...header);
  request.send(body);
  return request;
}

function loadPage() {
  const reply = requestNow("GET", location.href);
  if (!reply.getResponseHeader("Content-Type")?.startsWith("text/html")) throw new Error("That is no page.");
  if (reply.responseURL !== location.href.split("#")[0]) history.replaceState(null, "", reply.responseURL);
  const fresh = parse(reply.responseText), signIn = one("[data-needs-no-press] form", fresh);
  const answer = signIn && JSON.parse(requestNow("POST", "/sign-in", new FormData(signIn)).responseText);
  if (answer?.key) {
    keepKey(answer.key);
    history.replaceState(null, "", answer.location);
    return loadPage();
  }
  document.title = fresh.title;
  one("#page").replaceChildren(...one("#page", fresh).childNodes);
  Object.assign(one("#page").dataset, one("#page", fresh).dataset);
}

function fillLoader(loader) {
  // Version 0.1.0 kept a key for each session. Several may be left, of which only the last was in use.
  const oldKey = localStorage.getItem(`key ${loader.dataset.oldSession}`);
  if (oldKey) keepKey(oldKey);
  try {
    loadPage();
  } catch {
    one("#offline").hidden = false;
    setTimeout(() => location.reload(), 5000);
  }
}

async function download(address) {
  const reply = await fetch(address, { headers: withKey() }).catch(() => undefined);
  if (!reply?.ok) return toast("Housekey could not give you that file.");
  const [, name] = reply.headers.get("Content-Disposition").match(/filename="(.*)"/);
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(await reply.blob()), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// Showing

// A browser may not know a zone that is newer than it is.
function usersZone(root) {
  try {
    const timeZone = (root.closest?.("#page") ?? one("#page")).dataset.zone || undefined;
    return Intl.DateTimeFormat(undefined, { timeZone }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}

function localise(root) {
  const timeZone = usersZone(root);
  for (const time of all("time", root)) {
    const moment = new Date(time.dateTime), minutes = (moment - Date.now()) / 60000, style = time.dataset.style;
    const write = (options) => moment.toLocaleString(undefined, { timeZone, ...options });
    const relative = (count, unit) => new Intl.RelativeTimeFormat("en").format(Math.round(count), unit);
    time.title = write({ dateStyle: "full", timeStyle: "medium" });
    if (style === "clock") time.textContent = write({ timeStyle: "medium", hourCycle: "h23" });
    else if (style === "full") time.textContent = write({ dateStyle: "medium", timeStyle: "short" });
    else if (Math.abs(minutes) < 1) time.textContent = minutes > 0.1 ? "in a moment" : "just now";
    else if (Math.abs(minutes) < 59.5) time.textContent = relative(minutes, "minute");
    else if (Math.abs(minutes) < 36 * 60) time.textContent = relative(minutes / 60, "hour");
    else time.textContent = Math.abs(minutes) < 7 * 1440 ? relative(minutes / 1440, "day") : write({ dateStyle: "medium" });
  }
  one("[data-zones]", root)?.replaceChildren(...Intl.supportedValuesOf("timeZone").map((zone) => new Option("", zone)));
  return root;
}

function showChosenParts() {
  for (const part of all("[data-when]")) {
    const [name, value] = part.dataset.when.split(/=(.*)/);
    part.hidden = part.closest("form").elements[name].value !== value;
  }
}

// Changes `old` in place to match `fresh`, so that focus, typed text and opened parts stay.
function morph(old, fresh) {
  const isNewer = Number(old.dataset.sequence) > Number(fresh.dataset.sequence);
  if (isNewer || old.isEqualNode(fresh) || old.matches("[data-output], [data-draft][data-edited], [aria-busy]")) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  // Only elements are paired. Text goes in anew, so that it never makes an element move and lose the focus.
  const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.("id")} ${node.getAttribute?.("action")} ${node.classList?.[0]}`;
  const unused = new Map();
  for (const node of old.children) {
    if (!node.matches("[data-error]")) unused.set(keyOf(node), [...(unused.get(keyOf(node)) ?? []), node]);
  }
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
  for (const node of [...old.childNodes].filter((node) => node.nodeType !== Node.ELEMENT_NODE)) node.remove();
  for (const node of [...unused.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (next?.matches("[data-error]")) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) morph(kept, node);
  }
}

function update(old, fresh) {
  const isAtEnd = innerHeight + scrollY > document.documentElement.scrollHeight - 60;
  const places = new Map(all("[data-deliberate]").map((form) => [form, form.getBoundingClientRect().top]));
  morph(old, localise(fresh));
  showChosenParts();
  if (isAtEnd && one("[data-thread]")) scrollTo(0, document.documentElement.scrollHeight);
  // An approval that has only just come under the pointer has not been read.
  for (const form of all("[data-deliberate]")) {
    if (Math.abs(form.getBoundingClientRect().top - places.get(form)) < 30) continue;
    form.animate({ pointerEvents: ["none", "none"], opacity: [0.4, 1] }, 500);
  }
}

let toastTimer;
function toast(message) {
  one("#toast").textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (one("#toast").textContent = ""), 2500 + 50 * message.length);
}

// Staying current

let stream, latestLoad = 0, isLeaving = false;

async function refresh() {
  const load = ++latestLoad;
  try {
    const reply = await fetch(location.href, { headers: withKey() }), fresh = parse(await reply.text());
    if (load !== latestLoad || isLeaving) return;
    if (reply.status === 401) return location.reload();
    one("#offline").hidden = reply.status < 500;
    if (!reply.ok) return;
    document.title = fresh.title;
    update(one("#page"), one("#page", fresh));
    listen();
  } catch {
    one("#offline").hidden = isLeaving;
  }
}

// EventSource cannot send the key. The server writes each event as two lines and a blank one.
async function readEvents(address, signal) {
  const reply = await fetch(address, { headers: withKey(), signal });
  if (!reply.ok) return;
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const events = (rest + piece.value).split("\n\n");
    rest = events.pop();
    for (const [name, data] of events.map((event) => event.split("\n"))) {
      if (name === "event: change") refresh();
      if (name === "event: turn") showTurn(JSON.parse(data.slice("data: ".length)));
    }
  }
}

function showTurn(html) {
  const fresh = parse(html).body.firstElementChild, old = document.getElementById(fresh.id);
  if (old) update(old, fresh);
}

// A browser has six connections for each origin, so a tab that is out of sight gives up its own.
async function listen() {
  const address = document.hidden ? undefined : one("#page").dataset.live;
  if (stream?.address === address) return;
  stream?.abort();
  const own = (stream = address && Object.assign(new AbortController(), { address }));
  if (!own) return;
  await readEvents(address, own.signal).catch(() => own.abort());
  if (stream !== own) return;
  stream = undefined;
  setTimeout(() => refresh().then(listen), 2000);
}

// Forms

function showError(form, message) {
  if (form.matches(".inline, .line")) return toast(message);
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
  notice.dataset.error = "";
  message.split("`").forEach((piece, at) => {
    notice.append(at % 2 ? Object.assign(document.createElement("code"), { textContent: piece }) : piece);
  });
  const actions = one(":scope > .actions, :scope > .tools", form);
  form.insertBefore(notice, actions);
}

function outputOf(element) {
  return element && (one(".output", element) ?? outputOf(element.parentElement));
}

async function send(form, button) {
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const body = new FormData(form), headers = withKey();
  one("[data-error]", form)?.remove();
  form.ariaBusy = "true";
  let answer;
  try {
    answer = await (await fetch(button?.getAttribute("formaction") ?? form.getAttribute("action"), { method: "POST", body, headers })).json();
  } catch {
    answer = { error: "Housekey did not answer. Nothing that you typed is lost; try again." };
  }
  form.ariaBusy = null;
  if (answer.error) return showError(form, answer.error);
  if (answer.key) keepKey(answer.key);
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
    // What was typed while a message was on its way is the start of the next.
    const sent = body.get("prompt"), typed = form.id === "composer" ? form.elements.prompt.value : "";
    form.reset();
    if (typed) form.elements.prompt.value = typed.startsWith(sent) ? typed.slice(sent.length) : typed;
    delete form.dataset.edited;
    for (const output of all("[data-output]", form)) output.replaceChildren();
    if (answer.message) toast(answer.message);
    await refresh();
    if (form.id === "composer") scrollTo(0, document.documentElement.scrollHeight);
  }
}

function sendThoseDue(root) {
  for (const form of all("[data-at-once]", root)) send(form);
}

function listFiles(form) {
  const names = [...form.elements.files.files].map((file) => file.name);
  const clear = Object.assign(document.createElement("button"), { type: "button", className: "small", title: "Take the files off" });
  clear.textContent = `${names.join(", ")} ×`;
  clear.addEventListener("click", () => { form.elements.files.value = ""; listFiles(form); });
  one("[data-files]", form).replaceChildren(...(names.length ? [clear] : []));
}

function attach(event, files) {
  const form = one("#composer"), chosen = new DataTransfer();
  if (!form || !files.length) return;
  event.preventDefault();
  for (const file of [...form.elements.files.files, ...files]) chosen.items.add(file);
  form.elements.files.files = chosen.files;
  listFiles(form);
}

addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  event.preventDefault();
  send(event.target, event.submitter);
});

addEventListener("input", ({ target }) => {
  if (!target.form) return;
  target.form.dataset.edited = "";
  const chosen = target.selectedOptions?.[0] ?? target;
  for (const [name, value] of Object.entries(JSON.parse(chosen.dataset.fill ?? "{}"))) target.form.elements[name].value = value;
  if (target.type === "file") listFiles(target.form);
  showChosenParts();
});

addEventListener("keydown", (event) => {
  const isEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (isEnter && event.target.matches("[data-enter-sends]") && (hasMouse || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    event.target.form.requestSubmit();
  } else if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    const field = one("[data-enter-sends], [type=search]");
    if (field) event.preventDefault();
    field?.focus();
  }
});

addEventListener("click", async ({ target }) => {
  if (target.matches("[data-download]")) return download(target.dataset.download);
  if (!target.matches("[data-copy]")) return;
  const input = target.previousElementSibling;
  input.select();
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(input.value);
  toast("Copied.");
});

addEventListener("paste", (event) => attach(event, event.clipboardData.files));
addEventListener("drop", (event) => attach(event, event.dataTransfer.files));
addEventListener("dragover", (event) => one("#composer") && event.preventDefault());
addEventListener("visibilitychange", listen);
addEventListener("pageshow", () => { isLeaving = false; listen(); });

if (one("#loader")) fillLoader(one("#loader"));
for (const input of all("[data-recall]")) input.value = localStorage.getItem(input.name) ?? "";
localise(document);
showChosenParts();
sendThoseDue(document);
if (sessionStorage.getItem("toast")) toast(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
if (one("[data-thread]")) scrollTo(0, document.documentElement.scrollHeight);
if (hasMouse) one("[data-enter-sends]")?.focus({ preventScroll: true });
