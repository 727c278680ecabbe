# Hosted MCP servers. Each entry is a connector, and the comment above it names where its maker gives the address.
servers:
  # github.com/apify/apify-mcp-server, server.json
  - name: apify-mcp
    mcp: https://mcp.apify.com/
    description: Apify's scrapers and crawlers
    setup: &reaches_any_site A tool that fetches a URL can tell that site anything, so keep it a write.
  # github.com/atlassian/atlassian-mcp-server, server.json
  - {name: atlassian-mcp, mcp: "https://mcp.atlassian.com/v1/mcp", description: "Confluence, Jira and Compass"}
  # github.com/canva-sdks/canva-gemini-extension, gemini-extension.json
  - {name: canva-mcp, mcp: "https://mcp.canva.com/mcp", description: Designs in Canva}
  # github.com/cloudflare/mcp, README.md
  - {name: cloudflare-mcp, mcp: "https://mcp.cloudflare.com/mcp", description: "Cloudflare's DNS, Workers and storage"}
  # github.com/upstash/context7, server.json
  - {name: context7-mcp, mcp: "https://mcp.context7.com/mcp", description: Documentation of programming libraries}
  # github.com/CognitionAI/deepwiki, README.md
  - {name: deepwiki-mcp, mcp: "https://mcp.deepwiki.com/mcp", description: Questions about public repositories}
  # github.com/exa-labs/exa-mcp-server, server.json
  - {name: exa-mcp, mcp: "https://mcp.exa.ai/mcp", description: Web search with Exa, setup: *reaches_any_site}
  # github.com/jina-ai/MCP, server.json
  - {name: jina-mcp, mcp: "https://mcp.jina.ai/v1", description: Reading the web with Jina, setup: *reaches_any_site}
  # github.com/miroapp/miro-ai, gemini-extension.json
  - {name: miro-mcp, mcp: "https://mcp.miro.com/", description: Boards and diagrams in Miro}
  # github.com/mondaycom/mcp, server.json
  - {name: monday-mcp, mcp: "https://mcp.monday.com/mcp", description: Projects and tasks in monday.com}
  # github.com/neondatabase/mcp-server-neon, server.json
  - {name: neon-mcp, mcp: "https://mcp.neon.tech/mcp", description: Postgres databases at Neon}
  # github.com/makenotion/claude-code-notion-plugin, .mcp.json
  - {name: notion-mcp, mcp: "https://mcp.notion.com/mcp", description: "Notion's pages and databases, with a sign-in"}
  # github.com/PostHog/ai-plugin, .mcp.json
  - {name: posthog-mcp, mcp: "https://mcp.posthog.com/mcp", description: Product analytics in PostHog}
  # github.com/postmanlabs/postman-mcp-server, server.json
  - {name: postman-mcp, mcp: "https://mcp.postman.com/mcp", description: Collections and workspaces in Postman}
  # github.com/prisma/mcp, server.json
  - {name: prisma-mcp, mcp: "https://mcp.prisma.io/mcp", description: Postgres databases at Prisma}
  # stripe.dev/.well-known/mcp/server-card.json
  - {name: stripe-mcp, mcp: "https://mcp.stripe.com/", money: true, description: "Payments, invoices and refunds at Stripe"}
  # github.com/supabase-community/supabase-mcp, packages/mcp-server-supabase/server.json
  - {name: supabase-mcp, mcp: "https://mcp.supabase.com/mcp", description: Projects and databases at Supabase}
  # github.com/vercel/vercel-plugin, .mcp.json. It can buy domains.
  - {name: vercel-mcp, mcp: "https://mcp.vercel.com", money: true, description: "Deployments, logs and domains at Vercel"}
  # github.com/webflow/mcp-server, server.json
  - {name: webflow-mcp, mcp: "https://mcp.webflow.com/mcp", description: Sites and their content in Webflow}
