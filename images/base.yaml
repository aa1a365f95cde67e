# The `pinned` base: Debian 13 with bash, git, curl and ssh, for amd64 and arm64.
format: 1
reference: docker.io/library/buildpack-deps:trixie-scm@sha256:e7f5b96a40e57c3b05812734513dfa573bd9f0bc6ef57b5db67951ab500f4fc3
