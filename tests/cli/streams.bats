#!/usr/bin/env bats
# Standard streams and signals between a shim and its task, on local hosts.
# shellcheck disable=SC2016

load ../lab/common

setup() {
    export HOME=$BATS_TEST_TMPDIR
    cd "$HOME" || return
}

# in_job SCRIPT: run SCRIPT under bash in a job of two local hosts. It may call await.
in_job() {
    timeout 120 qtether wrap --local-hosts 2 bash -c "$(declare -f await fail); $1" 3>&-
}

@test "any bytes pass through stdin, stdout and stderr, and stay apart" {
    head -c 5M /dev/urandom >in
    head -c 3M /dev/urandom >other
    in_job 'ssh local2 "cat other >&2 & cat; wait" <in >out 2>err'
    cmp in out
    cmp other err
}

@test "a slow reader gets all the output before the status" {
    head -c 20M /dev/urandom >in
    run -7 in_job 'set -o pipefail; ssh local2 "cat in; exit 7" | { sleep 1; dd bs=1k status=none >out; }'
    cmp in out
}

@test "pieces of any length reach a pipe whole, between lines on stderr" {
    head -c 12M /dev/urandom >in
    echo 'for size in 65537 8193 7 131071 40002; do dd if=in bs=$size count=90 status=none; echo $size >&2; done' >task
    bash task >expected 2>expected.err
    in_job 'set -o pipefail; ssh local2 bash task 2>err | cat >out
        ssh local2 bash task 2>/dev/null | dd bs=999 status=none >slowly'
    cmp expected out
    cmp expected slowly
    cmp expected.err err
}

@test "bulk output reaches a file, the end of a file and a terminal" {
    need_commands script
    head -c 3M /dev/urandom >in
    echo first | tee expected >appended
    cat in >>expected
    in_job 'set -e; ssh local2 cat in >file; ssh local2 cat in >>appended
        script -qec "stty -opost; ssh -n local2 cat in" /dev/null </dev/null >terminal'
    cmp in file
    cmp expected appended
    cmp in terminal
}

@test "a reader that leaves in the middle of bulk output ends the task" {
    run -0 in_job 'ssh local2 "echo \$\$ >pid; exec cat /dev/zero" | head -c 20M | wc -c; echo "${PIPESTATUS[0]}"
        await 60 test ! -e "/proc/$(<pid)/cwd"'
    assert_equal "$(xargs <<<"$output")" "$((20 << 20)) 255"
}

@test "input flows while nobody reads the output" {
    head -c 8M /dev/urandom >in
    in_job 'ssh local2 "head -c 8M /dev/zero & cat >copy; touch done; wait" <in |
        { await 60 test -e done && wc -c >count; }'
    cmp in copy
    assert_equal "$(<count)" $((8 << 20))
}

@test "-n and -nostdin eat no line, and the task sees the end of its input" {
    run -0 in_job 'seq 3 | while read -r n; do
        ssh -n local2 "cat; echo $n"; qrsh -inherit -nostdin local2 "cat; echo $n"; done'
    assert_equal "$(xargs <<<"$output")" "1 1 2 2 3 3"
}

@test "the shim returns when the task does, with input unread, open or closed" {
    run -0 in_job 'set -e; yes | ssh local2 head -n 1
        mkfifo pipe; exec 5<>pipe; ssh local2 echo open <&5; ssh local2 "cat; echo closed" <&-'
    assert_equal "$(xargs <<<"$output")" "y open closed"
}

@test "the shim waits in silence for the last writer, which qtether status names" {
    run -0 in_job 'ssh -n local2 "(until test -e go; do sleep 0.1; done; sleep 1.5; echo late) &" &
        named() { qtether status | grep "exited .*(pid [0-9]*).* to close its output"; }
        await 60 named; touch go; wait $!'
    assert_equal "$output" late
}

@test "a signal ends the wait for a writer in another session, and not with success" {
    run -0 in_job 'qtether-rsh -n local2 "setsid sleep 600 &" &
        named() { qtether status | grep "sleep (pid"; }
        await 60 named; kill $!; wait $!; echo $?'
    assert_equal "$output" 143
}

@test "a daemon that is left behind does not hold the shim, and ends with the job" {
    in_job 'set -e; ssh local2 "setsid -f sh -c \"echo \\\$\\\$ >pid; exec sleep 600\" >/dev/null 2>&1 </dev/null"
        await 60 test -s pid; ssh local2 true; kill -0 "$(<pid)"'
    await 30 test ! -e "/proc/$(<pid)/cwd"
}

@test "output that cannot be written is never exit 0" {
    run -255 in_job 'ssh local2 echo lost >/dev/full'
    assert_equal "$output" "qtether: write to stdout: No space left on device"
    run -255 in_job 'ssh local2 cat /dev/zero >/dev/full'
    assert_equal "$output" "qtether: write to stdout: No space left on device"
    run -0 in_job 'for shim in qtether-rsh "qrsh -inherit" ssh; do
            $shim local2 "echo \$\$ >pid; exec yes" | head -n 1; echo "${PIPESTATUS[0]}"
            await 60 test ! -e "/proc/$(<pid)/cwd"
        done'
    assert_equal "$(xargs <<<"$output")" "y 141 y 141 y 255"
    run -255 in_job 'ssh local2 cat </'
    assert_equal "$output" "qtether: read from stdin: Is a directory"
}

@test "inherited descriptors stay blocking" {
    run -0 in_job 'flags() { grep -h flags /proc/self/fdinfo/{0,5}; }
        mkfifo pipe; exec 5<>pipe <pipe; before=$(flags)
        ssh local2 "echo a; touch up; until test -e stop; do sleep 0.1; done" <&0 >&5 2>&5 &
        await 60 test -e up; during=$(flags); touch stop; wait $!
        [[ $before == "$during" && $before == "$(flags)" ]]'
}

@test "signals reach the task, which decides what they mean" {
    for signal in HUP INT QUIT TERM USR1 USR2; do
        echo "trap 'echo got $signal; exit 3' $signal; touch up.$signal; sleep 600 >/dev/null 2>&1 & wait" >"task.$signal"
    done
    run -0 in_job 'for signal in HUP INT QUIT TERM USR1 USR2; do
        env --default-signal qtether-rsh local2 exec bash task.$signal &
        await 60 test -e up.$signal; kill -$signal $!; wait $!; echo $?; done'
    assert_equal "$(xargs <<<"$output")" "got HUP 3 got INT 3 got QUIT 3 got TERM 3 got USR1 3 got USR2 3"
}

@test "a signal passes stalled output, and the shim does not wait for the reader for ever" {
    run -0 in_job 'mkfifo pipe; exec 5<>pipe
        qtether-rsh local2 "trap \"touch usr1\" USR1; (trap \"\" USR1; head -c 500k /dev/zero; touch full; exec yes) &
            while :; do sleep 0.1; done" >&5 2>&5 &
        await 60 test -e full; kill -USR1 $!; await 60 test -e usr1 || exit
        kill -TERM $!; wait $!; echo $?'
    assert_equal "${lines[-1]}" 143
}

@test "qrsh leaves the signals of qsub -notify to the script" {
    run -0 in_job 'SGE_NOTIFY_KILL_SIGNAL=TERM qrsh -inherit local2 "touch up; until test -e go; do sleep 0.1; done; exit 3" &
        await 60 test -e up; kill -USR1 $!; kill -TERM $!; touch go; wait $!; echo $?'
    assert_equal "$output" 3
}

@test "a qrsh that is killed takes its task with it" {
    in_job 'qrsh -inherit local2 "echo \$\$ >pid; exec sleep 600" &
        await 60 test -s pid; kill -KILL $!; await 60 test ! -e "/proc/$(<pid)/cwd"'
}

@test "a shim in the background is not stopped by typing on its terminal" {
    need_commands script
    echo 'set -m; ssh local2 "sleep 1; echo finished" & wait $!; echo "status $?"; touch done' >session
    run -0 in_job '{ echo typed; await 60 test -e done; } | script -qec "bash session" /dev/null'
    assert_contains "$output" finished
    assert_contains "$output" "status 0"
}
