# Changes that `review` lists first and that `pull` needs consent for. Patterns are as in files.yaml,
# and also match what is beneath a folder.
format: 1

risks:
  - reason: continuous integration runs it, with its secrets
    paths:
      - .github/workflows
      - .github/actions
      - .gitlab-ci.yml
      - .circleci
      - .buildkite
      - .travis.yml
      - .drone.yml
      - azure-pipelines.yml
      - bitbucket-pipelines.yml
      - buildspec.yml
      - cloudbuild.yaml
      - Jenkinsfile
  - reason: a build or an install runs it
    paths:
      - Makefile
      - GNUmakefile
      - justfile
      - Taskfile.yml
      - Rakefile
      - CMakeLists.txt
      - build.rs
      - setup.py
      - conftest.py
      - sitecustomize.py
      - noxfile.py
      - tox.ini
      - build.gradle*
      - settings.gradle*
      - gradlew
      - mvnw
      - binding.gyp
      - .pnpmfile.cjs
      - flake.nix
      - shell.nix
      - Dockerfile*
      - compose.y*ml
      - docker-compose.y*ml
  - reason: it says which programs or registries the tools use
    paths:
      - .cargo/config*
      - rust-toolchain*
      - .npmrc
      - .yarnrc*
      - .yarn/releases
      - .yarn/plugins
      - .mvn
      - gradle/wrapper
      - pip.conf
      - uv.toml
      - .gitmodules
      - .gitattributes
      - .lfsconfig
