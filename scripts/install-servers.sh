#!/usr/bin/env bash
# Installs the real programs that `npm run test:servers` runs against: Spark with a JDK, and Valkey. Safe to repeat.
# They go to $BLOCKYARD_SERVERS, which tests/servers/programs.ts also reads.
set -euo pipefail

prefix=${BLOCKYARD_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/blockyard/servers}
packages=(python=3.11 pyspark=4.1 openjdk=17 valkey-server=9)
# Written last, so that an interrupted install or a changed list is installed again.
receipt=$prefix/installed-packages

if [[ ! -f $receipt || $(<"$receipt") != "${packages[*]}" ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "This script needs micromamba on the PATH: see https://mamba.readthedocs.io/" >&2
    exit 1
  fi
  if [[ -d $prefix/conda-meta ]]; then action=install; else action=create; fi
  micromamba "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
  echo "${packages[*]}" >"$receipt"
fi
echo "Spark and Valkey are in $prefix"
