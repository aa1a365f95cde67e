format: 1
title: Codex
version: 0.177.4

sources:
  cli:
    archive:
      x86_64:
        npm: "@openai/codex@0.177.4-linux-x64"
        sha256: 59e1a39c26fefa79dc757aaaa0bdcb5416d68b0cb27f0f810b63f653c3709182
      aarch64:
        npm: "@openai/codex@0.177.4-linux-arm64"
        sha256: bdc7e9f5645badfaac5af26f147e7c885bab95e98662c4d4d49fccffb0f90b1c
    # Codex finds its helpers relative to itself.
    unpack:
      package/vendor/{arch}-unknown-linux-musl/bin: /usr/local/lib/defenseclaw/codex/bin
      package/vendor/{arch}-unknown-linux-musl/codex-package.json: /usr/local/lib/defenseclaw/codex/codex-package.json
      package/vendor/{arch}-unknown-linux-musl/codex-path: /usr/local/lib/defenseclaw/codex/codex-path
      package/vendor/{arch}-unknown-linux-musl/codex-resources/bwrap: /usr/local/lib/defenseclaw/codex/codex-resources/bwrap

files:
  /etc/codex/requirements.toml: |
    allow_managed_hooks_only = true

    [features]
    # Unless it is pinned here, the user's own file can turn hooks off.
    hooks = true
    # What Codex types into a command's terminal passes no hook, so a bare `bash` would be unjudged.
    unified_exec_tty = false
    # A background server would read settings long after the launcher has reset them.
    daemon_auto_start = false
    # Some models would otherwise search the web on the vendor's side, which passes no hook.
    standalone_web_search = true
    # Without its prefix, an MCP server's tool could not be told from Codex's own.
    non_prefixed_mcp_tool_names = false

    # No server starts unless it is listed here.
    [mcp_servers]

    [hooks]
    managed_dir = "/usr/local/lib/defenseclaw/bin"

    # Codex refuses `onFailure` on events that cannot block, and ignores other spellings of it.
    [[hooks.PreToolUse]]
    hooks = [{ type = "command", command = "/usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector codex", timeout = 30, onFailure = "block" }]
    [[hooks.PostToolUse]]
    hooks = [{ type = "command", command = "/usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector codex", timeout = 60 }]
    [[hooks.UserPromptSubmit]]
    hooks = [{ type = "command", command = "/usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector codex", timeout = 30 }]
    [[hooks.Stop]]
    hooks = [{ type = "command", command = "/usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector codex", timeout = 120 }]
  /etc/codex/config.toml: |
    check_for_update_on_startup = false
    analytics.enabled = false
    features.plugins = false
    # For `--safe`. Its own sandbox cannot start inside ours, so it must be able to ask to go without.
    approval_policy = "on-request"

    # The built-in provider takes a key only from a login, which would store it.
    [model_providers.api-key]
    name = "OpenAI"
    env_key = "OPENAI_API_KEY"
    wire_api = "responses"

service_hosts:
  - api.openai.com
  - chatgpt.com

login_hosts: [auth.openai.com]

# A tip of the day, which no setting turns off.
unasked_hosts: [raw.githubusercontent.com]

imports:
  guidance:
    .codex/AGENTS.md: ${CODEX_HOME:-~/.codex}/AGENTS.md
    .codex/skills: ${CODEX_HOME:-~/.codex}/skills
    .agents/skills: ~/.agents/skills
  mcp:
    dialect: codex
    user: ["${CODEX_HOME:-~/.codex}/config.toml"]
    project: .codex/config.toml
    to: /etc/codex/config.toml
    allow_list: /etc/codex/requirements.toml

key:
  variable: OPENAI_API_KEY
  hosts: [api.openai.com]

model:
  hosts: [api.openai.com, chatgpt.com]
  url_variable: OPENAI_BASE_URL

launch:
  command: [/usr/local/lib/defenseclaw/codex/bin/codex]
  prompt_args: [exec, --skip-git-repo-check]
  args_if_set:
    OPENAI_API_KEY: [-c, model_provider=api-key]
    OPENAI_BASE_URL: [-c, "model_providers.api-key.base_url={}"]
  subcommands:
    # The browser's redirect cannot reach into a sandbox.
    login: [/usr/local/lib/defenseclaw/codex/bin/codex, login, --device-auth]
    logout: [/usr/local/lib/defenseclaw/codex/bin/codex, logout]
  logins: [login]
  refused_flags: [--cloud, --remote]
  trust:
    flag: --dangerously-bypass-approvals-and-sandbox
    synonyms: [[--yolo]]
  drop_env: [CODEX_*]
  home:
    links:
      # Codex loads it into its own environment, from where it would reach every command.
      .codex/.env: /dev/null
