#!/usr/bin/env bats
# Stopped processes, with real agents on local hosts.
# Starts first, since it waits out timeouts.
# shellcheck disable=SC2016,SC2154

load faults

in_state() {
    [[ $(ps -o state= -p "$1") == "$2" ]]
}

@test "streams go on whole when an agent above them is stopped" {
    start_tree 'heartbeat = "200ms"; silence = "3s";'
    numbers down local1 local8
    numbers across local5 local7
    stop "${agents[2]}"
    assert_numbers_arrive down across
    kill -CONT "${agents[2]}"
    assert_equal "$(on local2 echo alive)" alive
}

@test "a stopped agent is told from a cut link, and its tasks outlast the stop" {
    start_job 2 'link = { heartbeat = "200ms"; silence = "3s"; };'
    pid=$(agent local2)
    numbers all local1 local2
    stop "$pid"
    await 60 grep -q 'qtether: local2: agent-stalled: ' all.err
    kill -CONT "$pid"
    assert_numbers_arrive all
}

@test "a launch on a silent host fails at its deadline, and never starts" {
    start_job 2 'link = { heartbeat = "200ms"; silence = "3s"; }; launch = { timeout = "6s"; };'
    pid=$(agent local2)
    numbers all local1 local2
    stop "$pid"
    await 60 grep -q agent-stalled all.err
    run -255 on local2 touch ran
    assert_matches "$output" 'local2: agent-stalled.*task: +not started'
    kill -CONT "$pid"
    assert_numbers_arrive all
    [[ ! -e ran ]]
}

@test "a host is given up after link.timeout, and ends its tasks when it returns" {
    start_job 2 'link = { heartbeat = "200ms"; silence = "3s"; timeout = "4s"; };'
    stream local2
    pid=$(agent local2)
    stop "$pid"
    assert_shim_fails 'local2: agent-stalled: .*waited [0-9]+ s for the link to resume'
    kill -CONT "$pid"
    await 60 gone "$pid" "$task" "$daemon"
}

@test "no deadline passes while all of a job's processes are stopped" {
    start_job 2 'link = { heartbeat = "200ms"; silence = "4s"; timeout = "1s"; };'
    pids=("$leader" "$(agent local1)" "$(agent local2)")
    numbers all local1 local2
    stop "${pids[@]}"
    sleep 7
    kill -CONT "${pids[@]}"
    assert_numbers_arrive all
    assert_equal "$(<all.err)" ""
}

@test "tasks stop and continue with the job's own process" {
    start_job 2
    stream local2
    stop "$job"
    await 30 in_state "$task" T
    await 30 in_state "$daemon" T
    kill -CONT "$job"
    await 30 in_state "$daemon" S
    await 30 in_state "$task" S
    kill "$shim"
}
