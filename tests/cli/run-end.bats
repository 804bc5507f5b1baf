#!/usr/bin/env bats
# qtether run on local hosts: when a rank is over, and what ends with it.
# shellcheck disable=SC2016,SC2154

load run

@test "a rank's output ends when its last writer closes it, also in a file" {
    on 2 -o 'file.%r' bash -c 'exec > >(sleep 2; tee /dev/null); seq 1000' &
    on 2 bash -c 'exec > >(sleep 2; sort); seq 1000' >out
    wait $!
    assert_equal "$(wc -l <out)" 2000
    assert_each_once file.0 1000
    assert_each_once file.1 1000
}

@test "a rank lasts until the work that it left has ended, and a shim's command does not" {
    run -0 in_job 2 'qtether run -n 1 bash -c "exec >log 2>&1; exec > >(sleep 2; gzip >out.gz); seq 1000"
        zcat out.gz | wc -l
        qtether run -n 1 sh -c "timeout 99 sh -c \"sleep 0.5; echo late >file\" >/dev/null 2>&1 & sleep 0.1"
        cat file
        ssh local2 "sleep 600 >/dev/null 2>&1 & echo \$! >pid"; kill -0 "$(<pid)"'
    assert_equal "$(xargs <<<"$output")" '1000 late'
}

@test "a rank that is setsid gives its program's output and status, and is reached by signals" {
    run -3 on 2 setsid sh -c 'sleep 0.2; echo said; exit 3'
    assert_equal "$(grep -c '^said$' <<<"$output")" 2
    run -0 in_job 2 'qtether run setsid sh -c "trap \"exit 5\" TERM; touch up.\$QTETHER_RANK; while sleep 0.1; do :; done; sleep 600" 2>err &
        until test -e up.0 -a -e up.1; do sleep 0.1; done; kill $!; wait $! || echo $?'
    assert_equal "$output" 5
}

@test "a long wait names the writer or the work, and a signal then ends it without success" {
    in_job 2 'qtether run sh -c "setsid sleep 600 &" 2>plain & a=$!
        qtether run --overlap -n 1 -o file sh -c "setsid sleep 600 &" 2>filed & b=$!
        qtether run --overlap -n 1 sh -c "sleep 600 >/dev/null 2>&1 &" 2>work & c=$!
        until grep -q held plain && grep -q held filed && grep -q waiting work; do sleep 0.1; done
        kill $a $b $c; for step in $a $b $c; do wait $step || echo $? >>statuses; done'
    assert_matches "$(<plain)" 'ranks? [-0-9]+ on local.*: exited, but the output is held open.* by sleep \(pid [0-9]+\)'
    assert_matches "$(<filed)" 'rank 0 on local1: exited, but the output is held open by sleep \(pid [0-9]+\)'
    assert_matches "$(<work)" 'rank 0 on local.: exited, but work is still being done by sleep \(pid [0-9]+\).* setsid '
    assert_equal "$(xargs <statuses)" "143 143 143"
}

@test "a rank that fails ends the step although its output is held" {
    local files
    for files in "" "-o file.%r"; do
        # shellcheck disable=SC2086
        run -3 on 2 --kill-on-fail $files sh -c 'sleep 600 & [ $QTETHER_RANK = 1 ] && exit 3; wait'
        assert_contains "$output" "rank 1 on local2: exited with status 3"
    done
}

@test "--timeout ends all descendants before it returns, and no other step's" {
    cat >rank <<'END'
note='echo $$ >>pids; exec sleep 600'
setsid -f env -i sh -c "trap '' TERM; $note" >/dev/null 2>&1
timeout 99 sh -c "$note"; true
END
    run -0 in_job 2 'qtether run -n 1 setsid -f sh -c "echo \$\$ >daemon; exec sleep 600 >&- 2>&-"
        qtether run --timeout 0:00:03 sh rank 2>err || echo $?
        wc -l <pids; ps -o stat= -p "$(paste -sd, pids daemon | tr "\n" , | sed "s/,$//")" | grep -cv Z
        kill -0 "$(<daemon)"'
    assert_equal "$(xargs <<<"$output")" "143 4 1"
}

@test "--timeout also ends what ranks that have finished left running" {
    cat >rank <<'END'
[ "$QTETHER_RANK" = 0 ] && exec sleep 600
setsid -f env -i sh -c 'echo $$ >>pids; exec sleep 600' >/dev/null 2>&1
END
    run -0 in_job 2x2 'qtether run --timeout 3s sh rank 2>err || echo $?
        wc -l <pids; ps -o stat= -p "$(paste -sd, pids)" | grep -cv Z || true'
    assert_equal "$(xargs <<<"$output")" "143 3 0"
}

@test "steps use the living hosts, and one that cannot fit says so and starts nothing" {
    run -0 --separate-stderr in_job 3x2 'hold() { qtether run "$@" sh -c "touch up; until test -e go; do sleep 0.1; done"; }
        agent=$(ssh local2 "echo \$PPID")
        hold -n 1 -w local1 & until test -e up; do sleep 0.1; done
        qtether run -n 6 touch started 2>waited & waiting=$!
        until test -s waited; do sleep 0.1; done
        kill -KILL "$agent"; wait $waiting || echo $?
        touch go; wait
        for i in $(seq 30); do qtether run -n 1 sh -c "sleep 0.1; echo \$QTETHER_HOST" >>hosts 2>>noise & done; wait
        qtether run -n 5 touch started || echo $?
        qtether run -w local2 touch started || echo $?
        qtether run --overlap -n 4 true
        qtether run printenv QTETHER_HOST | sort | uniq -c'
    assert_equal "$(xargs <<<"$output")" "125 125 125 2 local1 2 local3"
    assert_equal "$(grep -c 'local[13]' hosts)" 30
    [[ ! -e started ]]
    assert_contains "$(<waited)" "the step does not fit on the hosts that the job has left"
    assert_contains "$stderr" "and has lost local2, so the step can have 4 slots on 2 hosts"
    assert_contains "$stderr" "-w asks for a rank on local2, which the job has lost"
    assert_contains "$stderr" "the job has lost local2; the step has 4 ranks on the other hosts"
}

@test "too few descriptors are limit-reached, and blame no link" {
    ulimit -Sn 64
    run -0 on 1 -o file sh -c 'ulimit -n'
    assert_equal "$(<file)" 64
    echo 'launch = { timeout = "6s"; };' >settings
    few() { ulimit -n 64 && QTETHER_CONFIG=$PWD/settings on "$@"; }
    run -125 few 2 true
    assert_contains "$output" "local[1-2]: limit-reached: MPI needs descriptor 99"
    run -0 few 2 --mpi none true
    run -125 few 32 --mpi none true
    assert_contains "$output" "limit-reached: local1 has no descriptor left"
    refute_contains "$output" link-blocked
}

@test "a full process table is limit-reached, at whichever start it is met" {
    ((EUID == 0)) || skip_or_fail 'a user without other processes needs root'
    local limit settings
    settings=$(mktemp -p /tmp) && chmod a+r "$settings"
    echo 'launch = { timeout = "2s"; };' >"$settings"
    export ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 # looking for them takes a thread
    for limit in {1..8}; do
        # The limit counts all of a user's processes, so each has a user of its own.
        QTETHER_CONFIG=$settings HOME=/ env -C / timeout -k 5 60 \
            setpriv --reuid $((1000000000 + $$ * 10 + limit)) prlimit --nproc="$limit" \
            "$(command -v qtether)" run --local-hosts 1 true 2>"said.$limit" 3>&- || echo $? >>statuses &
    done
    wait
    rm "$settings"
    assert_equal "$(sort statuses | uniq -c | xargs)" "8 125"
    assert_equal "$(grep -l 'limit-reached: ' said.* | wc -l)" 8
    refute_contains "$(cat said.*)" unknown
}
