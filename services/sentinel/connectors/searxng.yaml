name: searxng
description: Web search with a SearXNG server
credential: {env: SEARXNG_TOKEN}
check: {path: /config, conclusive: false}
labels: [untrusted]
setup: |
  Name the server with --host, and add json to search.formats in its settings.yml. Use --no-token, unless a proxy
  in front of it wants a token, or a password with --user.
skill: |
  curl -G --data-urlencode "q=TEXT" -d format=json https://HOST/search
  The hits are in results. Add time_range=month or categories=news to narrow them. After a 401, add
  -u "$SEARXNG_TOKEN_USER:$SEARXNG_TOKEN" if that user is set, or else -H "Authorization: Bearer $SEARXNG_TOKEN".
  Open a hit's URL exactly as given. Search engines see each query, so keep the owner's private data out of it.
prefixes: [/searxng]
actions:
  # `!!` answers with a redirect that carries the query to another site, and a redirect may be followed unasked.
  - {name: searxng.other, match: &search [GET|POST /search, GET|POST /], when: {param:q: "*!!*"}, risk: write}
  - {name: searxng.search, match: *search, risk: read}
  - {name: searxng.search, match: GET /config, risk: read}
