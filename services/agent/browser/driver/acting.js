// Changes a document, in the isolated world of reading.js. Text goes in here and not by the keyboard, since a page
// can move the focus to another frame between two calls, but cannot make this document's editor write to another.

const SET_DIRECTLY = ["range", "color", "date", "time", "month", "week", "datetime-local"];

function announce(element) {
  for (const name of ["input", "change"]) element.dispatchEvent(new Event(name, { bubbles: true, composed: true }));
}

function sendKey(element, name, key) {
  const keyCode = (name === "keypress" ? key : key.toUpperCase()).codePointAt(0);
  const options = { key, keyCode, which: keyCode, bubbles: true, cancelable: true, composed: true };
  return element.dispatchEvent(new KeyboardEvent(name, options));
}

function requireUsable(element) {
  if (matches(element, ":disabled")) throw "is disabled";
}

// The page's handlers have run since the last look, and may have changed anything.
function requireFocus(element, mayBePassword) {
  if (focused() !== element) throw "lost the focus, so nothing was typed";
  if (isPassword(element) && !mayBePassword) throw "has become a password field, so nothing was typed";
}

function type(id, text, mayBePassword) {
  const element = elementOf(id), isField = matches(element, "input, textarea");
  requireUsable(element);
  if (isField && SET_DIRECTLY.includes(element.type) && !element.readOnly) {
    const before = element.value;
    element.value = text;
    if (text && !element.value) {
      element.value = before;
      throw `takes a ${element.type} in the form of ISO 8601, as in 2030-12-31 or 23:59`;
    }
    return announce(element);
  }
  if (!matches(element, ":read-write")) throw element.readOnly ? "is read-only" : "is not a field that takes text";
  // Suggestions often wait for a key.
  const key = [...text].pop() ?? "Backspace";
  element.focus();
  if (isField) element.select();
  else getSelection().selectAllChildren(element);
  sendKey(element, "keydown", "Unidentified");
  requireFocus(element, mayBePassword);
  document.execCommand(text ? "insertText" : "delete", false, text);
  sendKey(element, "keyup", key);
}

// Only where the browser itself masks it.
function typePassword(id, placeholder) {
  const element = elementOf(id);
  if (!matches(element, "input[type=password]")) throw "is not a password field, so the password was not typed";
  type(id, placeholder, true);
}

// Returns what it held. A longer text stays, since the owner may only have corrected it.
function erase(id) {
  const element = elementOf(id);
  if (!matches(element, "input:read-write")) return "";
  const held = element.value;
  element.value = "";
  // Or a page that keeps a copy, as React does, would put it back.
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  return held;
}

function pressCharacter(id, character, mayBePassword) {
  const element = elementOf(id);
  if (sendKey(element, "keydown", character) && sendKey(element, "keypress", character) && matches(element, ":read-write")) {
    requireFocus(element, mayBePassword);
    document.execCommand("insertText", false, character);
  }
  sendKey(element, "keyup", character);
}

function select(id, words) {
  const element = elementOf(id), plain = (text) => tidy(text, NAME_LENGTH).toLowerCase();
  if (!(element instanceof HTMLSelectElement)) throw "is not a list of options; click it, and then click the option";
  requireUsable(element);
  const options = [...element.options].filter((option) => !matches(option, ":disabled"));
  const exact = options.find((option) => plain(option.label) === plain(words));
  const fitting = exact ? [exact] : options.filter((option) => plain(option.label).includes(plain(words)));
  if (fitting.length !== 1) {
    const some = (fitting.length ? fitting : options).slice(0, 30).map((option) => tidy(option.label, 40));
    throw `has ${fitting.length ? "several options" : "no option"} with those words, among: ${some.join(" | ")}`;
  }
  fitting[0].selected = !(element.multiple && fitting[0].selected);
  announce(element);
}

function reveal(id) {
  const element = elementOf(id);
  Element.prototype.scrollIntoView.call(element, { block: "center", inline: "nearest", behavior: "instant" });
}

// Many applications keep the page still and scroll a part of it.
function scrolled() {
  const canScroll = (element) => property(element, "scrollHeight") > property(element, "clientHeight") + 1;
  const page = document.scrollingElement ?? document.documentElement;
  if (canScroll(page)) return page;
  const parts = Array.prototype.slice.call(document.getElementsByTagName("*"), 0, 20000)
    .filter((each) => canScroll(each) && /auto|scroll/.test(getComputedStyle(each).overflowY));
  const area = (each) => property(each, "clientWidth") * property(each, "clientHeight");
  return parts.sort((first, second) => area(second) - area(first))[0] ?? page;
}

// Returns how far down it then is, in percent.
function scroll(where) {
  const part = scrolled(), step = part.clientHeight * 0.85, room = part.scrollHeight - part.clientHeight;
  const top = { down: part.scrollTop + step, up: part.scrollTop - step, top: 0, bottom: room }[where];
  part.scrollTo({ top, behavior: "instant" });
  return room > 0 ? Math.round((100 * part.scrollTop) / room) : 100;
}

// Returns what is in the way of a click that hits `node`, or nothing.
function obstacle(id, node) {
  const element = elementOf(id);
  requireUsable(element);
  const hit = node instanceof Element ? node : (node.parentElement ?? node.element);
  for (let each = hit, step = 0; each && step < MAX_DEPTH; step++) {
    if (each === element || (each instanceof HTMLLabelElement && each.control === element)) return null;
    each = each instanceof ShadowRoot ? each.host : (each.assignedSlot ?? each.parentNode);
  }
  return hit ? tidy(wordsIn(hit), 60) : "";
}

function fileField(id) {
  const element = fieldOf(elementOf(id));
  requireUsable(element);
  return matches(element, "input[type=file]") ? element : null;
}
