#!/usr/bin/env bats
# Killed processes, full buffers and limits, with real agents on local hosts.
# shellcheck disable=SC2016,SC2154

load faults

@test "a killed agent is named, its tasks end, and other hosts go on" {
    start_job 3
    stream local2
    kill -KILL "$(agent local2)"
    assert_shim_fails 'qtether: local2: agent-died: its agent was killed by signal 9.*task: +started'
    await 30 gone "$task" "$daemon"
    run -255 on local2 touch ran
    assert_matches "$output" 'local2: agent-died.*task: +not started'
    [[ ! -e ran ]]
    assert_equal "$(on local3 echo alive)" alive
}

@test "an agent whose keeper is killed ends its tasks" {
    start_job 2
    stream local2
    kill -KILL "$(parent "$(agent local2)")"
    assert_shim_fails 'qtether: local2: agent-died: '
    await 30 gone "$task" "$daemon"
}

@test "an agent that is killed with its keeper is named by its task's end" {
    start_job 2
    stream local2
    pid=$(agent local2)
    stop "$pid"
    kill -KILL "$(parent "$pid")" "$pid"
    assert_shim_fails "qtether: local2: agent-died: .*task ended with status 137"
    kill "$job"
    await 60 gone "$task" "$daemon"
}

@test "a killed leader is named, and the whole tree ends" {
    start_tree
    stream local8
    kill -KILL "$leader"
    assert_shim_fails "qtether: local1: agent-died: the job's leader"
    await 60 gone "$task" "$daemon" "${agents[@]}" "$keeper"
    run qtether why "$id"
    assert_contains "$output" "the job's leader was killed by signal 9"
}

@test "a killed shim takes its task with it" {
    start_job 2
    stream local2
    kill -KILL "$shim"
    await 30 gone "$task"
    assert_equal "$(on local2 echo alive)" alive
    kill "$job"
    await 60 gone "$daemon"
}

@test "tasks end when the host that launched them is lost" {
    start_job 3
    on local2 qtether-rsh -n local3 "'echo \$\$ >pid.tmp; mv pid.tmp pid; exec sleep 600'" 2>err &
    await 60 test -e pid
    kill -KILL "$(agent local2)"
    await 30 gone "$(<pid)"
}

@test "any host of a tree launches on any other" {
    start_tree
    for from in {1..8}; do
        assert_equal "$(on "local$from" 'for i in 1 2 3 4 5 6 7 8; do qtether-rsh local$i printenv QTETHER_HOST; done')" \
            "$(seq -f local%g 8)"
    done
}

@test "streams go on whole when an agent above them is killed" {
    start_tree
    numbers down local1 local8
    numbers across local5 local7
    numbers up local8 local3
    touch go
    kill -KILL "${agents[2]}"
    assert_numbers_arrive down across up
    kill -KILL "${agents[4]}"
    assert_equal "$(on local8 qtether-rsh local5 echo alive)" alive
    run -255 on local2 true
    assert_contains "$output" "local2: agent-died"
}

@test "a reader that never reads holds up no other task and no heartbeat" {
    start_job 2 'link = { heartbeat = "200ms"; silence = "4s"; timeout = "1s"; };'
    mkfifo pipe
    exec {unread}<>pipe
    QTETHER_LOCAL_JOB=$(<job) qtether-rsh -n local2 'echo $$ >pid; exec cat /dev/zero' >pipe 2>err 3>&- &
    shim=$!
    await 60 test -s pid
    assert_equal "$(on local2 head -c 50M /dev/zero | wc -c)" $((50 << 20))
    sleep 6
    assert_equal "$(on local2 echo alive)" alive
    written=$(awk '$1 == "wchar:" { print $2 }' "/proc/$(<pid)/io")
    ((written < 4 << 20)) || fail "the task was not paused: it wrote $written bytes"
    kill -TERM "$shim"
    await 30 gone "$(<pid)"
    exec {unread}<&-
    assert_equal "$(<err)" ""
}

@test "garbage and a flood on the ports disturb neither streams nor new links" {
    need_commands python3 ss
    start_job 5 'link = { fanout = 2; };'
    inner=$(agent local2)
    agent local3
    numbers all local1 local4
    for pid in "$leader" "$inner"; do
        port=$(ss -Hltnp | awk -v owner="pid=$pid," 'index($0, owner) { sub(/.*:/, "", $4); print $4 }')
        python3 "$BATS_TEST_DIRNAME/../lab/flood.py" 127.0.0.1 "$port" 60 >"flood.$pid" 3>&- &
        floods+=($!)
        await 60 grep -q flooding "flood.$pid"
    done
    assert_equal "$(on local5 echo linked)" linked
    assert_numbers_arrive all
    fds=("/proc/$inner/fd"/*)
    kill "${floods[@]}"
    ((${#fds[@]} < 300)) || fail "the agent held ${#fds[@]} descriptors"
    assert_equal "$(<all.err)" ""
}

@test "exhausted descriptors are reported as such, and the agent lives on" {
    start_job 2
    prlimit --pid "$(agent local2)" --nofile=64:64
    for i in {1..12}; do
        on local2 "touch up.$i; until [ -e go ]; do sleep 0.05; done" 2>"err.$i" &
        launches+=($!)
        await 60 test -e "up.$i" -o -s "err.$i"
    done
    touch go
    wait "${launches[@]}" || true
    [[ -e up.1 && ! -e up.12 ]]
    assert_matches "$(<err.12)" 'local2: limit-reached: the agent may open 64 files.*task: +not started'
    assert_equal "$(on local2 echo alive)" alive
}
