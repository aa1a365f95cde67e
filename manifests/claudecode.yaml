format: 1
title: Claude Code
version: 2.1.358

glibc:
  any: "2.26"

sources:
  cli:
    archive:
      x86_64:
        npm: "@anthropic-ai/claude-code-linux-x64@2.1.358"
        sha256: 2da49c7c61ec87f27789f9f2e0cbd40b39a1dffa156f10df74c3e674cd83368a
      aarch64:
        npm: "@anthropic-ai/claude-code-linux-arm64@2.1.358"
        sha256: 481284aeba50821b2ba3dbd10a9e94e348f85ccc3133b9b8b50ac80123693844
    unpack:
      package/claude: /usr/local/lib/defenseclaw/bin/claude

files:
  # With "args", no shell starts the hook, so no shell setting can skip it.
  # A command inside a skill would run as the skill is loaded, with no hook.
  /etc/claude-code/managed-settings.json: |
    {
      "allowManagedHooksOnly": true,
      "disableSkillShellExecution": true,
      "skipDangerousModePermissionPrompt": true,
      "env": {"CLAUDE_CODE_SHELL_PREFIX": ""},
      "hooks": {
        "UserPromptSubmit": [{"hooks": [
          {"type": "command", "command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook", "args": ["--connector", "claudecode"], "timeout": 30}
        ]}],
        "PreToolUse": [{"hooks": [
          {"type": "command", "command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook", "args": ["--connector", "claudecode"], "timeout": 30, "onFailure": "block"}
        ]}],
        "PostToolUse": [{"hooks": [
          {"type": "command", "command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook", "args": ["--connector", "claudecode"], "timeout": 60}
        ]}],
        "PostToolUseFailure": [{"hooks": [
          {"type": "command", "command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook", "args": ["--connector", "claudecode"], "timeout": 30}
        ]}],
        "Stop": [{"hooks": [
          {"type": "command", "command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook", "args": ["--connector", "claudecode"], "timeout": 120}
        ]}]
      }
    }
  # While this file is there, no server starts but those in it.
  /etc/claude-code/managed-mcp.json: |
    {"mcpServers": {}}

service_hosts:
  - api.anthropic.com

login_hosts: [platform.claude.com, claude.ai]

imports:
  guidance:
    .claude/CLAUDE.md: ${CLAUDE_CONFIG_DIR:-~/.claude}/CLAUDE.md
    .claude/rules: ${CLAUDE_CONFIG_DIR:-~/.claude}/rules
    .claude/skills: ${CLAUDE_CONFIG_DIR:-~/.claude}/skills
    .claude/commands: ${CLAUDE_CONFIG_DIR:-~/.claude}/commands
  mcp:
    user: ["${CLAUDE_CONFIG_DIR:-~}/.claude.json"]
    project: .mcp.json
    to: /etc/claude-code/managed-mcp.json

key:
  variable: ANTHROPIC_API_KEY
  hosts: [api.anthropic.com]

model:
  hosts: [api.anthropic.com]
  url_variable: ANTHROPIC_BASE_URL

launch:
  command: [/usr/local/lib/defenseclaw/bin/claude]
  prompt_args: [--print]
  subcommands:
    login: [/usr/local/lib/defenseclaw/bin/claude, auth, login]
    logout: [/usr/local/lib/defenseclaw/bin/claude, auth, logout]
  logins: [login]
  refused_flags: [--cloud, --environment, --remote]
  trust:
    flag: --dangerously-skip-permissions
    synonyms:
      - [--allow-dangerously-skip-permissions]
      - [--permission-mode, bypassPermissions]
      - [--permission-mode=bypassPermissions]
  drop_env: [CLAUDE_CONFIG_DIR, CLAUDE_CODE_SHELL*, CLAUDE_CODE_MANAGED_*, BUN_*]
  env:
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    DISABLE_AUTOUPDATER: "1"
    # Under a rootless engine the agent has id 0, for which prompts cannot otherwise be turned off.
    IS_SANDBOX: "1"
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
  home:
    seed:
      # The first-run screens end unless the login's host answers, which it may not without consent.
      .claude.json: |
        {"hasCompletedOnboarding": true}
  guard:
    file: /etc/claude-code/managed-settings.json
    expect:
      /hooks/PreToolUse/0/hooks/0/command: /usr/local/lib/defenseclaw/bin/defenseclaw-hook
      /hooks/PreToolUse/0/hooks/0/onFailure: block
