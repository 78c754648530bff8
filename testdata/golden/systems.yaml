# The test adds the system and the engine.
name: demo
flavor: m1.medium
image: x86
workers: [{name: default, count: 1, image: arm}]
network: {ntp: [ntp.example.org]}
access: {sshKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]}
proxy: {url: "http://proxy.example.org:3128", user: nodes}
files:
  - {path: /run/site/motd, content: "{{ hello }} $(there) 100%\n"}
  - {path: /etc/site/token, content: sesame, secret: true}
units:
  - name: site.service
    content: |
      [Service]
      EnvironmentFile=/etc/site/token
      ExecStart=/bin/cat /run/site/motd

      [Install]
      WantedBy=multi-user.target
preBootstrap: [echo before]
postBootstrap: [echo after]
labels: {site: lab}
