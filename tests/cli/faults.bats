#!/usr/bin/env bats
# Killed and stopped processes, full buffers and limits, with real agents on local hosts.
# shellcheck disable=SC2016

load ../lab/common

setup() {
    export HOME=$BATS_TEST_TMPDIR
    cd "$HOME" || return
    stopped=()
}

teardown() {
    ((${#stopped[@]} == 0)) || kill -CONT "${stopped[@]}" 2>/dev/null || true
    [[ -n ${job-} ]] || return 0
    kill "$job" 2>/dev/null || true
    await 60 gone "$keeper"
}

# start_job HOSTS [SETTINGS]: a job that the test's own commands then launch in.
start_job() {
    echo "${2-}" >settings
    QTETHER_CONFIG=$PWD/settings qtether wrap --local-hosts "$1" \
        sh -c 'echo "$QTETHER_LOCAL_JOB" >job.tmp; mv job.tmp job; exec sleep 600' 3>&- &
    job=$!
    await 60 test -e job
    QTETHER_LOCAL_JOB=$(<job)
    export QTETHER_LOCAL_JOB
    leader=$(parent "$(agent local1)" 3)
    keeper=$(parent "$leader")
}

on() {
    timeout 120 qtether-rsh -n "$@" 3>&-
}

agent() {
    on "$1" 'echo $PPID'
}

# parent PID [GENERATIONS]
parent() {
    local pid=$1 i
    for ((i = 0; i < ${2:-1}; i++)); do pid=$(awk '$1 == "PPid:" { print $2 }' "/proc/$pid/status"); done
    echo "$pid"
}

state() {
    awk '$1 == "State:" { print $2 }' "/proc/$1/status" 2>/dev/null
}

in_state() {
    [[ $(state "$1") == "$2" ]]
}

gone() {
    local pid
    for pid; do [[ $(state "$pid") == @(|Z) ]] || return; done
}

stop() {
    stopped+=("$@")
    kill -STOP "$@"
}

# stream HOST: in the background, a task that leaves a daemon and writes for ever. Sets shim, task
# and daemon. Its stderr goes to the file err.
stream() {
    qtether-rsh -n "$1" 'setsid sleep 600 >/dev/null 2>&1 & echo $$ $! >pids.tmp; mv pids.tmp pids
        while :; do head -c 100000 /dev/zero; sleep 0.02; done' >out 2>err 3>&- &
    shim=$!
    await 60 test -e pids -a -s out
    read -r task daemon <pids
}

assert_shim_fails() {
    local status=0
    await 60 gone "$shim"
    wait "$shim" || status=$?
    assert_equal "$status" 255
    assert_matches "$(<err)" "$1"
}

# numbers NAME FROM TO: in the background, the numbers to 300000 go from host to host, the second
# half only once the file "go" exists.
numbers() {
    on "$2" qtether-rsh -n "$3" "'seq 150000; until [ -e go ]; do sleep 0.05; done; seq 150001 300000'" \
        >"$1" 2>"$1.err" &
    streams+=($!)
    await 60 grep -qx 150000 "$1"
}

assert_numbers_arrive() {
    local pid name
    touch go
    for pid in "${streams[@]}"; do wait "$pid" || fail "a stream failed:" "$(cat ./*.err)"; done
    for name; do seq 300000 | cmp - "$name"; done
}

# With a fan-out of 2 and hosts linked in this order, the leader has local2 and local3, local2 has
# local4 and local5, local3 has local6 and local7, and local4 has local8.
start_tree() {
    start_job 8 "link = { fanout = 2; $1 };"
    for i in {2..8}; do agents[i]=$(agent "local$i"); done
    assert_equal "$(parent "${agents[8]}" 3)" "${agents[4]}"
    assert_equal "$(parent "${agents[4]}" 3)" "${agents[2]}"
    assert_equal "$(parent "${agents[2]}" 3)" "$leader"
}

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
    run qtether why "${QTETHER_LOCAL_JOB%%/*}"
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

@test "a reader that never reads holds up no other task and no heartbeat" {
    start_job 2 'link = { heartbeat = "200ms"; silence = "4s"; timeout = "1s"; };'
    mkfifo pipe
    exec {unread}<>pipe
    qtether-rsh -n local2 'echo $$ >pid; exec cat /dev/zero' >pipe 2>err 3>&- &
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
