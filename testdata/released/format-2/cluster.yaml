# A released kcl made the state beside this file from it, in a sandbox that is gone, with `create` and then `replace`. Its keys open nothing.
name: released
image: debian-12
flavor: m1.medium
workers: [{name: small, count: 1, flavor: m1.small}]
network: {ntp: [ntp.example.org]}
access: {allowedCIDRs: [203.0.113.1/32]}
files: [{path: /etc/motd, content: "hello\n"}]
kubelet: {maxPods: 60}
