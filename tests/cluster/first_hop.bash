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

# settings NAME TEXT: write a settings file, and print the qsub option's value that names it.
settings() {
    echo "$2" >"$LAB_DIR/$1.conf"
    echo "QTETHER_CONFIG=$LAB_DIR/$1.conf"
}

# launcher NAME SETTINGS HOST...: submit a job on n1 and the HOSTs, and print its number. It says
# "ready" once it has a leader. After release NAME it launches on all HOSTs at once, and writes to
# NAME.HOST each line of that launch, and last "exit STATUS", after the milliseconds gone by.
launcher() {
    local name=$1 variable queues
    variable=$(settings "$name" "$2")
    shift 2
    queues=$(printf ',all.q@%s' "$@")
    cat >"$LAB_DIR/$name.sh" <<SCRIPT
now() { echo \$((\${EPOCHREALTIME/[.,]/} / 1000)); }
qtether-rsh n1 echo ready
until [ -e $name.go ]; do sleep 0.1; done
for host in $*; do
    began=\$(now)
    { qtether-rsh \$host "hostname >>$name.ran" 2>&1; echo "exit \$?"; } |
        while IFS= read -r line; do echo "\$((\$(now) - began)) \$line"; done >$name.\$host &
done
wait
echo done
until [ -e $name.end ]; do sleep 0.1; done
for host in $*; do qtether-rsh \$host hostname; done
SCRIPT
    ge_submit -v "$variable" -pe rr $(($# + 1)) -masterq all.q@n1 -q "all.q@n1$queues" \
        <<<"qtether wrap bash $LAB_DIR/$name.sh"
}

# release NAME...
release() {
    local name
    for name; do touch "$ALICE/$name.go"; done
}

# said NAME HOST: the lines of that launch, without their times.
said() {
    cut -d ' ' -f 2- "$ALICE/$1.$2"
}

# signal_daemon HOST PROGRAM SIGNAL
signal_daemon() {
    local pid
    pid=$(lab_on "$1" pgrep -d ' ' -x "$2") && lab_on "$1" bash -c "kill -$3 $pid"
}

# from_n1 HOST RULE: a fault on what HOST receives from n1.
from_n1() {
    lab_fault "$1" input "ip saddr 10.77.0.1 $2"
}

# reset_answers HOST: execd's answer to a task request reaches n1 as a reset. Of execd's messages
# only the answer to the greeting has a length that does not begin with 9.
reset_answers() {
    lab_fault n1 input "ip saddr 10.77.0.${1#n} tcp sport 6445 @th,336,8 0x39 counter tcp flags set 0x14"
}

# edit_hosts HOST SED_SCRIPT: in place, since the file is a mount point.
edit_hosts() {
    local text
    text=$(sed "$2" "$LAB_DIR/host/$1/hosts")
    echo "$text" >"$LAB_DIR/host/$1/hosts"
}
