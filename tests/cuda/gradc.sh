#!/bin/sh
# gradc with `--target cuda` added, so that tests and examples written for the CPU can run on a GPU.
case $1 in compile | run | train) set -- "$@" --target cuda ;; esac
exec "${GRADC:-$(dirname "$0")/../../build/bin/gradc}" "$@"
