#!/bin/sh
# Like Flatcar's: trusts the certificates in /etc/ssl/certs/*.pem, and looks nowhere else.
set -eu
cd /etc/ssl/certs
rm -f ca-certificates.new
openssl rehash .
awk 1 ./*.[0-9] >ca-certificates.new
chmod 644 ca-certificates.new
mv ca-certificates.new ca-certificates.crt
