# The MicroVM's kernel: Debian 12's signed cloud kernel, by its place in any mirror of Debian.
format: 1
packages:
  x86_64:
    release: 6.1.0-50-cloud-amd64
    path: pool/main/l/linux-signed-amd64/linux-image-6.1.0-50-cloud-amd64_6.1.176-1_amd64.deb
    sha256: efe19f605b6f54a8352e68d85a629abb2d30b72a085faef603a9152590baa791
  aarch64:
    release: 6.1.0-50-cloud-arm64
    path: pool/main/l/linux-signed-arm64/linux-image-6.1.0-50-cloud-arm64_6.1.176-1_arm64.deb
    sha256: 9d41a53f5d687ae1a33cf546d0ed8be955f72e5f9e97b2b4e45e41dff3353b97
