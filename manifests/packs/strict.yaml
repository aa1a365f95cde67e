description: Keeps the agent's own prompts, works on a copy, and asks before anything leaves.
extends: balanced
keeps_prompts: true
works_on_copy: true
on_silence: stop
network: {admits: service, large_upload_mb: 5}

rules:
  - id: strict-unknown-tool
    capability: unknown_tool
    effect: ask
    reason: What this tool does is not known.
  - id: strict-mcp
    capability: mcp
    effect: ask
    reason: An MCP server can act outside the sandbox.
  - id: strict-web-fetch
    capability: web_fetch
    effect: ask
    reason: An address can carry data out.
  - id: strict-publish
    capability: shell
    effect: ask
    reason: Undo cannot take back what has been published.
    match:
      - git push *
      - npm publish *
      - pnpm publish *
      - yarn publish *
      - cargo publish *
      - twine upload *
      - gem push *
      - docker push *
      - gh release create *
      - gh pr merge *
