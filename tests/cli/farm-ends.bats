#!/usr/bin/env bats
# qtether farm: when a task has ended, and what is left of it then.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load farm

@test "output ends when its last writer closes it, on stdout and in files" {
    printf '%s\n' 'exec > >(sleep 2; sort -n); seq 1000' 'exec 2> >(sleep 2; cat >&2); seq 1000 >&2' \
        "setsid sh -c 'sleep 2; seq 1000' & true" >tasks
    on 1x3 --quiet -o 'out.%t' -e 'out.%t' tasks &
    on 1x3 --quiet tasks >stdout 2>stderr
    wait $!
    for file in out.1 out.2 out.3 stderr; do seq 1000 | cmp - "$file"; done
    { seq 1000 && seq 1000; } | cmp - stdout
}

@test "a task lasts, and holds its slot, until the work that it left has ended" {
    echo 'sleep 0.5; echo "work $1" >>log' >work
    cat >tasks <<'END'
sh work 1 >/dev/null 2>&1 & true
echo next >>log; timeout 99 env -i sh work 2 >/dev/null 2>&1 & sleep 0.1
echo next >>log; set -m; (sleep 0.2; sh work 3 &) >/dev/null 2>&1 & true
echo next >>log; (nohup sh work 4 >/dev/null 2>&1 &)
END
    run -0 on 1 --quiet tasks
    assert_equal "$(paste -sd, log)" 'work 1,next,work 2,next,work 3,next,work 4'
}

@test "a long wait names the process and the way out, and a daemon holds up nothing" {
    cat >tasks <<END
mkfifo one; cat one & echo \$! >pid1
mkfifo two; sort two >/dev/null 2>&1 & echo \$! >pid2
setsid sh -c 'echo \$\$ >pids; exec sleep 600' >/dev/null 2>&1 & echo daemon
END
    start 1x3 tasks
    await 60 grep -q 'task 1 (line 1) on local1 waits for' err
    await 60 grep -q 'task 2 (line 2) on local1 waits for' err
    assert_contains "$(<err)" "cat (pid $(<pid1)), which can still write to its output; a daemon leaves by setsid"
    assert_contains "$(<err)" "sort (pid $(<pid2)), which it has left running; a daemon leaves by setsid"
    await 60 grep -qx daemon out
    run ! none_runs pids
    echo late >one
    : >two
    finish
    assert_equal "$status $(paste -sd' ' out)" '0 daemon late'
    await 30 none_runs pids
}

@test "the time limit ends all of a task's descendants before its slot is used again, and no others" {
    printf '#!/bin/sh\necho $$ >>pids\nexec sleep 600\n' >prog
    chmod +x prog
    cat >tasks <<'END'
trap "" TERM; ./prog & wait
timeout 99 ./prog; true
(timeout 99 env -i ./prog >/dev/null 2>&1 &); sleep 600
(trap "" TERM; setsid ./prog >/dev/null 2>&1 &); sleep 600
./prog >/dev/null 2>&1 & true
setsid ./prog & true
setsid sleep 600 >/dev/null 2>&1 & echo $! >daemon
END
    mkfifo pipe
    start 1x7 --timeout 0:00:04 pipe
    exec 8>pipe
    cat tasks >&8
    await 60 awk '/timed out after 4.0 s on local1/ { n++ } END { exit n != 6 }' err
    has_lines pids 6
    none_runs pids
    run ! none_runs daemon
    exec 8>&-
    finish
    assert_equal "$status" 143
    assert_contains "$(<err)" '1 succeeded, 6 timed out'
}

@test "time for which a slow reader holds a task up does not count against its limit" {
    repeat 8 'head -c 6000000 /dev/zero' >tasks
    mkfifo out
    exec 8<>out
    start 1x2 --timeout 4 --stall 6s tasks
    await 60 grep -q 'the farm is stuck writing to stdout' err
    assert_equal "$(timeout 60 head -c 48000000 <&8 | wc -c)" 48000000
    finish
    assert_equal "$status" 0
}

@test "time for which the reader of its FIFO holds a task up does not count against its limit" {
    printf '%s\n' 'seq 100000' 'seq 100000' 'sleep 600' >tasks
    mkfifo out.1 out.2 # the first has no reader yet, and the second has one that pauses
    exec 8<>out.2
    start 1x3 --timeout 2 -o out.%t tasks 8>&-
    await 60 grep -q 'task 3 (line 3) timed out' err
    seq 100000 | cmp - <(timeout 60 cat out.1)
    seq 100000 | cmp - <(timeout 60 head -n 100000 <&8)
    finish
    assert_contains "$(<err)" '2 succeeded, 1 timed out'
}

@test "a task that is setsid gives its program's output and status" {
    echo 'sleep 0.2; echo "said $1"; exit $1' >prog
    printf '%s\n' 'setsid sh prog 3' 'cd . && nice setsid sh prog 4 >file' >tasks
    run -3 --separate-stderr on 1 --journal journal tasks
    assert_equal "$output, $(<file)" 'said 3, said 4'
    assert_equal "$(jq -r 'select(.event == "task") | .status' journal | xargs)" '3 4'
}

@test "a limit on real time does not hide a task's orphans" {
    ulimit -R 500000
    echo '(timeout 99 sh -c "sleep 0.5; grep real /proc/self/limits >seen" >/dev/null 2>&1 &)' >tasks
    echo 'cat seen' >>tasks
    run -0 on 1 --quiet tasks
    assert_matches "$output" 'Max realtime timeout +500000 +500000'
}

@test "when the worker alone is killed, an attempt is gone before the next starts" {
    printf '#!/bin/sh\ntrap "" TERM\necho $$ >>pids\nexec sleep 600\n' >prog
    chmod +x prog
    cat >attempt <<'END'
[ "$QTETHER_TASK_ATTEMPT" = 1 ] || { ! ps -o stat= -p "$(paste -sd, pids)" | grep -v Z; exit; }
./prog &
(timeout 99 env -i ./prog &)
(setsid ./prog >/dev/null 2>&1 &)
wait
END
    : >pids
    start 2 <(echo 'echo $PPID >worker; sh attempt; exit')
    await 60 has_lines pids 3
    kill -KILL "$(<worker)"
    finish
    assert_equal "$status $(<out)" '0 '
    assert_contains "$(<err)" 'cut short 1 attempt'
}
