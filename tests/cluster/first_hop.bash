# Helpers for the tests of the first hop.

# shellcheck source=tests/lab/gridengine.bash
. "$BATS_TEST_DIRNAME/../lab/gridengine.bash"

LIBEXEC=$QTETHER_PREFIX/libexec/qtether
export ALICE=$LAB_DIR/home/alice

# start_with_pair N: a lab of N hosts that has the rsh pair and no ssh.
start_with_pair() {
    ge_start "$1" || return 1
    gelab no-ssh
    gelab transport "$LIBEXEC/qtether-rsh-command" "$LIBEXEC/qtether-rsh-daemon"
    cp "$BATS_TEST_DIRNAME/peer.py" "$LAB_DIR"
}

# peer HOST [-u USER] VERB ARGS...: run peer.py there.
peer() {
    local host=$1 as=()
    shift
    [[ $1 != -u ]] || { as=(-u "$2") && shift 2; }
    lab_on "$host" "${as[@]}" python3 "$LAB_DIR/peer.py" "$@"
}

# listening HOST PORT
listening() {
    [[ -n $(lab_on "$1" ss -Hltn "sport = :$2") ]]
}
