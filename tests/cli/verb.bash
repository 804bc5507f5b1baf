# Helpers for the tests of a verb that takes --local-hosts. Set VERB to it and to its usual options.

# shellcheck source=tests/lab/common.bash
. "$(dirname "${BASH_SOURCE[0]}")/../lab/common.bash"

setup() {
    export HOME=$BATS_TEST_TMPDIR
    cd "$HOME" || return
}

# on HOSTS ARGS...: the verb on these local hosts.
on() {
    timeout -k 5 120 qtether "${VERB[@]}" --local-hosts "$@" 3>&-
}

# start HOSTS ARGS...: the same in the background, with its pid in $started and its output in files.
start() {
    env --default-signal qtether "${VERB[@]}" --local-hosts "$@" >out 2>err 3>&- &
    started=$!
}

# finish: wait for that one, and set status.
# shellcheck disable=SC2034
finish() {
    await 90 gone "$started"
    wait "$started" && status=0 || status=$?
    started=
    cat err
}
