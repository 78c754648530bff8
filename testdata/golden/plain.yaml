name: demo
image: debian-12
flavor: m1.medium
