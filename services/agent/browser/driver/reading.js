// Reads a document. It runs in an isolated world, which the page's scripts can neither see nor change, and it does
// nothing that fires an event. It is never told what the model is looking for.

const SKIPPED = new Set(["script", "style", "noscript", "template", "head", "datalist", "defs", "title", "desc"]);
const ROLES = new Set(
  `button checkbox combobox link menuitem menuitemcheckbox menuitemradio option radio searchbox slider spinbutton
   switch tab textbox treeitem`.split(/\s+/),
);
const TAG_ROLES = { button: "button", summary: "button", select: "select", textarea: "textbox" };
const INPUT_ROLES = {
  button: "button", submit: "button", reset: "button", image: "button", checkbox: "checkbox", radio: "radio",
  file: "file", range: "slider", color: "color", date: "date", time: "time", month: "month", week: "week",
  "datetime-local": "datetime-local",
};
const INNER_CONTROLS = "a[href], button, input, select, textarea, iframe, summary, [role], [onclick], [tabindex]";
const NAME_LENGTH = 100, VALUE_LENGTH = 100000, MAX_OPTIONS = 1000, MAX_DEPTH = 600, NAME_NODES = 300;

const ids = new WeakMap(), elements = new Map(), passwords = new WeakSet();
// Only the driver can open a closed shadow root. It tries each custom element until one of that name has none.
const closedRoots = new WeakMap(), rootlessNames = new Set();
let lastId = 0, changeCount = 0;
new MutationObserver(() => changeCount++).observe(document, {
  subtree: true, childList: true, attributes: true, characterData: true,
});

// A form's fields hide its properties, by their names.
const property = (node, name) => Reflect.get(Element.prototype, name, node);
const attribute = (element, name) => Element.prototype.getAttribute.call(element, name);
const matches = (element, selector) => Element.prototype.matches.call(element, selector);
const tidy = (text, length) => (text ?? "").slice(0, length * 20).replace(/\s+/g, " ").trim().slice(0, length);
const rootOf = (element) => property(element, "shadowRoot") ?? closedRoots.get(element);

function idOf(element) {
  if (!ids.has(element)) {
    ids.set(element, ++lastId);
    elements.set(lastId, new WeakRef(element));
  }
  return ids.get(element);
}

function elementOf(id) {
  const element = elements.get(id)?.deref();
  if (!element || !property(element, "isConnected") || property(element, "ownerDocument") !== document) {
    throw "is no longer on the page";
  }
  return element;
}

function childrenOf(element) {
  const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  if (assigned.length) return assigned;
  if (element instanceof HTMLDetailsElement && !element.open) return element.querySelectorAll(":scope > summary");
  return rootOf(element)?.childNodes ?? property(element, "childNodes");
}

const isMasked = (field) => field.type === "password" || !["none", ""].includes(getComputedStyle(field).webkitTextSecurity);

// A field stays a password after the page has been asked to show it.
function isPassword(element) {
  if (!(element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement)) return false;
  if (isMasked(element) || /password/.test(attribute(element, "autocomplete"))) passwords.add(element);
  return passwords.has(element);
}

function wordsIn(top, skipped = "select, textarea", budget = { nodes: NAME_NODES }) {
  let words = "";
  for (const node of childrenOf(top)) {
    if (budget.nodes-- <= 0) break;
    if (node instanceof Text) words += node.data.slice(0, 2000);
    if (!(node instanceof Element) || SKIPPED.has(property(node, "localName")) || matches(node, skipped)) continue;
    const { display } = getComputedStyle(node);
    if (display === "none") continue;
    const label = attribute(node, "aria-label") || attribute(node, "alt");
    const gap = label || display !== "inline" || matches(node, "br") ? " " : "";
    words += gap + (label || wordsIn(node, skipped, budget)) + gap;
  }
  return words;
}

// For a control with no name: the nearest words around it, or else what its author called it.
function hintFor(element) {
  if (matches(element, "input, select, textarea")) {
    const before = element.previousElementSibling;
    if (before && matches(before, "label") && !before.control) return wordsIn(before);
    let around = element.parentElement;
    for (let step = 0; around && step < 3; step++, around = property(around, "parentElement")) {
      if (matches(around, "body")) break;
      const words = tidy(wordsIn(around, "select, textarea, button"), 61);
      if (words && (words.length <= 60 || matches(around, "tr, li"))) return words;
    }
  }
  if (element instanceof SVGGeometryElement) return `${element.getAttribute("fill") ?? ""} ${element.localName}`;
  const picture = matches(element, "img") ? element : Element.prototype.querySelector.call(element, "img");
  const file = picture?.src.startsWith("http") && picture.src.split("?")[0].split("/").pop();
  return ["name", "id", "class"].map((name) => attribute(element, name)).find(Boolean) || file || "";
}

// A field's own `labels` searches the whole tree, which for a long table of checkboxes takes minutes.
let labelsByRoot = new Map();
function labelsOf(field) {
  const root = field.getRootNode();
  if (!labelsByRoot.has(root)) labelsByRoot.set(root, Map.groupBy(root.querySelectorAll("label"), (each) => each.control));
  return labelsByRoot.get(root).get(field) ?? [];
}

function nameOf(element) {
  const root = Node.prototype.getRootNode.call(element), isField = matches(element, "input, select, textarea");
  const labels = (attribute(element, "aria-labelledby") ?? "").split(/\s+/, 10).map((id) => root.getElementById(id));
  const sources = [
    () => labels.filter(Boolean).map((each) => wordsIn(each)).join(" "),
    () => attribute(element, "aria-label"),
    () => (isField ? labelsOf(element).map((each) => wordsIn(each)).join(" ") : ""),
    () => (matches(element, "input:is([type=submit], [type=button], [type=reset])") ? element.value || element.type : ""),
    () => (isField || element.isContentEditable === true ? "" : wordsIn(element)),
    ...["alt", "title", "placeholder"].map((name) => () => attribute(element, name)),
  ];
  for (const source of sources) {
    const name = tidy(source(), NAME_LENGTH);
    if (name) return name;
  }
  return "";
}

// A label stands for its field if that is hidden, as styled checkboxes and file fields often are.
function fieldOf(element) {
  const field = element instanceof HTMLLabelElement && element.control;
  return field && matches(field, "[type=checkbox], [type=radio], [type=file]") && !isShown(field) ? field : element;
}

function isShown(element) {
  const { width, height } = element.getBoundingClientRect();
  return width > 1 && height > 1 && element.checkVisibility({ visibilityProperty: true });
}

function roleOf(given) {
  const element = fieldOf(given), tag = property(element, "localName"), role = attribute(element, "role");
  if (isPassword(element)) return "password";
  if (element instanceof HTMLInputElement) return INPUT_ROLES[element.type] ?? (role === "combobox" ? role : "textbox");
  if (ROLES.has(role) && tag !== "select") return role;
  if (matches(element, "a[*|href]")) return "link";
  if (element.isContentEditable === true && !element.parentElement?.isContentEditable) return "textbox";
  return Object.hasOwn(TAG_ROLES, tag) ? TAG_ROLES[tag] : "";
}

function stateOf(given, role) {
  const element = fieldOf(given), state = { flags: [] };
  const says = (name) => attribute(element, `aria-${name}`) === "true";
  if (matches(element, "input:checked") || says("checked") || says("pressed")) state.flags.push("checked");
  if (says("selected")) state.flags.push("selected");
  if (says("expanded") || matches(element, "details[open] > summary")) state.flags.push("expanded");
  if (matches(element, ":disabled") || says("disabled")) state.flags.push("disabled");
  if (matches(element, "input[readonly], textarea[readonly]")) state.flags.push("read-only");
  if (matches(element, ":user-invalid") || says("invalid")) state.flags.push("invalid");
  if (role === "password") {
    if (element.value) state.flags.push(isMasked(element) ? "filled" : "unmasked");
  } else if (element instanceof HTMLSelectElement) {
    state.value = [...element.selectedOptions].map((option) => option.label).join(", ");
    state.options = Array.prototype.slice.call(element.options, 0, MAX_OPTIONS).map((each) => tidy(each.label, NAME_LENGTH));
  } else if (role === "file") {
    state.value = [...element.files].map((file) => file.name).join(", ");
  } else if (matches(element, "input, textarea") && !["button", "checkbox", "radio"].includes(role)) {
    state.value = element.value;
  } else {
    state.value = element.isContentEditable === true ? element.innerText.trim() : attribute(element, "aria-valuenow");
  }
  state.value = (state.value ?? "").slice(0, VALUE_LENGTH);
  return state;
}

function focused() {
  let element = document.activeElement;
  while (element && rootOf(element)?.activeElement) element = rootOf(element).activeElement;
  return element;
}

// Items with the same `line` stand side by side.
function capture(maxNodes, maxCharacters, seconds) {
  labelsByRoot = new Map();
  const items = [], unopened = [], deadline = performance.now() + seconds * 1000;
  let nodes = 0, characters = 0, line = 0, isCut = false;

  function addText(text, within) {
    text = text.slice(0, maxCharacters - characters);
    characters += text.length;
    const last = items.at(-1), kind = within.kind;
    if (last?.line === line && last.kind === kind) last.text += text;
    else if (text.trim()) items.push({ kind, line, text });
  }

  function addControl(element, role, hasName = true) {
    const control = { kind: "control", line, id: idOf(element), role, ...stateOf(element, role) };
    const name = hasName ? nameOf(element) : "";
    control.text = name || (hasName ? tidy(hintFor(element), NAME_LENGTH) : tidy(wordsIn(element), 30));
    control.isHinted = !name;
    characters += control.text.length + control.value.length + (control.options?.join().length ?? 0);
    items.push(control);
    return control;
  }

  function visit(node, within, depth) {
    if (node instanceof Text) return within.isVisible && !within.isNamed && addText(node.data, within);
    if (!(node instanceof Element)) return;
    const tag = property(node, "localName");
    if (SKIPPED.has(tag)) return;
    const { display, visibility, cursor, contentVisibility } = getComputedStyle(node);
    if (display === "none" || attribute(node, "inert") !== null) return;
    if (depth > MAX_DEPTH) return (isCut = true);
    if (tag.includes("-") && !rootOf(node) && !rootlessNames.has(tag)) unopened.push(idOf(node));

    const inner = { ...within, isVisible: visibility === "visible", isPointed: cursor === "pointer" };
    const isBlock = tag === "br" || tag === "text" || !/^(inline|contents|table-cell)/.test(display);
    if (isBlock) line++;
    else if (display === "table-cell" && items.at(-1)?.line === line && items.at(-1).kind !== "control") addText(" | ", within);
    if (/^h[1-6]$/.test(tag) || attribute(node, "role") === "heading") inner.kind = "heading";
    else if (matches(node, "[role=alert], [role=status], [aria-live=polite], [aria-live=assertive]")) inner.kind = "alert";

    const start = items.length;
    if (inner.isVisible) {
      const role = roleOf(node), isLabel = node instanceof HTMLLabelElement && node.control;
      const looksClickable = (inner.isPointed && !within.isPointed) || matches(node, "[onclick], [tabindex='0']");
      const isClickable = !isLabel && !matches(node, "html, body") && (listening.has(node) || (looksClickable && !within.isNamed));
      if (tag === "iframe" || tag === "frame") {
        if (isShown(node)) items.push({ kind: "frame", line: ++line, id: idOf(node), text: tidy(node.title || node.name, NAME_LENGTH) });
        return line++;
      }
      if (node instanceof HTMLInputElement && labelsOf(node).some((label) => fieldOf(label) === node)) return;
      if (role || isClickable) {
        const isHolder = !role && Element.prototype.querySelector.call(node, INNER_CONTROLS);
        const { text } = addControl(node, role || "clickable", !isHolder);
        // Words that its name has left out are still the page's text.
        inner.isNamed = !isHolder && text.length < NAME_LENGTH && text === tidy(wordsIn(node), NAME_LENGTH);
        if (matches(node, "input, select, textarea") || node.isContentEditable === true) return isBlock && line++;
      } else if (isLabel) {
        inner.isNamed = isShown(node.control);
      } else if (tag === "img" && node.alt && !within.isNamed) {
        addText(` (picture: ${node.alt}) `, inner);
      }
    }
    for (const child of contentVisibility === "hidden" ? [] : childrenOf(node)) {
      if (++nodes > maxNodes || characters >= maxCharacters || performance.now() > deadline) return (isCut = true);
      visit(child, inner, depth + 1);
    }
    // A cell that listens for clicks on its only link is not a second control.
    const [outer, first] = items.slice(start, start + 2), isWrapper = ["clickable", "menuitem"].includes(outer?.role);
    if (isWrapper && outer.id === ids.get(node) && first?.role && first.text === outer.text) items.splice(start, 1);
    if (isBlock) line++;
  }

  const top = [...document.querySelectorAll("dialog:modal")].pop() ?? document.documentElement;
  if (top) visit(top, { kind: "text", isVisible: true }, 0);
  const size = document.getElementsByTagName("*").length;
  return { title: tidy(document.title, NAME_LENGTH), items, unopened, nodes, characters, size, isCut };
}

// Elements that listen for clicks, which also only the driver can see.
const listening = new WeakSet();
const noteListening = (...found) => found.forEach((element) => listening.add(element));

function noteRoot(id, root) {
  if (root) closedRoots.set(elementOf(id), root);
  else rootlessNames.add(property(elementOf(id), "localName"));
}

function linkOf(id) {
  const link = Element.prototype.closest.call(elementOf(id), "a[*|href]");
  return (link && URL.parse(attribute(link, "href") ?? attribute(link, "xlink:href"), document.baseURI)?.href) ?? "";
}

function describe(id) {
  labelsByRoot = new Map();
  const element = elementOf(id);
  return {
    role: roleOf(element) || (element === document.body ? "page" : "clickable"),
    name: element === document.body ? "" : nameOf(element) || tidy(hintFor(element), NAME_LENGTH),
    isFrame: matches(element, "iframe, frame, object, embed"),
  };
}

// The name of the button that Enter presses from this field, if there is one.
function defaultButton(id) {
  const field = elementOf(id), form = matches(field, "input:not([type=submit], [type=image], [type=button])") && field.form;
  if (!form) return null;
  const root = Node.prototype.getRootNode.call(field), kind = root instanceof Document ? Document : DocumentFragment;
  const buttons = [...kind.prototype.querySelectorAll.call(root, "button, input")];
  const button = buttons.find((each) => each.form === form && ["submit", "image"].includes(each.type));
  return button ? nameOf(button) : null;
}

// The smallest entries first, since a session is small and a cache is not.
function storage(room) {
  const sized = Object.entries(localStorage).map((entry) => [new Blob(entry).size + 10, entry]);
  return Object.fromEntries(sized.sort((first, second) => first[0] - second[0]).filter(([size]) => (room -= size) >= 0).map(([, entry]) => entry));
}

const focus = () => idOf(focused() ?? document.documentElement);
const source = (id) => elementOf(id).src ?? "";
const address = () => ({ url: location.href, urlOrigin: location.origin, origin: self.origin });
// Many pages are built on `load`, which one slow picture can put off for ever.
const isLoaded = () => document.readyState === "complete" || (document.readyState !== "loading" && performance.now() > 2000);
const progress = () => ({ changeCount, isLoaded: isLoaded() });
