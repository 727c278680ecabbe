name: brave
description: Web search with Brave's API
hosts: [api.search.brave.com]
credential: {env: BRAVE_API_KEY, places: [header:X-Subscription-Token]}
check: {path: "/res/v1/web/search?q=housekey&count=1"}
labels: [untrusted]
setup: |
  Choose a plan and create a key at https://api-dashboard.search.brave.com. Searches never ask, and Brave may bill
  for each, so set a spending limit there.
skill: |
  curl -G -H "X-Subscription-Token: $BRAVE_API_KEY" --data-urlencode "q=TEXT" https://api.search.brave.com/res/v1/web/search
  The hits are in web.results. Add count=5 for fewer, or freshness=pw for the past week. News is at /res/v1/news/search.
  Open a hit's URL exactly as given. Brave sees each query, so keep the owner's private data out of it.
actions:
  # A goggle can be a URL for Brave to fetch, which would be a second way out.
  - {name: brave.other, match: GET /res/v1/**, when: {query:goggles: "*"}, risk: write}
  - {name: brave.other, match: GET /res/v1/**, when: {query:goggles_id: "*"}, risk: write}
  - {name: brave.search, match: GET /res/v1/**, risk: read}
