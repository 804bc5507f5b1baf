# Helpers for the tests of qtether farm on local hosts.

# shellcheck source=tests/lab/common.bash
. "$(dirname "${BASH_SOURCE[0]}")/../lab/common.bash"

setup() {
    export HOME=$BATS_TEST_TMPDIR
    cd "$HOME" || return
}

teardown() {
    [[ -z ${stopped-} ]] || kill -CONT "$stopped" 2>/dev/null || true
    [[ -z ${farm-} ]] || { kill "$farm" && finish; } 2>/dev/null || true
}

# on HOSTS ARGS...: qtether farm on these local hosts.
on() {
    timeout -k 5 120 qtether farm --local-hosts "$@" 3>&-
}

# start HOSTS ARGS...: the same in the background, with its pid in $farm and its output in files.
start() {
    env --default-signal qtether farm --local-hosts "$@" >out 2>err 3>&- &
    farm=$!
}

# finish: wait for that farm, and set status.
# shellcheck disable=SC2034
finish() {
    await 90 gone "$farm"
    wait "$farm" && status=0 || status=$?
    farm=
    cat err
}

# none_runs PID_FILE: whether all those processes are gone.
none_runs() {
    local pid
    while read -r pid; do gone "$pid" || return; done <"$1"
}

# GATE is a command that waits until the test creates the file "go".
# shellcheck disable=SC2034
GATE='until [ -e go ]; do sleep 0.1; done'
