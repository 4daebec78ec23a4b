#!/bin/sh
# Prints fresh secrets for compose.yaml: sh docker/make-env.sh > docker/.env
set -eu
for name in ADMIN_PASSWORD POSTGRES_PASSWORD REDIS_PASSWORD JWT_SECRET API_SECRET; do
    echo "$name=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')"
done
echo "FERNET_KEY=$(head -c 32 /dev/urandom | base64 | tr '+/' '-_')"
