#!/usr/bin/env bats
# What a plain build puts into the programs, and that it yields to the builder's own flags.

load ../lab/common

setup() {
    top=$(realpath "$BATS_TEST_DIRNAME/../..")
    cd "$BATS_TEST_TMPDIR" || return
}

# build_daemon CONFIGURE_ARGS...: the root program, by a compiler with no hardening of its own.
build_daemon() {
    printf '%s\n' '#!/bin/sh' 'case " $* " in *" -pie "*) ;; *) set -- -no-pie "$@" ;; esac' \
        'exec gcc -U_FORTIFY_SOURCE -fno-stack-protector -fno-PIE -Wl,-z,norelro "$@"' >plain-cc
    chmod +x plain-cc
    "$top/configure" --enable-werror --disable-dependency-tracking CC="$PWD/plain-cc" "$@" >/dev/null
    make V=1 qtether-rsh-daemon
}

# protections PROGRAM
protections() {
    local headers
    headers=$(readelf -W --file-header --program-headers --dynamic --dyn-syms "$1")
    grep -q 'Type: *DYN' <<<"$headers" && echo -n 'pie '
    grep -q GNU_RELRO <<<"$headers" && grep -q BIND_NOW <<<"$headers" && echo -n 'relro '
    grep -qE 'GNU_STACK.* RW ' <<<"$headers" && echo -n 'nx '
    grep -q __stack_chk_fail <<<"$headers" && echo -n 'canary '
    grep -qE ' __[a-z]+_chk@' <<<"$headers" && echo -n fortify
    return 0
}

@test "a plain make hardens the root program" {
    run -0 build_daemon
    assert_equal "$(protections qtether-rsh-daemon)" 'pie relro nx canary fortify'
}

@test "a distribution's own level of fortify is left alone" {
    run -0 build_daemon CPPFLAGS=-Wp,-D_FORTIFY_SOURCE=1
    refute_contains "$output" _FORTIFY_SOURCE=2
    assert_equal "$(protections qtether-rsh-daemon)" 'pie relro nx canary fortify'
}

@test "every installed program is hardened, and fortified unless a sanitizer watches it" {
    local program count=0 expected='pie relro nx canary fortify'
    [[ $QTETHER_PREFIX != */sanitize ]] || expected='pie relro nx canary *'
    while read -r program; do
        [[ $(head -c 4 "$program") == $'\x7fELF' ]] || continue
        count=$((count + 1))
        # shellcheck disable=SC2053
        [[ $(protections "$program") == $expected ]] || fail "$program: $(protections "$program")"
    done < <(find "$QTETHER_PREFIX"/{bin,libexec} -type f)
    ((count > 10))
}

@test "no library in LD_LIBRARY_PATH replaces one of ours" {
    mkdir "$BATS_TEST_TMPDIR/lib"
    for name in $(ldd "$QTETHER_PREFIX"/libexec/qtether/qtether-{pmix,agent} | grep -oE 'lib(pmix|ssl|crypto|event_core)[^ ]*' | sort -u); do
        cc -shared -o "$BATS_TEST_TMPDIR/lib/$name" -x c /dev/null
    done
    [[ -n $(ls "$BATS_TEST_TMPDIR/lib") ]]
    run -0 env LD_LIBRARY_PATH="$BATS_TEST_TMPDIR/lib" qtether run --local-hosts 2 true
    run -2 env LD_LIBRARY_PATH="$BATS_TEST_TMPDIR/lib" "$QTETHER_PREFIX/libexec/qtether/qtether-pmix"
}
