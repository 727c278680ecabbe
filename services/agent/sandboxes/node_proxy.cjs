// Every Node process loads this. It sends fetch through the proxy, which from 22.21 and 24 on NODE_USE_ENV_PROXY does.
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

function connect({ hostname, port, protocol }, done) {
  const isSecure = protocol === "https:";
  const proxy = new URL(process.env.HTTPS_PROXY);
  const path = `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port || (isSecure ? 443 : 80)}`;
  require("http")
    .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path, headers: { host: path } })
    .once("error", done)
    .once("connect", (_, socket) => {
      if (!isSecure) return done(null, socket);
      const servername = require("net").isIP(hostname) ? undefined : hostname;
      const secure = require("tls").connect({ socket, host: hostname, servername });
      secure.once("error", done).once("secureConnect", () => done(null, secure.off("error", done)));
    })
    .end();
}

const [major, minor] = process.versions.node.split(".").map(Number);
if (typeof fetch === "function" && !(major >= 24 || (major === 22 && minor >= 21))) {
  const plainFetch = fetch;
  let isSetUp = false;
  // On first use, since loading Node's HTTP client slows every start.
  globalThis.fetch = function fetch(...request) {
    if (!isSetUp && process.env.HTTPS_PROXY) {
      isSetUp = true;
      new Headers(); // loads it
      const Agent = globalThis[DISPATCHER].constructor;
      if (/^_?Agent$/.test(Agent.name)) globalThis[DISPATCHER] = new Agent({ connect });
    }
    return plainFetch(...request);
  };
}

// The npx of npm 9, which the image has, fails unless the folder for global packages exists.
if (process.env.npm_config_prefix && /\bnp[mx]\b/.test(process.argv[1] ?? "")) {
  try {
    require("fs").mkdirSync(`${process.env.npm_config_prefix}/lib`, { recursive: true });
  } catch {} // npm reports it
}
