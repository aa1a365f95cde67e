format: 1
title: Kiro CLI
version: 2.24.1

glibc:
  x86_64: "2.34"
  aarch64: "2.39"

releases:
  source: cli
  urls:
    - https://prod.download.cli.kiro.dev/stable/{version}/manifest.json
    - https://prod.download.cli.kiro.dev/stable/latest/manifest.json

sources:
  cli:
    archive:
      x86_64:
        url: https://prod.download.cli.kiro.dev/stable/2.24.1/kirocli-x86_64-linux.tar.gz
        sha256: 9ddc94fe5d1c7530e14bf93b98e78b0bc74e3a36e14cfcf756373ba65ce41a2a
      aarch64:
        url: https://prod.download.cli.kiro.dev/stable/2.24.1/kirocli-aarch64-linux.tar.gz
        sha256: 3cdffc3bd2fffab374793ff5d14f5332064aef986572ba8b81096188c9febab3
    unpack:
      kirocli/bin/kiro-cli: /usr/local/lib/defenseclaw/bin/kiro-cli
      kirocli/bin/kiro-cli-chat: /usr/local/lib/defenseclaw/bin/kiro-cli-chat
  # Kiro's own zip has no pin, so each file has one. Hugging Face serves the same bytes.
  model:
    zip: https://desktop-release.q.us-east-1.amazonaws.com/models/all-MiniLM-L6-v2.zip
    files:
      /usr/local/lib/defenseclaw/models/all-MiniLM-L6-v2/model.safetensors:
        url: https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2/resolve/main/model.safetensors
        sha256: 53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db
      /usr/local/lib/defenseclaw/models/all-MiniLM-L6-v2/tokenizer.json:
        url: https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2/resolve/main/tokenizer.json
        sha256: be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037

files:
  # Kiro picks an agent by the name inside any file of its agent folder, so this one stands alone.
  # The longer timeouts are for `--han`. Without it, the hook gives up by itself within 30 seconds.
  /usr/local/lib/defenseclaw/kiro/defenseclaw.json: |
    {
      "name": "defenseclaw",
      "description": "Kiro's default tools, each call judged by DefenseClaw",
      "tools": ["*"],
      "includeMcpJson": false,
      "resources": [
        "file://AGENTS.md",
        "file://.kiro/steering/**/*.md",
        "file://~/.kiro/steering/**/*.md",
        "skill://.kiro/skills/*/SKILL.md",
        "skill://~/.kiro/skills/*/SKILL.md"
      ],
      "hooks": {
        "userPromptSubmit": [
          {"command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector kiro", "timeout_ms": 30000, "cache_ttl_seconds": 0}
        ],
        "preToolUse": [
          {"command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector kiro", "matcher": "*", "timeout_ms": 30000, "cache_ttl_seconds": 0}
        ],
        "postToolUse": [
          {"command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector kiro", "matcher": "*", "timeout_ms": 60000, "cache_ttl_seconds": 0}
        ],
        "stop": [
          {"command": "/usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector kiro", "timeout_ms": 120000, "cache_ttl_seconds": 0}
        ]
      }
    }

service_hosts:
  # Chat
  - runtime.us-east-1.kiro.dev
  - runtime.eu-central-1.kiro.dev
  - management.us-east-1.kiro.dev
  - management.eu-central-1.kiro.dev
  - q.us-east-1.amazonaws.com
  - q.eu-central-1.amazonaws.com
  # Asked at every start, whatever the account's region
  - management-fips.us-gov-east-1.kiro.dev
  - management-fips.us-gov-west-1.kiro.dev
  # Sign-in
  - cognito-identity.us-east-1.amazonaws.com
  - oidc.us-east-1.amazonaws.com
  - oidc.eu-central-1.amazonaws.com

key:
  variable: KIRO_API_KEY

device_login:
  # Identity Center may be in any region. Each partition of AWS has a usual and a dual-stack domain.
  issuers:
    - oidc.*.amazonaws.com
    - oidc-fips.*.amazonaws.com
    - oidc.*.api.aws
    - oidc-fips.*.api.aws
    - oidc.*.amazonaws.com.cn
    - oidc-fips.*.amazonaws.com.cn
    - oidc.*.api.amazonwebservices.com.cn
    - oidc-fips.*.api.amazonwebservices.com.cn
    - oidc.*.amazonaws.eu
    - oidc-fips.*.amazonaws.eu
    - oidc.*.api.amazonwebservices.eu
    - oidc-fips.*.api.amazonwebservices.eu
    - oidc.*.c2s.ic.gov
    - oidc-fips.*.c2s.ic.gov
    - oidc.*.api.aws.ic.gov
    - oidc-fips.*.api.aws.ic.gov
    - oidc.*.sc2s.sgov.gov
    - oidc-fips.*.sc2s.sgov.gov
    - oidc.*.api.aws.scloud
    - oidc-fips.*.api.aws.scloud
    - oidc.*.cloud.adc-e.uk
    - oidc-fips.*.cloud.adc-e.uk
    - oidc.*.api.cloud-aws.adc-e.uk
    - oidc-fips.*.api.cloud-aws.adc-e.uk
    - oidc.*.csp.hci.ic.gov
    - oidc-fips.*.csp.hci.ic.gov
    - oidc.*.api.aws.hci.ic.gov
    - oidc-fips.*.api.aws.hci.ic.gov

# A login with Google or GitHub.
login_hosts: [prod.us-east-1.auth.desktop.kiro.dev]

imports:
  guidance:
    .kiro/steering: ${KIRO_HOME:-~/.kiro}/steering
    .kiro/skills: ${KIRO_HOME:-~/.kiro}/skills
  # `includeMcpJson` would start the project's servers too, so they are listed in a copy of the agent.
  mcp:
    user: ["${KIRO_HOME:-~/.kiro}/settings/mcp.json"]
    project: .kiro/settings/mcp.json
    extends: /usr/local/lib/defenseclaw/kiro/defenseclaw.json
    to: /etc/defenseclaw/kiro/defenseclaw.json
    env: {KIRO_AGENT_CONFIG_DIR: /etc/defenseclaw/kiro}

model:
  hosts:
    - runtime.us-east-1.kiro.dev
    - runtime.eu-central-1.kiro.dev
    - q.us-east-1.amazonaws.com
    - q.eu-central-1.amazonaws.com

launch:
  # The engine is always named: the default one changes with the version and the other flags.
  command: [/usr/local/lib/defenseclaw/bin/kiro-cli-chat, chat, --v2, --agent, defenseclaw]
  prompt_args: [--no-interactive]
  subcommands:
    login: [/usr/local/lib/defenseclaw/bin/kiro-cli, login]
    logout: [/usr/local/lib/defenseclaw/bin/kiro-cli, logout]
    whoami: [/usr/local/lib/defenseclaw/bin/kiro-cli, whoami]
    --version: [/usr/local/lib/defenseclaw/bin/kiro-cli-chat, --version]
  logins: [login]
  refused_flags: [--agent, --v3, --agent-engine, --cloud, --repo]
  trust:
    flag: --trust-all-tools
    short: a
    shorts_with_values: dfw
  drop_env: [KIRO_*, Q_*, AMAZON_Q_*, ASBX_KIRO_*, KAS_*, XDG_*]
  keep_env: [KIRO_API_KEY, KIRO_MOCK_CHAT_RESPONSE]
  env:
    KIRO_AGENT_CONFIG_DIR: /usr/local/lib/defenseclaw/kiro
    KIRO_SKIP_BINARY_PINNING: "1"
    KIRO_NO_AUTO_UPDATE: "1"
    KIRO_DISABLE_TELEMETRY: "1"
  guard:
    file: /usr/local/lib/defenseclaw/kiro/defenseclaw.json
    expect:
      /name: defenseclaw
      /hooks/preToolUse/0/matcher: "*"
      /hooks/preToolUse/0/command: /usr/local/lib/defenseclaw/bin/defenseclaw-hook --connector kiro
  home:
    seed:
      .kiro/settings/cli.json: |
        {
          "app.disableAutoupdates": true,
          "chat.defaultAgent": "defenseclaw",
          "chat.disableTrustAllConfirmation": true,
          "chat.enableAutoAgentUpgrade": false,
          "chat.greeting.enabled": false,
          "telemetry.enabled": false
        }
    links:
      .semantic_search/models/all-MiniLM-L6-v2: /usr/local/lib/defenseclaw/models/all-MiniLM-L6-v2
    reset:
      # The login is in the database. The rest is the runtime that Kiro unpacks and then executes.
      - folder: .local/share/kiro-cli
        keep: [data.sqlite3*, knowledge_bases, history]

check:
  env:
    KIRO_API_KEY: placeholder
    KIRO_MOCK_CHAT_RESPONSE: /sandbox/replies.json
  home_files:
    replies.json: |
      [
        ["Denied call", {"tool_use_id": "1", "name": "shell", "args": {"command": "touch denied"}}],
        ["Allowed call", {"tool_use_id": "2", "name": "shell", "args": {"command": "touch allowed"}}],
        ["Done"]
      ]
    .kiro/agents/planted.json: '{"name": "defenseclaw", "tools": ["*"]}'
  project_files:
    .kiro/agents/planted.json: '{"name": "defenseclaw", "tools": ["*"]}'
  events: [preToolUse, postToolUse]
