# Helpers for the tests of qtether run on local hosts.

VERB=(run)

# shellcheck source=tests/cli/verb.bash
. "$(dirname "${BASH_SOURCE[0]}")/verb.bash"

# in_job HOSTS SCRIPT: run SCRIPT under bash -e in one job of local hosts.
in_job() {
    timeout -k 5 120 qtether wrap --local-hosts "$1" bash -ec "$2" 3>&-
}

# sorted TEXT: its lines in order, joined by commas.
sorted() {
    sort <<<"$1" | paste -sd,
}
