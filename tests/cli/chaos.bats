#!/usr/bin/env bats
# Farm, run and the shims under seeded trouble: see chaos.py. scripts/bench chaos plays more seeds.
# shellcheck disable=SC2154

load ../lab/common

@test "exit 0 means the same output as without qtether, and each task's effect once" {
    ((EUID == 0)) || skip_or_fail 'mounting needs root'
    # Twenty seeds in a row have each tool in each kind of trouble. The last two are more kills for
    # the farm, which can survive them.
    TMPDIR=$BATS_TEST_TMPDIR run unshare -m python3 "$BATS_TEST_DIRNAME/chaos.py" {0..19} 75 76 3>&-
    echo "$output"
    assert_equal "$status $(awk '{ n += $1 } END { print n }' <<<"$output")" '0 22'
    for tool in farm 'farm -o' run 'run -o' shim; do
        assert_matches "$output" "1 $tool, (none|slow reader): exit 0"
        assert_contains "$output" "1 $tool, full disk: failed"
    done
}
