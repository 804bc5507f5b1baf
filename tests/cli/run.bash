# Helpers for the tests of qtether run on local hosts.

# shellcheck source=tests/lab/common.bash
. "$(dirname "${BASH_SOURCE[0]}")/../lab/common.bash"

setup() {
    export HOME=$BATS_TEST_TMPDIR
    cd "$HOME" || return
}

# on HOSTS ARGS...: qtether run on these local hosts.
on() {
    timeout -k 5 120 qtether run --local-hosts "$@" 3>&-
}

# start HOSTS ARGS...: the same in the background, with its pid in $step and its output in files.
start() {
    env --default-signal qtether run --local-hosts "$@" >out 2>err 3>&- &
    step=$!
}

# finish: wait for that step, and set status.
# shellcheck disable=SC2034
finish() {
    await 60 gone "$step"
    wait "$step" && status=0 || status=$?
}

# in_job HOSTS SCRIPT: run SCRIPT under bash -e in one job of local hosts.
in_job() {
    timeout -k 5 120 qtether wrap --local-hosts "$1" bash -ec "$2" 3>&-
}

# sorted TEXT: its lines in order, joined by commas.
sorted() {
    sort <<<"$1" | paste -sd,
}
