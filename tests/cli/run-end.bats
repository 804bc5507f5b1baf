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

@test "a long wait names the writer, and a signal then ends it without success" {
    in_job 2 'qtether run sh -c "setsid sleep 600 &" 2>plain & a=$!
        qtether run --overlap -n 1 -o file sh -c "setsid sleep 600 &" 2>filed & b=$!
        until grep -q held plain && grep -q held filed; do sleep 0.1; done
        kill $a $b; wait $a || echo $? >statuses; wait $b || echo $? >>statuses'
    assert_matches "$(<plain)" 'ranks? [-0-9]+ on local.*: exited, but the output is held open.* by sleep \(pid [0-9]+\)'
    assert_matches "$(<filed)" 'rank 0 on local1: exited, but the output is held open by sleep \(pid [0-9]+\)'
    assert_equal "$(xargs <statuses)" "143 143"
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
