#!/bin/sh
# Prints the login user, $1, and the SSH host key on the console, where `kcl recover` looks for them.
line="kcl-host-key: $1 $(cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub)"

# Nova logs a serial port, and /dev/console may be the screen.
active=$(cat /sys/class/tty/console/active 2>/dev/null || true)
for name in console $active; do
	if [ -c "/dev/$name" ]; then
		printf '\n%s\n' "$line" | timeout 2 dd of="/dev/$name" oflag=noctty conv=nocreat,notrunc status=none || true
	fi
done
