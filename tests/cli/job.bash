# Helpers for tests that act on a running job of local hosts.
# shellcheck disable=SC2016,SC2034

# shellcheck source=tests/lab/common.bash
. "$(dirname "${BASH_SOURCE[0]}")/../lab/common.bash"

setup() {
    export HOME=$BATS_TEST_TMPDIR
    cd "$HOME" || return
    stopped=()
}

teardown() {
    ((${#stopped[@]} == 0)) || kill -CONT "${stopped[@]}" 2>/dev/null || true
    [[ -z ${job-} ]] || end_job
}

# start_job HOSTS [SETTINGS]: sets its id, and the pids job, leader and keeper.
start_job() {
    echo "${2-}" >settings
    QTETHER_CONFIG=$PWD/settings qtether wrap --local-hosts "$1" \
        sh -c 'echo "$QTETHER_LOCAL_JOB" >job.tmp; mv job.tmp job; exec sleep 600' 3>&- &
    job=$!
    await 60 test -e job
    id=$(cut -d/ -f1 job)
    leader=$(parent "$(agent local1)" 3)
    keeper=$(parent "$leader")
}

end_job() {
    kill "$job" 2>/dev/null || true
    job=
    await 60 gone "$keeper"
}

# inside CMD...: run CMD as a process of the job.
inside() {
    QTETHER_LOCAL_JOB=$(<job) timeout 120 "$@" 3>&-
}

# on HOST CMD...
on() {
    inside qtether-rsh -n "$@"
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

# stop PID...: until the test ends.
stop() {
    stopped+=("$@")
    kill -STOP "$@"
}
