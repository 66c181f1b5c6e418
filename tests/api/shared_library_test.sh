#!/bin/bash
# Uses libtryst as it is installed: by pkg-config, from a folder that it was not built in.
set -euxo pipefail

prefix=$TEST_TMPDIR/prefix
library=$prefix/lib/libtryst.so.0
install -D libtryst.so "$library"
ln -s libtryst.so.0 "$prefix/lib/libtryst.so"
install -D -t "$prefix/lib/pkgconfig" tryst.pc
install -D -t "$prefix/include/tryst" include/tryst/*.h
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
read -ra compiling < <(pkg-config --cflags tryst)
read -ra linking < <(pkg-config --libs tryst)
strict=(-Wall -Wextra -Wpedantic -Werror "${compiling[@]}")

# It exports the header's functions and nothing else.
diff <(nm --dynamic --defined-only --format=just-symbols "$library" | sort) \
  <(sed 's://.*::; /^typedef/d' include/tryst/tryst.h | grep -oP '\btryst_\w+(?=\()' | sort -u)

readelf --dynamic "$library" | grep -F 'soname: [libtryst.so.0]'
grep -F "#define TRYST_VERSION \"$(pkg-config --modversion tryst)\"" include/tryst/tryst.h

# The header suits older C and C++, also beside the one for plugins.
both=$'#include <tryst/tryst.h>\n#include <tryst/plugin.h>'
gcc -x c -std=c99 -fsyntax-only "${strict[@]}" - <<< '#include <tryst/tryst.h>'
gcc -x c -std=c11 -fsyntax-only "${strict[@]}" - <<< "$both"
gcc -x c++ -std=c++11 -fsyntax-only "${strict[@]}" - <<< "$both"

gcc "${strict[@]}" examples/library/fit.c "${linking[@]}" -o "$TEST_TMPDIR/fit"
[[ $("$TEST_TMPDIR/fit") == 'w = 3.000' ]]

mkdir "$TEST_TMPDIR/locales"
localedef -i de_DE -f ISO-8859-1 "$TEST_TMPDIR/locales/de_DE"
gcc "${strict[@]}" tests/api/host.c "${linking[@]}" -o "$TEST_TMPDIR/host"
LOCPATH=$TEST_TMPDIR/locales "$TEST_TMPDIR/host"
