// Loads the page and shows it. All HTML comes from the server, which has escaped what others wrote.
// The console's scripts share one scope, and this one runs first.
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

// Only a request that fails is caught, here and below. Any other error is a fault of this script, and must show as one.
const ask = (address, options) => fetch(address, { headers: withKey(), ...options }).catch(() => undefined);

// It blocks, so that the page is whole before `load`. The browser then restores its scroll position and finds its fragment.
function requestNow(method, address, body) {
  const request = new XMLHttpRequest();
  request.open(method, address, false);
  for (const header of Object.entries(withKey())) request.setRequestHeader(...header);
  try {
    request.send(body);
  } catch {
    return undefined;
  }
  return request;
}

// Returns whether Housekey answered.
function loadPage() {
  const reply = requestNow("GET", location.href);
  if (!reply?.getResponseHeader("Content-Type")?.startsWith("text/html")) return false;
  if (reply.responseURL !== location.href.split("#")[0]) history.replaceState(null, "", reply.responseURL);
  const fresh = parse(reply.responseText), signIn = one("[data-needs-no-press] form", fresh);
  if (!one("#page", fresh)) return false;
  const posted = signIn && requestNow("POST", "/sign-in", new FormData(signIn));
  if (signIn && !posted?.getResponseHeader("Content-Type")?.startsWith("application/json")) return false;
  const answer = posted && JSON.parse(posted.responseText);
  if (answer?.key) {
    keepKey(answer.key);
    history.replaceState(null, "", answer.location);
    return loadPage();
  }
  document.title = fresh.title;
  one("#page").replaceChildren(...one("#page", fresh).childNodes);
  Object.assign(one("#page").dataset, one("#page", fresh).dataset);
  return true;
}

function fillLoader(loader) {
  // Version 0.1.0 kept a key for each session. Several may be left, of which only the last was in use.
  const oldKey = localStorage.getItem(`key ${loader.dataset.oldSession}`);
  if (oldKey) keepKey(oldKey);
  if (loadPage()) return;
  one("#offline").hidden = false;
  setTimeout(() => location.reload(), 5000);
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

// Changes `old` in place to match `fresh`, so that focus, selection, typed text and opened parts stay.
function morph(old, fresh) {
  const isNewer = Number(old.dataset.sequence) > Number(fresh.dataset.sequence);
  if (isNewer || old.isEqualNode(fresh) || old.matches("[data-output], [data-draft][data-edited], [aria-busy]")) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  // Elements are paired first. Text is kept only where it stands, so that it never makes an element move and lose the focus.
  const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.("id")} ${node.getAttribute?.("action")} ${node.classList?.[0]}`;
  const unused = new Map();
  for (const node of old.children) {
    if (!node.matches("[data-error]")) unused.set(keyOf(node), [...(unused.get(keyOf(node)) ?? []), node]);
  }
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
  for (const node of [...unused.values()].flat()) node.remove();
  let next = old.firstChild;
  const take = () => {
    const taken = next;
    next = next.nextSibling;
    return taken;
  };
  const pass = () => (next instanceof Element ? take() : take().remove());
  for (const [kept, node] of pairs) {
    while (next?.matches?.("[data-error]") || (kept && next instanceof CharacterData)) pass();
    if (node instanceof Text && next instanceof Text) morphText(take(), node.data);
    else if (kept === next) take();
    else old.insertBefore(kept ?? node, next);
    if (kept) morph(kept, node);
  }
  while (next) pass();
}

// Only the end that differs is replaced, so that a selection before it stays.
function morphText(node, text) {
  const old = node.data;
  let same = text.startsWith(old) ? old.length : 0;
  while (same < old.length && old[same] === text[same]) same++;
  if (old !== text) node.replaceData(same, old.length - same, text.slice(same));
}

// Scrolling would move the text from under the pointer.
const isSelecting = () => !getSelection().isCollapsed;

const isScrolledToEnd = () => innerHeight + scrollY > document.documentElement.scrollHeight - 60;

function update(old, fresh) {
  const isAtEnd = isScrolledToEnd();
  const places = new Map(all("[data-deliberate]").map((form) => [form, form.getBoundingClientRect().top]));
  const composer = one("#composer"), typing = document.activeElement;
  morph(old, showPictures(localise(fresh)));
  if (composer && !composer.isConnected) carryDraft(composer, typing);
  showChosenParts();
  showMicrophone();
  if (isAtEnd && one("[data-thread]") && !isSelecting()) scrollTo(0, document.documentElement.scrollHeight);
  // An approval that has only just come under the pointer has not been read.
  for (const form of all("[data-deliberate]")) {
    if (Math.abs(form.getBoundingClientRect().top - places.get(form)) < 30) continue;
    form.animate({ pointerEvents: ["none", "none"], opacity: [0.4, 1] }, 500);
  }
}

let toastTimer;
function toast(...pieces) {
  const place = one("#toast");
  place.replaceChildren(...pieces);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => place.replaceChildren(), (one("a, button", place) ? 10000 : 2500) + 50 * place.textContent.length);
}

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
  if (!target.matches("[data-copy]")) return;
  const input = target.previousElementSibling;
  input.select();
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(input.value);
  toast("Copied.");
});

if (one("#loader")) fillLoader(one("#loader"));
localise(document);
showChosenParts();
if (sessionStorage.getItem("toast")) toast(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
