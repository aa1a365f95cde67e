# What a sandbox on the `host` base sees of the machine, read-only. Entries that it lacks are skipped.
format: 1

folders: [/usr, /bin, /sbin, /lib, /lib32, /lib64, /libx32]

# Below /etc. A trailing `*` in the first name matches any ending. Files that can hold a credential
# (gitconfig, npmrc, pip.conf, environment, profile.d, ssl/private) are absent on purpose.
etc:
  # Programs and libraries
  - alternatives
  - ld.so.cache
  - ld.so.conf*
  - ld-musl-*
  - java*
  - python3*
  - perl
  - R
  - texmf
  - maven/m2.conf
  - maven/logging
  # Trusted roots
  - ssl/certs
  - ssl/cert.pem
  - ssl/openssl.cnf
  - ca-certificates
  - pki/ca-trust
  - pki/java
  - pki/tls/certs
  - pki/tls/cert.pem
  - pki/tls/openssl.cnf
  - crypto-policies
  # Facts about the system
  - os-release
  - debian_version
  - localtime
  - services
  - protocols
  - mime.types
  # Terminals and text
  - terminfo
  - inputrc
  - fonts

# Within `folders`, but used for configuration.
hidden: [/usr/local/etc, /usr/etc/npmrc]
