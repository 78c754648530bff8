# The test adds the system and the engine.
name: demo
flavor: m1.medium
image: x86
workers: [{name: default, count: 1, image: arm}]
network: {ntp: [ntp.example.org]}
access: {sshKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]}
proxy: {url: "http://proxy.example.org:3128", user: nodes}
