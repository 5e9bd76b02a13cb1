#!/usr/bin/env bash
# Prints a library's symbols, and the header's signatures, constants and struct layouts.
# usage: abi.sh LIBRARY
set -euo pipefail
export LC_ALL=C

include=$(dirname "$0")/../../include
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

readelf --dynamic "$1" | sed -n 's/.*soname: \[\(.*\)\]/soname \1/p; s/.*\(NODELETE\).*/flag \1/p' | sort
nm --dynamic --defined-only "$1" | awk '{ print "symbol", $3 }' | sort

sed -n '/^extern "C" {/,$p' "$include/reapkit.h" | grep -v -e '^[#}]' -e '^//' -e '^extern' | tr -d '\n' |
  tr ';' '\n' | sed 's/  */ /g; s/struct //g; s/^/function /' | sort

awk '
  BEGIN { print "#include <stdio.h>\n#include <reapkit.h>\nint main(void) {" }
  /^ *\/\// { next }
  /^  REAPKIT_[A-Z_]* =/ { printf "printf(\"constant %s %%d\\n\", %s);\n", $1, $1 }
  /^typedef struct .* \{$/ { type = $3; printf "printf(\"struct %s %%zu\\n\", sizeof(%s));\n", type, type; next }
  /^\}/ { type = "" }
  type {
    gsub(/^ *(struct )?|;/, ""); field = $NF; sub(/^\*+/, "", field)
    printf "printf(\"field %s %%zu %s\\n\", offsetof(%s, %s));\n", type, $0, type, field
  }
  END { print "}" }
' "$include/reapkit.h" | cc -I"$include" -o "$work/layouts" -x c -
"$work/layouts"
