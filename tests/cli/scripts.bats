#!/usr/bin/env bats
# The test command itself, in a checkout whose configure only looks for one library.
# Needs no sanitizer: it runs no program of ours.
# shellcheck disable=SC2016

load ../lab/common

setup() {
    checkout=$BATS_TEST_TMPDIR/checkout
    mkdir -p "$checkout"/{scripts,tests/unit} "$BATS_TEST_TMPDIR/packages"
    cp "$BATS_TEST_DIRNAME"/../../scripts/{test,build.bash} "$checkout/scripts"
    ln -s /bin/true "$checkout/scripts/install-packages"
    touch "$checkout/tests/unit/one_test.c"
    cat >"$checkout/configure" <<'SCRIPT'
#!/bin/sh
mkdir -p tests/unit
printf 'all install check:\n' >Makefile
pkg-config --exists late || exit 0
printf '\t%s\n' 'cd tests/unit && touch unit-one_test.o unit.log && echo :global-test-result: PASS >unit.trs' >>Makefile
SCRIPT
    chmod +x "$checkout/configure"
    export PKG_CONFIG_PATH=$BATS_TEST_TMPDIR/packages
}

teardown() {
    rmdir "$(dirname "$(. "$checkout/scripts/build.bash" && prefix_of plain)")"
}

@test "a suite that was not built is a failure, and a library added later is found" {
    run -1 "$checkout/scripts/test" unit
    assert_contains "$output" 'FAILED: tests/unit/one_test.c was not built'
    printf '%s\n' 'Name: late' 'Description: late' 'Version: 1' >"$PKG_CONFIG_PATH/late.pc"
    run -0 "$checkout/scripts/test" unit
    assert_equal "${lines[-1]}" '1 passed, 0 failed, 0 skipped'
}
