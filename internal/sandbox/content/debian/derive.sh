#!/bin/sh
# Functions for a script that makes another image of this one, in the current directory.

# copy_image IMAGE shares the files of /usr with the image, so none may be written to in place.
copy_image() {
	chmod 755 .
	find "$1" -mindepth 1 -maxdepth 1 ! -name usr -exec cp -a -t . {} +
	cp -al "$1/usr" .
}

# add_packages UNPACKED-PACKAGE... runs no package's scripts, and makes the links that iptables' would.
add_packages() {
	for package; do
		tar -C "$package" -c . | tar -x --skip-old-files --keep-directory-symlink
	done
	for name in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
		ln -s xtables-nft-multi "usr/sbin/$name"
	done
}
