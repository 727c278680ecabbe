// The live view: shows pictures of the agent's browser, and passes on the mouse and the keys once you have taken over.
"use strict";

const SPECIAL_KEYS = ["Enter", "Tab", "Escape", "Backspace", "Delete", "Home", "End", "PageUp", "PageDown", "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"];
const TAP_PIXELS = 8;
const unsent = [];
let isSending = false, typedSoFar = "", drag, shownPicture, hurryUntil = 0;

const hasTakenOver = () => Boolean(one("#browser-keys"));

// One request at a time, so that they arrive in order.
async function sendInputs(...inputs) {
  if (!hasTakenOver()) return;
  unsent.push(...inputs);
  if (isSending) return;
  for (isSending = true; unsent.length && one("#browser"); ) {
    const body = new URLSearchParams({ request: JSON.stringify({ inputs: unsent.splice(0, 100) }) });
    const answer = await post(`${one("#browser").dataset.address}/input`, body, "");
    if (answer.error) toast(answer.error);
    hurryUntil = Date.now() + 3000;
  }
  isSending = false;
}

async function showView(view) {
  const canvas = one("#browser-picture"), dialog = one("#browser-dialog"), url = URL.parse(view.url);
  // The host comes first and whole, since it tells you whom you are typing to.
  const host = Object.assign(document.createElement("b"), { textContent: url?.host ?? "" });
  const path = Object.assign(document.createElement("span"), { className: "clipped", textContent: url?.host ? url.pathname : "No page is open." });
  one("#browser-place").replaceChildren(url?.protocol === "http:" ? "Not encrypted:\u00a0" : "", host, path);
  dialog.hidden = !view.dialog;
  dialog.textContent = `The page asks: ${view.dialog} (Enter accepts, and Esc declines.)`;
  if (!view.picture || view.picture === shownPicture) return;
  shownPicture = view.picture;
  const bytes = Uint8Array.from(atob(view.picture), (character) => character.charCodeAt(0));
  const picture = await createImageBitmap(new Blob([bytes], { type: "image/jpeg" })).catch(() => undefined);
  if (!picture) return;
  Object.assign(canvas, { width: picture.width, height: picture.height }).getContext("2d").drawImage(picture, 0, 0);
}

async function keepWatching() {
  for (let sizedFor, page; (page = one("#browser")); ) {
    const width = hasTakenOver() && one("#browser-picture").parentElement.clientWidth;
    if (width && width !== sizedFor) await sendInputs({ size: { x: width, y: Math.round(Math.max(innerHeight - 380, 400)) } });
    sizedFor = width;
    const reply = document.hidden ? undefined : await ask(`${page.dataset.address}/view`);
    if (reply?.status === 404 && !isLeaving && !one("[aria-busy]")) return location.reload();
    const browser = reply?.ok && (await reply.json().catch(() => undefined));
    const state = browser && [browser.is_taken_over, browser.is_used_by_run, browser.request].map((each) => Number(Boolean(each))).join("");
    if (browser?.view && one("#browser")) await showView(browser.view);
    if (reply && state !== page.dataset.state) await refresh();
    await new Promise((resolve) => setTimeout(resolve, Date.now() < hurryUntil ? 60 : 500));
  }
}

function pointAt(event) {
  const canvas = one("#browser-picture"), box = canvas.getBoundingClientRect(), scale = canvas.width / box.width;
  return { x: Math.round((event.clientX - box.left) * scale), y: Math.round((event.clientY - box.top) * scale) };
}

function startNewText() {
  one("#browser-typing").value = typedSoFar = "";
}

// A finger scrolls the page, and a mouse drags on it. A finger that rests first drags too, as for a slider.
function followPointer(canvas) {
  canvas.addEventListener("pointerdown", (event) => {
    if (!hasTakenOver() || event.button) return;
    canvas.setPointerCapture(event.pointerId);
    drag = { at: pointAt(event), time: event.timeStamp, isPressed: event.pointerType === "mouse" };
    sendInputs({ move: drag.at }, ...(drag.isPressed ? [{ press: true }] : []));
  });
  canvas.addEventListener("pointermove", (event) => {
    const at = drag && pointAt(event), by = drag && { x: drag.at.x - at.x, y: drag.at.y - at.y };
    if (!drag || Math.hypot(by.x, by.y) < TAP_PIXELS) return;
    if (!drag.isPressed && !drag.hasMoved && event.timeStamp - drag.time > 400) sendInputs({ press: (drag.isPressed = true) });
    sendInputs(drag.isPressed ? { move: at } : { scrollBy: by });
    Object.assign(drag, { at, hasMoved: true });
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!drag) return;
    if (drag.isPressed || !drag.hasMoved) sendInputs(...(drag.isPressed ? [] : [{ press: true }]), { release: true });
    drag = undefined;
    startNewText();
    if (event.pointerType === "mouse") one("#browser-typing").focus({ preventScroll: true });
  });
  canvas.addEventListener("wheel", (event) => {
    if (!hasTakenOver()) return;
    event.preventDefault();
    sendInputs({ move: pointAt(event) }, { scrollBy: { x: Math.round(event.deltaX), y: Math.round(event.deltaY) } });
  }, { passive: false });
}

function pressKey({ key, go }) {
  sendInputs(key ? { key } : { [go]: true });
  startNewText();
}

// A phone's keyboard reports no keys, only what the field then holds.
function followKeys(page) {
  page.addEventListener("input", ({ target }) => {
    const old = [...typedSoFar], now = [...target.value];
    let same = 0;
    while (same < old.length && old[same] === now[same]) same++;
    typedSoFar = target.value;
    sendInputs(...old.slice(same).map(() => ({ key: "Backspace" })), ...(same < now.length ? [{ text: now.slice(same).join("") }] : []));
  });
  page.addEventListener("keydown", (event) => {
    const isSpecial = SPECIAL_KEYS.includes(event.key) && !(event.key === "Backspace" && typedSoFar);
    // Shift+Tab is left for moving on in the console.
    if (!event.target.matches("#browser-typing") || !isSpecial || (event.shiftKey && event.key === "Tab")) return;
    event.preventDefault();
    pressKey(event);
  });
  page.addEventListener("click", ({ target }) => target.matches("[data-key], [data-go]") && pressKey(target.dataset));
}

if (one("#browser")) {
  followPointer(one("#browser-picture"));
  followKeys(one("#browser"));
  keepWatching();
}
