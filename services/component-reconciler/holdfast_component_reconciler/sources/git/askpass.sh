#!/bin/sh
# Gives ssh the passphrase of its key.
exec /bin/cat "$HOME/password"
