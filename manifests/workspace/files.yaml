# Which files of a project get special care.
#
# A pattern matches the end of a path, at any depth and in any case. One `*` in a name stands for
# anything.
format: 1

# Hidden from the agent, unless git has the same contents.
secrets:
  - .env
  - .env.*
  - "*.env"
  # Editors' and people's copies
  - "*.env~"
  - "#.env*"
  - ..env*
  - .env_*
  - .env-*
  - .dev.vars
  - .netrc
  - _netrc
  - .pypirc
  - .git-credentials
  - .pgpass
  - .my.cnf
  - .htpasswd
  - .vault-token
  - .dockercfg
  - .docker/config.json
  - .s3cfg
  - .boto
  - credentials
  - credentials.json
  - credentials.toml
  - credentials.yaml
  - credentials.yml
  - credentials.tfrc.json
  - application_default_credentials.json
  - client_secret*.json
  - service-account*.json
  - serviceaccount*.json
  - secrets.json
  - secrets.toml
  - secrets.yaml
  - secrets.yml
  - kubeconfig
  - "*.kubeconfig"
  - id_rsa*
  - id_dsa*
  - id_ecdsa*
  - id_ed25519*
  - "*.key"
  - "*.p8"
  - "*.p12"
  - "*.pfx"
  - "*.ppk"
  - "*.jks"
  - "*.keystore"
  - "*.kdbx"
  - "*.ovpn"
  - "*.tfstate"
  - "*.tfstate.backup"
  - "*.tfvars"

# The same, but only where a key, token or password is found in the file.
suspects:
  - "*.pem"
  - .npmrc
  - .yarnrc.yml
  - pip.conf
  - nuget.config
  - auth.json
  - gradle.properties
  - local.properties
  - local.settings.json
  - settings.local.json
  - .sentryclirc
  - .envrc
  - .envrc.*
  - .mcp.json
  - mcp.json

# Every file beneath these is a secret.
secret_folders: [.ssh, .aws, .azure, .gnupg, .kube, .password-store]

# Never secrets.
templates: ["*.example", "*.sample", "*.template", "*.dist", "*.tmpl", "*.pub", example.env, sample.env]

# What programs on the host run or obey by themselves. The agent can read these and not change them.
protected:
  # Agents
  - .kiro/hooks
  - .kiro/agents
  - .kiro/settings
  - .amazonq
  - .claude
  - .codex
  - .cursor
  - .gemini
  - .mcp.json
  - .defenseclaw
  # Editors
  - .vscode
  - "*.code-workspace"
  - .devcontainer
  - .devcontainer.json
  - .idea
  - .zed
  - .nvim.lua
  - .exrc
  - .dir-locals.el
  # Shells
  - .envrc
  - .envrc.*
  - .direnv
  - mise.toml
  - .mise.toml
  - mise.local.toml
  # Git's hooks, kept in the tree
  - .husky
  - .githooks
  - .pre-commit-config.yaml
  - lefthook.yml
  - .lefthook.yml
  - lefthook-local.yml

# Left out of snapshots and copies, where git ignores them and tracks nothing in them.
build_folders:
  - node_modules
  - bower_components
  - .pnpm-store
  - .next
  - .nuxt
  - .svelte-kit
  - .turbo
  - .parcel-cache
  - .angular
  - target
  - build
  - _build
  - dist
  - obj
  - vendor
  - Pods
  - .build
  - .gradle
  - .dart_tool
  - .stack-work
  - dist-newstyle
  - .zig-cache
  - .venv
  - venv
  - .tox
  - .nox
  - __pycache__
  - .mypy_cache
  - .pytest_cache
  - .ruff_cache
