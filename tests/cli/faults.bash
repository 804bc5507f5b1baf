# Streams and a tree for faults.bats and stalls.bats to break.
# shellcheck disable=SC2016,SC2034

# shellcheck source=tests/cli/job.bash
. "$(dirname "${BASH_SOURCE[0]}")/job.bash"

# stream HOST: in the background, a task that leaves a daemon and writes for ever. Sets shim, task
# and daemon. Its stderr goes to the file err.
stream() {
    QTETHER_LOCAL_JOB=$(<job) qtether-rsh -n "$1" 'setsid sleep 600 >/dev/null 2>&1 & echo $$ $! >pids.tmp; mv pids.tmp pids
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
