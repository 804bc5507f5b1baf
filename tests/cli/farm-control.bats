#!/usr/bin/env bats
# qtether farm --detach, and the verbs that talk to a running farm.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

bats_require_minimum_version 1.5.0
load farm

# detach HOSTS ARGS...: a farm with the journal j in the background, with its pid in $farm.
detach() {
    said=$(on "$1" --detach --journal j "${@:2}" 2>&1)
    farm=$(jq -Rn '[inputs | fromjson? | .pid // empty][-1]' j)
}

teardown() {
    [[ -z ${farm-} ]] || gone "$farm" || { kill "$farm" && await 60 gone "$farm"; }
}

call() {
    timeout -k 5 60 qtether farm "$1" --journal j "${@:2}" 3>&-
}

# states_are STATES [TASK...]
states_are() {
    [[ $(call list --states "${@:2}" | xargs) == "$1" ]]
}

@test "tasks are added, listed, awaited and cancelled, and a drained farm ends" {
    echo 'echo from the file' >tasks
    detach 1x2 --keep-open tasks
    assert_equal "$said" "qtether: the farm goes on as pid $farm, with its output in j.log"
    mkdir sub
    run -0 env -C sub OURS=ours qtether farm add --journal ../j --name first --env OURS --env 'A=b c' \
        --stdout 'out.%t' -- sh -c 'echo "$OURS $A $1 ${PWD##*/}"' - '$(not run)'
    assert_equal "$output" 2
    assert_equal "$(jq -Rr 'fromjson? | select(.event == "added").task.name' j)" first
    run -0 call wait 1 first
    assert_equal "$(cat sub/out.2)" 'ours b c $(not run) sub'
    assert_equal "$(cat j.log)" 'from the file'

    run -0 call add --json --format jsonl --cpus 2 - <<EOF
{"name": "gate", "command": "$GATE"}
{"name": "next", "command": "touch next", "after": ["gate", "first"]}
{"name": "last", "command": "touch last"}
EOF
    assert_equal "$(jq -c .ids <<<"$output")" '[3,4,5]'
    await 30 states_are 'succeeded succeeded running blocked waiting'
    run -0 call list --json gate
    assert_equal "$(jq -c '[.farm, .counts.running, (.tasks[] | .id, .name, .host != null)]' <<<"$output")" \
        '["running",1,3,"gate",true]'

    run -125 call cancel last 99
    assert_equal "$output" "qtether: no task has the id '99'"
    run -0 call cancel --json first gate
    assert_equal "$(jq -c .cancelled <<<"$output")" '[3]'
    run -1 call wait
    assert_equal "$output" 'qtether: 3 succeeded, 1 skipped, 1 cancelled; the farm is running'
    run -0 call drain
    await 60 gone "$farm"
    states_are 'succeeded succeeded cancelled skipped succeeded'
    run -0 call wait last
    run -1 call wait next
    run -1 call wait
    run -125 call add -- true
    assert_equal "$output" 'qtether: the farm of j has ended'
}

@test "a bad task is refused with its line, and nothing of its file is added" {
    detach 1x2 --keep-open
    printf '%s\n' '# comment' '{"command": "true"}' '{"command": "true", "after": "nobody"}' >a.jsonl
    run -125 call add a.jsonl
    assert_matches "$output" '^qtether: a.jsonl:3: .*nobody'
    run -125 call add --format jsonl - <<<$'\n{"command": "true", "cpu": 2}'
    assert_equal "$output" 'qtether: stdin:2: no key "cpu"; the nearest is "cpus"'
    run -125 call add - <<<$'true\ncd /tmp'
    assert_matches "$output" '^qtether: stdin:2: '
    run -125 call add --cpus 3 -- true
    assert_contains "$output" '3 slots'
    run -2 call add --memory lots -- true
    run -2 call add -- echo $'\xff'
    assert_contains "$output" UTF-8
    run -2 call add sleep 1
    run -2 call cancel
    run -2 qtether farm stop
    run -0 call list
    assert_equal "$output" 'no task; the farm is running'
    run -125 qtether farm list --journal a.jsonl
    assert_contains "$output" "not a farm's journal"
}

@test "a draining farm takes no task, lets those that run end, and fails for those that are left" {
    printf '%s\n' "touch began; $GATE" 'touch second' >tasks
    detach 1x1 tasks
    await 30 test -e began
    call drain
    run -125 call add -- true
    assert_contains "$output" draining
    touch go
    run -1 call wait
    assert_equal "$output" 'qtether: 1 succeeded, 1 unfinished; the farm has ended with status 1'
    [[ ! -e second ]]
    detach 1x1 --resume tasks
    run -0 call wait --json
    assert_equal "$(jq -c '[.farm, .status, .counts.succeeded]' <<<"$output")" '["ended",0,2]'
}

@test "a killed farm is no success, its added tasks are resumed, and stop is SIGTERM" {
    detach 1x1 --keep-open
    call add --wait -- true
    call add --name gate -- sh -c "touch began.\$RUN; $GATE"
    kill -KILL "$farm"
    await 30 gone "$farm"
    run -125 call wait
    assert_equal "$output" 'qtether: 1 succeeded, 1 unfinished; the farm was killed, or its host crashed'
    run -125 call wait gate
    run -0 call wait 1
    run -125 call stop
    assert_contains "$output" 'is gone: it was killed'

    RUN=again detach 1x1 --keep-open --resume
    await 30 test -e began.again
    call stop
    run -1 call wait
    assert_equal "$output" 'qtether: 1 succeeded, 1 stopped; the farm has ended with status 143'
}

@test "add --wait gives back the task's output and status, and a signal cancels the task" {
    detach 1x2 --keep-open
    run -7 --separate-stderr call add --wait -- sh -c 'echo out; echo err >&2; exit 7'
    assert_equal "$output/$stderr" out/err
    run -125 call add --wait --time 0.1s -- sleep 60
    assert_contains "$output" timed-out
    qtether farm add --journal j --wait -- sh -c "touch began; $GATE" 3>&- &
    adder=$!
    await 30 test -e began
    kill "$adder"
    wait "$adder" || status=$?
    assert_equal "$status" 143
    states_are 'failed timed-out cancelled'
    assert_equal "$(echo j*)" 'j j.log'
}

@test "by its port, a farm lets in only a key from its owner's directory, for its own journal" {
    detach 1x1 --keep-open
    # As on another host: a copy leads to no local socket, and a lock file says that a farm may run.
    mv j held
    cp held j
    echo '{"host": "elsewhere", "pid": 1}' | tee j.qtlock >copy.qtlock
    run -0 call add --wait -- echo hello
    assert_equal "$output" hello
    mkdir other
    HOME=$PWD/other run -125 call stop
    assert_contains "$output" 'auth-failed: the farm has not found our key'
    cp j copy
    run -125 qtether farm stop --journal copy
    assert_contains "$output" 'has another journal'
    run -0 call list --summary
    assert_equal "$output" '1 succeeded; the farm is running'
    assert_equal "$(find . -name '*.qtcaller')" ''
}

@test "a farm that finds no port runs, and can be called on its host" {
    printf 'link = { subnets = "240.0.0.0/24"; confine = true; };\n' >no-port.conf
    QTETHER_CONFIG=no-port.conf detach 1x1 --keep-open
    run -0 call add --wait -- echo hello
    assert_equal "$output" hello
    assert_contains "$(cat j.log)" 'only this host can call the farm'
}

@test "a long list comes whole, from the farm and from its journal" {
    { echo "$GATE" && seq -f 'echo %0300g' 9000; } >tasks
    detach 1x1 tasks
    await 30 states_are running 1
    assert_equal "$(call list --json | jq '[.tasks[].id] == [range(1; 9002)] and .counts.waiting == 9000')" true
    call cancel 9001
    run -1 call wait 9001
    states_are cancelled 9001
    call stop
    run -1 call wait
    assert_equal "$(call list --json | jq '[.tasks[].id] == [range(1; 9002)] and .counts.unfinished >= 8999')" true
}

@test "--detach reports what keeps the farm from starting, and leaves the session" {
    run -2 on 1x1 --detach tasks
    run -125 on 1x1 --detach --journal j - < <(printf '%s\n' 'touch ran' 'sleep 1 &')
    assert_matches "$output" '^qtether: stdin:2: '
    [[ ! -e ran && ! -e j.log ]]
    run -125 on 1x1 --detach --journal k --format jsonl <(echo '{"command": "true", "cpus": 2}')
    assert_contains "$output" '2 slots'

    echo "$GATE; echo piped" | on 1x1 --detach --journal j - >own.out 2>own.err
    farm=$(jq -n input.pid j)
    assert_equal "$(ps -o sid=,tty= -p "$farm" | xargs)" "$farm ?"
    run -125 on 1x1 --detach --journal j --resume /dev/null
    assert_contains "$output" 'another farm is running'
    touch go
    call wait
    assert_equal "$(cat own.out)" piped
    [[ ! -e j.log ]]
}

@test "a task file that is named like a verb runs" {
    echo 'echo ran' >list
    run -0 --separate-stderr qtether farm list --quiet --min-free 0 --local-hosts 1x1
    assert_equal "$output/$stderr" ran/
    run -0 on 1x1 --quiet --journal k list
    assert_equal "$output" ran
    run -0 --separate-stderr qtether farm list --journal j --quiet --min-free 0 --local-hosts 1x1
    assert_equal "$output" ran
    assert_contains "$stderr" "for the verb, write 'qtether farm-control list'"
    run -0 qtether farm-control list --journal j --states
    assert_equal "$output" succeeded
}

@test "Snakemake's profile passes on a job's own threads and resources, and nothing else" {
    local profile=$QTETHER_PREFIX/share/qtether/snakemake
    export QTETHER_JOURNAL=j
    detach 1x2 --keep-open
    cat >'snakejob.a b.1.sh' <<EOF
#!/bin/sh
# properties = {"params": {"threads": 9, "resources": {"gpus": 3}}, "threads": 2, "resources": {"max_mem_mb": 1, "mem_mb": 300, "gpus": 0, "runtime": 5}, "jobid": 1, "cluster": {}}
$GATE
EOF
    chmod +x snakejob.*
    run -0 "$profile/qtether-submit" --priority -3 "$PWD"/snakejob.*
    assert_equal "$output" 1
    assert_equal "$(jq -Rc 'fromjson? | select(.event == "added").task | [.cpus, .memory, .gpus, .time, .priority]' j)" \
        '[2,"300M",null,"5m",-3]'
    assert_equal "$("$profile/qtether-status" 1)" running
    "$profile/qtether-cancel" 1
    run -1 call wait 1
    assert_equal "$("$profile/qtether-status" 1)" failed
}

@test "all of a large batch is in the journal when add returns" {
    echo "$GATE" >tasks
    detach 1 tasks
    repeat 200 "true $(head -c 100000 /dev/zero | tr '\0' x)" >large
    call add large >ids
    assert_equal "$(wc -l <ids) $(grep -c '^{"event":"added"' j)" '200 200'
}
