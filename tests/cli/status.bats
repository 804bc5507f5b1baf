#!/usr/bin/env bats
# qtether status, why and doctor on a job of real agents on local hosts.
# shellcheck disable=SC2016,SC2154

load job

# In each test's home directory.
state=.local/state/qtether

# look JQ_CONDITION: fetch the status into status.json and test it. A loaded machine can miss the
# command's two seconds, so use it with await.
look() {
    inside qtether status --json >status.json && jq -e "$1" status.json
}

# shows EXTENDED_REGEX COMMAND...: for await, likewise.
shows() {
    assert_matches "$("${@:2}" 2>&1)" "$1"
}

@test "each task's state, CPU and memory include the processes under it" {
    start_job 4 'link = { fanout = 2; };'
    on local2 'setsid -w python3 -c "
block = b\"x\" * 50_000_000
while True: pass"; true' &>/dev/null &
    on local3 'kill -STOP $$' &>/dev/null &
    await 60 look '(.hosts[1].tasks[0] | .state == "running" and .cpu_ms > 100 and .rss_bytes > 5e7 and
        .processes >= 2 and .age_ms > 0) and .hosts[2].tasks[0].state == "stopped"'
    jq -e '.hosts[1] | .link.rtt_us > 0 and .link.reconnects == 0 and .memory.available_bytes > 0' status.json
    jq -e '.hosts[3] | .state == "idle" and (.answered | not)' status.json
    await 60 shows 'local2 +up +local[0-9] +[0-9.]+ ms +0 .*local3 +[0-9]+ +stopped' inside qtether status
    # From a task on another host.
    await 60 shows 'local3 +[0-9]+ +stopped' on local2 qtether status
}

@test "the JSON keeps the keys of the sample" {
    start_job 1
    on local1 sleep 600 &>/dev/null &
    await 60 look '.hosts[0].memory and (.hosts[0].tasks[0] | .state == "sleeping" and .waits_for == null)'
    keys='[paths(type != "object" and type != "array") | join(".")] - ["hosts.0.memory.pressure_percent", "uid"] | sort'
    assert_equal "$(jq -c "$keys" status.json)" "$(jq -c "$keys" "$BATS_TEST_DIRNAME/../samples/status-v1.json")"
}

@test "a task whose caller does not read says so, and a hostile command stays one line" {
    start_job 2
    mkfifo unread
    exec 8<>unread
    on local2 $'yes #\e[2J\n\xff' >unread 2>/dev/null 8<&- &
    await 60 shows 'yes #\?\[2J\?.* +its caller to read its output' inside qtether status
    exec 8<&-
    wait $! || true
}

@test "a stopped agent is named while the others answer, before and after the leader knows" {
    start_job 3 'link = { heartbeat = "200ms"; silence = "4s"; };'
    inside qtether run -n 3 true
    await 60 look 'all(.hosts[]; .answered)'
    stop "$(jq '.hosts[1].agent_pid' status.json)"
    await 60 shows 'No answer from local2\.' inside qtether status
    await 60 look '[.hosts[].answered] == [true, false, true] and .hosts[1].report.code == "agent-stalled"'
    kill -CONT "${stopped[@]}"
    await 60 look '.hosts[1].answered and .hosts[1].link.reconnects > 0'
    end_job
    run -0 qtether why "$id"
    assert_contains "$output" $'Trouble that passed:\nqtether: local2: agent-stalled: '
}

@test "with the leader stopped it gives up, and on another host still shows that host" {
    start_job 2
    on local2 'echo "$QTETHER_LOCAL_JOB"' >slave
    stop "$leader"
    run -125 inside qtether status
    assert_contains "$output" "agent-stalled: "
    await 60 shows "local2 +silent.*leader gave no answer" env QTETHER_LOCAL_JOB="$(<slave)" qtether status
}

@test "the ticket is private, gives the status from outside, and goes with the job" {
    start_job 2
    await 60 test -e "$state/$id.qtrun"
    assert_equal "$(stat -c %a "$state" "$state/$id.qtrun")" $'700\n600'
    assert_equal "$(jq -c keys "$state/$id.qtrun")" "$(jq -c keys "$BATS_TEST_DIRNAME/../samples/ticket-v1.json")"
    await 60 shows "Job $id" qtether status
    cp "$state/$id.qtrun" "$state/7.1.qtrun"
    await 60 shows "Job $id" qtether status 7
    run -125 qtether status
    assert_contains "$output" "name one of these jobs: 7.1 $id"
    end_job
    run -125 qtether status "$id"
    assert_contains "$output" "job $id is not running"
    # The job had no trouble, so it leaves no log either.
    assert_equal "$(ls "$state")" 7.1.qtrun
    run -125 qtether status 7
    assert_contains "$output" "the job's leader was not reached"
}

@test "a ticket with another key or another leader, or a damaged one, gets nothing" {
    start_job 1
    await 60 test -e "$state/$id.qtrun"
    key=$(openssl ecparam -name prime256v1 -genkey -noout -outform DER | od -An -v -tx1 | tr -d ' \n')
    jq ".key = \"$key\"" "$state/$id.qtrun" >"$state/7.qtrun"
    run -125 qtether status 7
    assert_matches "$output" "^qtether: local1: auth-failed: .* has not accepted the ticket's"
    jq '.leader = "0" * 64' "$state/$id.qtrun" >"$state/7.qtrun"
    run -125 qtether status 7
    assert_matches "$output" '^qtether: local1: auth-failed: .*answered with another key'
    head -c 50 "$state/$id.qtrun" >"$state/7.qtrun"
    run -125 qtether status 7
    assert_contains "$output" "7.qtrun: expected a leader's address"
}

@test "the ticket's key cannot launch, join the job, learn its key or end it" {
    start_job 2
    await 60 test -e "$state/$id.qtrun"
    run -0 --separate-stderr python3 "$BATS_TEST_DIRNAME/visitor.py" ticket "$state/$id.qtrun" "$PWD/by-ticket"
    # A WELCOME with no briefing, and a STATUS.
    assert_equal "$output" $'frame 0000000200000000\nmessage 21'
    run -0 --separate-stderr python3 "$BATS_TEST_DIRNAME/visitor.py" guest "$state/$id.qtrun" "$PWD/by-ticket"
    refute_contains "$output" message
    socket=$(grep -o "@[^ ]*$id//[^ ]*" /proc/net/unix | head -1)
    python3 "$BATS_TEST_DIRNAME/visitor.py" socket "${socket#@}" "$PWD/by-socket"
    [[ -e by-socket && ! -e by-ticket ]]
    await 60 look '.hosts[1].state == "idle"'
}

@test "a job works, and so does status in it, where the state directory cannot be made" {
    touch .local
    start_job 2
    assert_equal "$(on local2 echo works)" works
    await 60 shows "Job $id" qtether status "$id"
    run -0 inside qtether doctor --here
    assert_matches "$output" 'warning +log-directory'
}

@test "why names a killed agent and a missing program after the job" {
    start_job 3
    inside qtether run -n 3 true
    await 60 look 'all(.hosts[]; .answered)'
    run -127 inside qtether run -n 1 -w local2 no-such-program
    kill -KILL "$(jq '.hosts[2].agent_pid' status.json)"
    await 60 look '.hosts[2].state == "gone"'
    end_job
    run -0 qtether why "$id"
    assert_contains "$output" "qtether: local2: exec-failed: "
    assert_contains "$output" "qtether: local3: agent-died: "
    refute_contains "$output" "no end is logged"
}

@test "doctor in a job runs a task on each host, and names one that is not granted" {
    start_job 3
    run -0 inside qtether doctor
    assert_matches "$output" 'ok +task +local\[1-3\]: '
    run -1 inside qtether doctor --json local2 local9
    assert_equal "$(jq -c '[.findings[] | select(.check == "task") | [.subject, .report.code]]' <<<"$output")" \
        '[["local9","host-not-granted"],["local2",null]]'
}

@test "doctor refuses bad arguments, and reports a bad settings file" {
    for arguments in '--burst 0' '--burst 257' '--job --wait soon' '--pe mpi' 'n[3-' '--here n1' ','; do
        read -ra words <<<"$arguments"
        run -2 qtether doctor "${words[@]}"
    done
    echo 'link = { fanuot = 4; };' >bad.conf
    QTETHER_CONFIG=bad.conf run -1 qtether doctor --here
    assert_matches "$output" 'failure +settings +.*bad.conf:1'
}
