// Shows a space in its frame, and answers the app. Each message from there is hostile.
"use strict";

const newFrame = (src, sandbox) => Object.assign(document.createElement("iframe"), { sandbox, src });

// Whether this browser obeys the header Connection-Allowlist, and any proxy passes it on.
function probeIsolation() {
  const probe = Object.assign(newFrame("/frames/probe", "allow-scripts"), { hidden: true });
  return new Promise((resolve) => {
    addEventListener("message", ({ source, data }) => source && source === probe.contentWindow && resolve(data.isEnforced === true));
    probe.addEventListener("load", () => setTimeout(resolve, 5000, false));
    document.body.append(probe);
  }).finally(() => probe.remove());
}

// A browser has six connections to a server, and the console needs some of them itself.
const waitingQueries = [];
let freePlaces = 3;
async function inTurn(work) {
  if (freePlaces) freePlaces--;
  else await new Promise((resolve) => waitingQueries.push(resolve));
  try {
    return await work();
  } finally {
    if (waitingQueries.length) waitingQueries.shift()();
    else freePlaces++;
  }
}

const asText = (value) => (typeof value === "string" ? value : "");

function openSpace(space) {
  const place = one("#space-frame"), ownVersions = new Set(), calls = new Set(), errors = new Set();
  let frame, isolation, version = Number(space.dataset.version);

  async function showFrame() {
    const { files, sandbox, name } = space.dataset;
    const isHeld = "needsIsolation" in space.dataset && !(await (isolation ??= probeIsolation()));
    if (files !== space.dataset.files) return;
    place.toggleAttribute("data-held", isHeld);
    if (frame?.getAttribute("src") === files) return;
    frame = isHeld ? undefined : Object.assign(newFrame(files, sandbox), { title: name });
    place.replaceChildren(...(frame ? [frame] : []));
    one("#space-error").reset();
  }

  // The app knows of its own writes, whose answers may still be on their way.
  async function tellOfChanges() {
    await Promise.all(calls);
    let isNews = false;
    while (version < Number(space.dataset.version)) if (!ownVersions.delete(++version)) isNews = true;
    if (isNews) frame?.contentWindow.postMessage({ kind: "change" }, "*");
  }

  async function runSql(app, { id, statements: sent }) {
    // Only texts go on, and of too many only enough to be refused.
    const statements = sent.slice(0, Number(space.dataset.maxStatements) + 1).map(({ sql, values }) => ({ sql: asText(sql), values: asText(values) }));
    const reply = await ask(`/spaces/${space.dataset.id}/query`, { method: "POST", body: JSON.stringify({ statements }) });
    // Results pass as text, which is much quicker to hand over than rows.
    const answer = await (reply?.ok ? reply.text().then((results) => ({ results })) : reply?.json())?.catch(() => undefined);
    ownVersions.add(Number(reply?.headers.get("Housekey-Version")));
    app.postMessage({ kind: "answer", id, ...(answer ?? { error: "Housekey did not answer." }) }, "*");
  }

  // What has only just come under the finger, or changed there, has not been read.
  function showMessage(form, text) {
    if (!form.hidden && form.elements.text.value === text) return;
    form.elements.text.value = text;
    form.hidden = false;
    form.animate({ pointerEvents: ["none", "none"], opacity: [0.4, 1] }, 500);
  }

  addEventListener("message", ({ source, data }) => {
    if (!source || source !== frame?.contentWindow) return;
    if (data?.kind === "sql") {
      const call = inTurn(() => runSql(source, data)).catch(() => {}).finally(() => calls.delete(call));
      calls.add(call);
    } else if (data?.kind === "offer" && typeof data.text === "string") {
      showMessage(one("#space-offer"), data.text.slice(0, 4000));
    } else if (data?.kind === "error" && typeof data.text === "string" && errors.size < 8) {
      showMessage(one("#space-error"), [...errors.add(data.text.slice(0, 490))].join("\n"));
    }
  });
  space.addEventListener("reset", ({ target }) => {
    target.hidden = true;
    if (target.matches("#space-error")) errors.clear();
  });
  new MutationObserver(() => { showFrame(); tellOfChanges(); }).observe(space, { attributes: true });
  showFrame();

  one("[rel=manifest]").href = `/frames/manifest?${new URLSearchParams({ id: space.dataset.id, name: space.dataset.name })}`;
}

if (one("#space")) openSpace(one("#space"));
