#!/usr/bin/env bats
# qtether farm: disks that are full, hang or lose their power.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load farm

# with_mounts <SCRIPT: in a mount namespace of its own, where "farm" is the verb on local hosts.
with_mounts() {
    ((EUID == 0)) || skip_or_fail 'mounting needs root'
    run --separate-stderr unshare -m bash -ec \
        "farm() { timeout -k 5 120 qtether ${VERB[*]} --local-hosts \"\$@\"; }; $(cat)" 3>&-
    echo "$stderr"
}

outcomes() {
    jq -r 'select(.event == "task") | "\(.id):\(.outcome)"' "$1" | sort -n | paste -sd' '
}

@test "on a full disk, a task whose program does not check its writes fails" {
    printf '%s\n' 'echo fits' 'seq 100000; true' 'trap "" PIPE; echo lost; true' 'echo lost >&2; true' true >tasks
    with_mounts <<'END'
mkdir small; mount -t tmpfs -o size=16k none small
farm 1 --journal journal -o small/%t -e small/%t.err tasks
END
    assert_equal "$status" 125
    assert_contains "$stderr" 'qtether: cannot write small/2: No space left on device'
    assert_contains "$stderr" 'qtether: cannot write small/4.err: No space left on device'
    assert_contains "$stderr" ': 2 succeeded, 3 failed'
    assert_equal "$(outcomes journal)" '1:succeeded 2:failed 3:failed 4:failed 5:succeeded'
}

@test "after a power cut, each task that is on record has its output" {
    need_commands mkfs.ext4
    repeat 200 'echo $QTETHER_TASK_ID; echo e$QTETHER_TASK_ID >&2' >tasks
    # The journal is on another disk, which loses nothing. A copy of a mounted image lacks what is
    # only in the cache.
    with_mounts <<'END'
truncate -s 32M image; mkfs.ext4 -q image; mkdir disk after
mount -o loop,commit=600 image disk
farm 2x2 --quiet --journal files.journal -o disk/a/%t/out -e disk/b/%t tasks
cp image files.image
farm 2x2 --quiet --journal streams.journal tasks >disk/stdout 2>disk/stderr
cp image streams.image
mount -o loop files.image after; cat after/a/*/out >out; cat after/b/* >err; umount after
mount -o loop streams.image after; cp after/std* .
END
    assert_equal "$status" 0
    for file in out err stdout stderr; do assert_each_once <(tr -d e <"$file") 200; done
}

@test "output that overflows TMPDIR costs its own task alone, and the summary says so" {
    printf '%s\n' 'yes 1 | head -c 3000000; until grep -q "task 2 fails" err; do sleep 0.1; done' \
        'yes 2 | head -c 40000000' 'yes 3 | head -c 3000000' 'echo 4' >tasks
    with_mounts <<'END'
mkdir small; mount -t tmpfs -o size=2m none small
TMPDIR=$PWD/small farm 1x2 --journal journal --joblog log tasks >out 2>err
END
    assert_equal "$status" 125
    assert_contains "$(<err)" "task 2 fails, since its output is lost: write to a file in $PWD/small: No space left"
    assert_contains "$(<err)" ': 3 succeeded, 1 failed'
    assert_equal "$(uniq -c out | awk '{ print $2 ":" $1 }' | sort | paste -sd' ')" '1:1500000 3:1500000 4:1'
    assert_equal "$(outcomes journal)" '1:succeeded 2:failed 3:succeeded 4:succeeded'
    assert_equal "$(tail -n +2 log | sort -n | cut -f7 | paste -sd' ')" '0 125 0 0'
    assert_equal "$(on 1 --quiet --journal journal --resume tasks | wc -c)" 40000000
}

@test "ulimit -f costs no output that goes to a pipe, and fails a task whose own file reaches it" {
    repeat 3 'yes $QTETHER_TASK_ID | head -c 20000000' >tasks
    ulimit -f 1000
    set -o pipefail
    assert_equal "$(on 1x3 --quiet tasks | wc -c && echo ok)" $'60000000\nok'
    run -125 on 1 -o 'out.%t' - <<<$'seq 1000000; true\necho small'
    assert_matches "$output" 'cannot write out.1: File too large.*: 1 succeeded, 1 failed'
}

@test "tasks whose output stdout did not take are not counted as done" {
    printf '%s\n' true 'echo x' >tasks
    on 1 --journal journal tasks >/dev/full 2>err && status=0 || status=$?
    assert_equal "$status" 125
    assert_matches "$(<err)" 'write to stdout: No space left on device.*: 1 succeeded, 1 failed'
    assert_equal "$(outcomes journal)" '1:succeeded 2:failed'
}

@test "a task whose output file hangs is named, times out and frees its slot" {
    repeat 2 'echo $QTETHER_TASK_ID' >tasks
    with_mounts <<'END'
mkdir 1; exec 9<>/dev/fuse
mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hung 1
farm 1 --timeout 3s --stall 1s -o %t/out tasks 9>&-
END
    assert_equal "$status $(<2/out)" '143 2'
    assert_matches "$stderr" '1 of 1 tasks stuck on FUSE.*task 1 \(line 1\) timed out.*: 1 succeeded, 1 timed out'
}
