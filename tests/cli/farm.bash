# Helpers for the tests of qtether farm on local hosts.

# So that a machine that is slow, or short of memory, adds no line to the output.
VERB=(farm --progress 1h --min-free 0)

# shellcheck source=tests/cli/verb.bash
. "$(dirname "${BASH_SOURCE[0]}")/verb.bash"

teardown() {
    [[ -z ${stopped-} ]] || kill -CONT "$stopped" 2>/dev/null || true
    [[ -z ${started-} ]] || { kill "$started" && finish; } 2>/dev/null || true
    [[ -z ${cgroup-} ]] || await 60 rmdir "$cgroup"
}

# none_runs PID_FILE: whether all those processes are gone.
none_runs() {
    local pid
    while read -r pid; do gone "$pid" || return; done <"$1"
}

# GATE is a command that waits until the test creates the file "go".
# shellcheck disable=SC2034
GATE='until [ -e go ]; do sleep 0.1; done'
