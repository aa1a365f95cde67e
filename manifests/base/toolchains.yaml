# The user's toolchains and package-manager settings. See docs/toolchains.md.
#
# A path may start with `~`, `${VARIABLE}` or `${VARIABLE:-DEFAULT}`. Below a folder, a name's
# trailing `*` matches any ending.
format: 1

# Shown read-only, at their own paths, on the `host` base.
installs:
  rustup: {folder: "${RUSTUP_HOME:-~/.rustup}", variable: RUSTUP_HOME}
  cargo: {folder: "${CARGO_HOME:-~/.cargo}", only: [bin], path: [bin], hide: [credentials*, config*]}

  nvm: {folder: "${NVM_DIR:-~/.nvm}", variable: NVM_DIR, hide: [versions/node/*/etc/npmrc]}
  fnm: {folder: "${FNM_DIR:-~/.local/share/fnm}", hide: [node-versions/*/installation/etc/npmrc]}
  pnpm: {folder: "${PNPM_HOME:-~/.local/share/pnpm}", only: [pnpm, pnpx, .tools]}
  bun: {folder: "${BUN_INSTALL:-~/.bun}", only: [bin]}
  deno: {folder: "${DENO_INSTALL:-~/.deno}", only: [bin/deno]}

  pyenv:
    folder: ${PYENV_ROOT:-~/.pyenv}
    variable: PYENV_ROOT
    path: [shims, bin]
    # The hook rewrites the shims after each `pip install`, and fails the command when it cannot.
    hide: [versions/*/pip.conf, pyenv.d/exec/pip-rehash.bash]
  uv-pythons: {folder: "${UV_PYTHON_INSTALL_DIR:-~/.local/share/uv/python}", variable: UV_PYTHON_INSTALL_DIR}
  uv-tools: {folder: "${UV_TOOL_DIR:-~/.local/share/uv/tools}", hide: ["*/uv-receipt.toml"]}
  pipx: {folder: "${PIPX_HOME:-~/.local/share/pipx}", only: [venvs, shared], hide: [venvs/*/pipx_metadata.json]}
  poetry: {folder: "${POETRY_HOME:-~/.local/share/pypoetry}", only: [venv]}
  # The user's own scripts are here too, and may hold anything.
  user-programs:
    folder: ~/.local/bin
    only: [uv, uvx, python*, pipx, poetry, pdm, hatch, ruff, mypy, black, tox, pre-commit, micromamba]
    path: [.]

  miniforge:
    folder: ~/miniforge3
    <<: &conda
      hide: [.condarc, .mambarc, condarc*, pkgs, conda-meta/state, pip.conf, etc/npmrc, envs/*/.condarc, envs/*/.mambarc,
             envs/*/condarc*, envs/*/conda-meta/state, envs/*/pip.conf, envs/*/etc/npmrc]
      replace: {opt/maven/conf/settings.xml: &maven /etc/maven/settings.xml, envs/*/opt/maven/conf/settings.xml: *maven}
  miniconda: {folder: ~/miniconda3, <<: *conda}
  anaconda: {folder: ~/anaconda3, <<: *conda}
  micromamba: {folder: "${MAMBA_ROOT_PREFIX:-~/micromamba}", <<: *conda}
  opt-conda: {folder: /opt/conda, <<: *conda}
  active-conda: {folder: "${CONDA_PREFIX}", variable: CONDA_PREFIX, <<: *conda}

  go-programs: {folder: "${GOPATH:-~/go}", only: [bin], path: [bin]}
  go-versions: {folder: ~/sdk, only: [go1*]}
  active-go: {folder: "${GOROOT}", variable: GOROOT, path: [bin]}

  sdkman:
    folder: ${SDKMAN_DIR:-~/.sdkman}
    only: [candidates]
    path: [candidates/*/current/bin]
    hide: [candidates/gradle/*/init.d, candidates/gradle/*/gradle.properties]
    replace: {candidates/maven/*/conf/settings.xml: *maven, candidates/mvnd/*/mvn/conf/settings.xml: *maven}
  active-maven: {folder: "${MAVEN_HOME}", variable: MAVEN_HOME, replace: {conf/settings.xml: *maven}}
  active-gradle: {folder: "${GRADLE_HOME}", variable: GRADLE_HOME, hide: [init.d, gradle.properties]}
  active-java: {folder: "${JAVA_HOME}", variable: JAVA_HOME}

  rbenv: {folder: "${RBENV_ROOT:-~/.rbenv}", variable: RBENV_ROOT, path: [shims]}
  mise:
    folder: ${MISE_DATA_DIR:-~/.local/share/mise}
    only: [installs]
    hide: [installs/node/*/etc/npmrc, installs/python/*/pip.conf, installs/gradle/*/gradle-*/init.d]
    replace: {installs/maven/*/apache-maven-*/conf/settings.xml: *maven}

# Only the keys named here are brought in, on any base. Later files override earlier ones.
settings:
  npm:
    syntax: npmrc
    from: [/etc/npmrc, /usr/etc/npmrc, /usr/local/etc/npmrc, "${NPM_CONFIG_USERCONFIG:-~/.npmrc}"]
    to: /etc/defenseclaw/toolchains/npmrc
    variable: NPM_CONFIG_GLOBALCONFIG
    keep: [registry, "@*", audit, fund, update-notifier, ignore-scripts, min-release-age, save-*, fetch-*,
           legacy-peer-deps, engine-strict, omit-lockfile-registry-resolved]
    variables: [npm_config_registry, NPM_CONFIG_REGISTRY, COREPACK_NPM_REGISTRY]
  yarn:
    syntax: yaml
    from: [~/.yarnrc.yml]
    to: /.yarnrc.yml
    keep: [npmRegistryServer, npmScopes/*/npmRegistryServer]
    variables: [YARN_REGISTRY, YARN_NPM_REGISTRY_SERVER]
  pip:
    syntax: ini
    from: [/etc/xdg/pip/pip.conf, /etc/pip.conf, ~/.pip/pip.conf, "${XDG_CONFIG_HOME:-~/.config}/pip/pip.conf",
           "${PIP_CONFIG_FILE}"]
    to: /etc/pip.conf
    keep: ["*/index-url", "*/extra-index-url", "*/trusted-host", "*/timeout", "*/only-binary", "*/require-virtualenv"]
    variables: [PIP_INDEX_URL, PIP_EXTRA_INDEX_URL, PIP_TRUSTED_HOST, PIP_DEFAULT_TIMEOUT]
  uv:
    syntax: toml
    from: [/etc/uv/uv.toml, "${XDG_CONFIG_HOME:-~/.config}/uv/uv.toml"]
    to: /etc/uv/uv.toml
    keep: [index, index-*, extra-index-url, native-tls, exclude-newer, pip/index-url, pip/extra-index-url]
    variables: [UV_INDEX, UV_DEFAULT_INDEX, UV_INDEX_URL, UV_EXTRA_INDEX_URL, UV_NATIVE_TLS]
  conda:
    syntax: yaml
    from: [/etc/conda/.condarc, ~/.condarc, "${CONDARC}"]
    to: /etc/conda/.condarc
    keep: [channels, channel_alias, channel_priority, default_channels, custom_channels]
  cargo:
    syntax: toml
    from: ["${CARGO_HOME:-~/.cargo}/config.toml", "${CARGO_HOME:-~/.cargo}/config"]
    # Cargo looks in every folder above the project.
    to: /.cargo/config.toml
    keep: [source/*/registry, source/*/replace-with, registries/*/index, registries/*/protocol, registry/default,
           net/git-fetch-with-cli, net/retry, alias]
    variables: [RUSTUP_TOOLCHAIN]
  go:
    syntax: npmrc
    from: ["${XDG_CONFIG_HOME:-~/.config}/go/env"]
    to: /etc/defenseclaw/toolchains/go.env
    variable: GOENV
    keep: &go [GOPROXY, GOPRIVATE, GONOPROXY, GOSUMDB, GONOSUMDB, GOTOOLCHAIN]
    variables: *go
  maven:
    syntax: xml
    start: {settings: {}}
    from: [/etc/maven/settings.xml, "${SDKMAN_DIR:-~/.sdkman}/candidates/maven/current/conf/settings.xml",
           "${MAVEN_HOME}/conf/settings.xml", ~/.m2/settings.xml]
    to: *maven
    keep: [settings/mirrors, settings/activeProfiles, settings/profiles/profile/id, settings/profiles/profile/activation,
           settings/profiles/profile/repositories, settings/profiles/profile/pluginRepositories]
  pyenv:
    variables: [PYENV_VERSION]

# Most tools use ~/.cache by themselves. These send the rest there, and installed programs to ~/.local.
env:
  CARGO_HOME: /sandbox/.cache/cargo
  CARGO_INSTALL_ROOT: /sandbox/.local
  NPM_CONFIG_CACHE: /sandbox/.cache/npm
  NPM_CONFIG_PREFIX: /sandbox/.local
  PNPM_HOME: /sandbox/.cache/pnpm
  YARN_GLOBAL_FOLDER: /sandbox/.cache/yarn-berry
  # The cache and the project are different mounts, which no hard link can join.
  UV_LINK_MODE: copy
  CONDA_PKGS_DIRS: /sandbox/.cache/conda
  GOMODCACHE: /sandbox/.cache/go-modules
  GOBIN: /sandbox/.local/bin
  GRADLE_USER_HOME: /sandbox/.cache/gradle
  MAVEN_OPTS: -Dmaven.repo.local=/sandbox/.cache/maven -Daether.connector.http.useSystemProperties=true
