# The .deb and .rpm packages. dist.sh runs nfpm in the directory of an archive.
name: kcl
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: The kcl project <kcl@example.com>
description: |-
  Kubernetes and Swarm clusters on OpenStack
  kcl turns a clouds.yaml and a stock image into a working cluster, and looks
  after it until it is deleted.
contents:
  - {src: kcl, dst: /usr/bin/kcl}
  - {src: man/*, dst: /usr/share/man/man1/}
  - {src: README.md, dst: /usr/share/doc/kcl/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/kcl/CHANGELOG.md}
  - {src: CONTRIBUTING.md, dst: /usr/share/doc/kcl/CONTRIBUTING.md}
  - {src: docs, dst: /usr/share/doc/kcl/docs, type: tree}
  - {src: examples, dst: /usr/share/doc/kcl/examples, type: tree}
  - {src: completions/kcl.bash, dst: /usr/share/bash-completion/completions/kcl}
  - {src: completions/kcl.fish, dst: /usr/share/fish/vendor_completions.d/kcl.fish}
  - {src: completions/kcl.zsh, dst: /usr/share/zsh/vendor-completions/_kcl, packager: deb}
  - {src: completions/kcl.zsh, dst: /usr/share/zsh/site-functions/_kcl, packager: rpm}
overrides:
  deb:
    recommends: [ca-certificates]
    # Only the sandbox's nodes need these.
    suggests: [nftables, mmdebstrap, debian-archive-keyring]
