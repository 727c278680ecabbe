// Runs first in each page of a space. It is served as one line, so every comment has a line of its own.
// It guards nothing: the app could do all this itself, and the console checks each message.
(() => {
  "use strict";
  const waiting = new Map(), listeners = [];
  const tell = (message) => parent.postMessage(message, "*");
  const report = (text) => tell({ kind: "error", text: String(text).replaceAll(/\S*\/frames\/[^/]*\//g, "") });

  const plain = (_, value) => {
    if (typeof value === "bigint") return String(value);
    return value instanceof Uint8Array ? { base64: btoa(Array.from(value, (byte) => String.fromCharCode(byte)).join("")) } : value;
  };
  const revive = (value) => (value?.base64 === undefined ? value : Uint8Array.from(atob(value.base64), (each) => each.charCodeAt(0)));

  function rowsOf({ columns, rows, changes, last_id }) {
    const objects = rows.map((row) => {
      const object = {};
      for (let index = 0; index < columns.length; index++) object[columns[index]] = revive(row[index]);
      return object;
    });
    return Object.defineProperties(objects, { changes: { value: changes }, lastId: { value: last_id } });
  }

  async function transaction(listed) {
    const id = Math.random(), statements = listed.map(([sql, values]) => ({ sql, values: JSON.stringify(values ?? [], plain) }));
    const { results, error } = await new Promise((resolve) => {
      waiting.set(id, resolve);
      tell({ kind: "sql", id, statements });
    });
    if (error) throw new Error(`${error} (in: ${listed.map(([sql]) => sql).join("; ").slice(0, 300)})`);
    return JSON.parse(results).map(rowsOf);
  }

  // For an app that does not listen for changes. It waits while the user types.
  function reload() {
    const field = document.activeElement;
    if (document.hasFocus() && field?.matches("input, textarea") && field.value !== field.defaultValue) setTimeout(reload, 2000);
    else location.reload();
  }

  addEventListener("message", ({ source, data }) => {
    if (source !== parent) return;
    if (data.kind === "answer") {
      waiting.get(data.id)?.(data);
      waiting.delete(data.id);
    } else if (data.kind === "change") {
      for (const listener of listeners.length ? listeners : [reload]) listener();
    }
  });
  addEventListener("error", ({ message, filename, lineno, target }) => {
    report(message ? `${message} (${filename.split("/").pop() || "index.html"}:${lineno})` : `Could not load ${target.src ?? target.href}`);
  }, true);
  addEventListener("unhandledrejection", ({ reason }) => report(reason));
  addEventListener("securitypolicyviolation", ({ blockedURI, effectiveDirective }) => {
    report(effectiveDirective === "form-action" ? "A form was submitted without preventDefault()." : `A space has no network, so ${blockedURI} was blocked.`);
  });
  const logError = console.error;
  console.error = (...parts) => {
    logError(...parts);
    report(parts.join(" "));
  };

  window.housekey = {
    sql: async (sql, values) => (await transaction([[sql, values]]))[0],
    transaction,
    onChange: (listener) => { listeners.push(listener); },
    offer: (text) => tell({ kind: "offer", text: String(text) }),
  };
})();
