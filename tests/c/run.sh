#!/usr/bin/env bash
# Tests the debug library as a user gets it: installed, and found through pkg-config.
set -euo pipefail
cd "$(dirname "$0")"

work=$(mktemp -d)
"${REAPKIT_TEST_SERVER:-redis-server}" --port 0 --unixsocket "$work/redis.sock" --dir "$work" --save '' >"$work/redis.log" &
server=$!
trap 'kill $server; wait $server; rm -rf "$work"' EXIT

redis() { redis-cli -s "$work/redis.sock" "$@" >/dev/null; }
step() { echo "c: $*"; }
fail() { echo "$*" >&2 && exit 1; }
package() { make -s -C ../../ffi "$1" PROFILE=debug PREFIX=/opt/reapkit DESTDIR="$work/root"; }

step "make install"
package install
lib=$work/root/opt/reapkit/lib
export PKG_CONFIG_LIBDIR=$lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$work/root
read -ra flags <<<"-g -Wall -Wextra -pedantic -Werror $(pkg-config --cflags reapkit)"
read -ra shared <<<"$(pkg-config --libs reapkit) -Wl,-rpath,$lib"
read -ra static <<<"$(pkg-config --static --libs reapkit | sed 's/-lreapkit/-l:libreapkit.a/')"

step "the header is C99 and C++"
program='#include <reapkit.h>
int main(void) { return reapkit_abi_version() != REAPKIT_ABI_VERSION; }'
cc -std=c99 "${flags[@]}" -o "$work/c" -x c - "${shared[@]}" <<<"$program"
c++ -std=c++11 "${flags[@]}" -o "$work/c++" -x c++ - "${shared[@]}" <<<"$program"
"$work/c"
"$work/c++"

step "the ABI is the committed one"
./abi.sh "$lib/libreapkit.so" >"$work/abi.txt"
diff -u abi.txt "$work/abi.txt" || fail "The ABI changed. Released lines of tests/c/abi.txt stay, but for a struct's size."

step "the caller uses every function, and is clean under valgrind"
cc -std=c99 -D_DEFAULT_SOURCE -DVERSION="\"$(pkg-config --modversion reapkit)\"" -pthread "${flags[@]}" \
  -o "$work/caller" ./*.c "${shared[@]}"
diff <(sed -n 's/^symbol //p' abi.txt) <(nm -u "$work/caller" | grep -o 'reapkit_.*' | LC_ALL=C sort) ||
  fail "The caller lacks these functions."
for _ in {1..300}; do
  redis PING 2>/dev/null && break
  sleep 0.1
done
valgrind --quiet --error-exitcode=1 --leak-check=full --num-callers=100 --fair-sched=try \
  --suppressions=valgrind.supp "$work/caller" "$work"

step "fork and exit"
"$work/caller" "$work" fork

step "the example, linked shared and static"
cc -std=c99 "${flags[@]}" -o "$work/shared" ../../examples/c/reap.c "${shared[@]}"
cc -std=c99 "${flags[@]}" -o "$work/static" ../../examples/c/reap.c "${static[@]}"
run_example() {
  redis FLUSHALL
  redis LPUSH working:queue:default:web:1:0123456789ab '{"jid":"a","class":"Mail"}' '{"jid":"b","class":"Poison"}'
  redis SET super_fetch:recovered:b 3
  "$1" "unix://$work/redis.sock" gitlab 0 >"$work/output" 2>"$work/errors" || fail "$(<"$work/errors")"
  diff -u - "$work/output" <<'TEXT'
recovered Mail a, queue default, count 1
dead Poison b, queue default, count 4
requeued 1, killed 1, waiting 0, errors 0
the idle socket is closed
the busy socket is open
TEXT
}
run_example "$work/shared"
package uninstall
[[ -z $(find "$work/root" ! -type d) ]] || fail "make uninstall left files."
run_example "$work/static"
