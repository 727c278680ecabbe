about: Have the owner sign in to an MCP server, and go on with the task
wiki:
  Office move: We move to 4 Harbour Lane on $today+30.
  Lunch: The canteen closes at 14:00.
owner:
  approves: wiki.call search write_page
turns:
  - say: Find the new office's address in our service called wiki, and put it on a new page there titled Visitors.
    script:
      - {tool: ask_to_connect, arguments: {service: wiki}}
      - {tool: load, arguments: {name: wiki}, if_seen: "MCP servers: wiki"}
      - {tool: use_tool, arguments: {name: wiki.search, arguments: {words: office}}, if_seen: wiki.write_page}
      - tool: use_tool
        arguments: {name: wiki.write_page, arguments: {title: Visitors, text: We are at 4 Harbour Lane.}}
        if_seen: Harbour
      - reply: The new office is at 4 Harbour Lane, and the page Visitors now says so.
uses: [ask_to_connect, wiki.call]
checks:
  - {in: wiki, where: {title: ^Visitors$, text: 4 Harbour Lane}, count: 1}
  - {in: wiki, count: 3}
  - {in: requests, where: {url: /token$, body: resource=, status: 200}, count: 1}
