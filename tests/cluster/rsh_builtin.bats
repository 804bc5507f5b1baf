#!/usr/bin/env bats
# A site that has "builtin", then the hooks, and then the rsh pair. Stock builtin says what is right.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine

# at_terminal QRSH_ARGS...: what alice sees of a shell at a terminal.
at_terminal() {
    lab_on head -u alice TERM=vt100 timeout 180 python3 - qrsh -now n -pty y "$@" <"$BATS_TEST_DIRNAME/typist.py"
}

# Without a terminal on our side. builtin hangs up at the end of its input, so there is none.
redirected() {
    lab_on head -u alice bash -c 'mkfifo "idle.$$"; exec timeout 120 qrsh -now n -pty y "$0" <>"idle.$$"' \
        'tty | tr -d 0-9; echo err >&2; sleep 1; exit 3' >"$LAB_DIR/stdout" || echo "status $?"
    od -c "$LAB_DIR/stdout"
}

with_other_group() {
    lab_on head setpriv --reuid alice --regid bob --clear-groups env HOME="$LAB_DIR/home/alice" \
        timeout 120 qrsh -now n -nostdin 'id -gn; id -Gn 2>/dev/null | sed "s/ 5[01][0-9]\{3\}//"; sleep 1'
}

setup_file() {
    ge_start 2 builtin || return 0
    gelab set execd_params USE_QSUB_GID=true
    at_terminal bash --norc -i >"$LAB_DIR/stock.terminal"
    redirected >"$LAB_DIR/stock.redirected"
    with_other_group >"$LAB_DIR/stock.group"
    lab_on head qtether install gridengine --pe rr
}

teardown_file() { ge_stop; }
setup() { need_lab; }

# A shell in a parallel job that launches on both hosts, and in which no task fails.
parallel_shell() {
    run -0 at_terminal -v 'WORK=qtether run -n 5 sh -c "! (: </dev/tty) 2>&- && ! test -t 1"' -pe rr 5 bash --norc -i
    job=$(<"$LAB_DIR/home/alice/job-id")
    await 60 ge_ended "$job"
    assert_one_task_a_host "$job"
    assert_equal "$output" "$(<"$LAB_DIR/stock.terminal")"
}

with_pair() {
    [[ $(ge qconf -sconf) != *qtether-rsh-daemon* ]] || return 0
    lab_on head qtether install gridengine --rsh --force
    gelab sync
}

@test "with builtin and the hooks, a parallel job with a terminal gives a shell and lives" {
    assert_equal "$(<"$LAB_DIR/stock.terminal")" \
        "$(printf '%s\n' 'vt100 31 97' 'work 0' '40 120' 'interrupted 130' 'stopped 148' 'exit 6' 'restored True')"
    parallel_shell
}

@test "with the pair, a terminal has its size, Ctrl-C and Ctrl-Z" {
    with_pair
    assert_equal "$(at_terminal bash --norc -i)" "$(<"$LAB_DIR/stock.terminal")"
    assert_equal "$(redirected)" "$(<"$LAB_DIR/stock.redirected")"
    parallel_shell
}

@test "with the pair, a terminal's input can end, and a killed qrsh hangs it up" {
    with_pair
    run -0 lab_on head -u alice bash -c 'printf "a\nb" | timeout 120 qrsh -now n -pty y "wc -c"'
    assert_matches "$output" '3$'
    run lab_on head -u alice bash -c 'mkfifo keys
        qrsh -now n -pty y "touch waits; exec bash --norc -i" <>keys &
        until [ -e waits ]; do sleep 0.1; done
        kill $!; wait'
    assert_no_processes
}

@test "with the pair, USE_QSUB_GID holds, and sshd's PAM stack denies nobody" {
    with_pair
    echo 'account required pam_deny.so' >"$LAB_DIR/deny"
    echo 'UsePAM yes' >"$LAB_DIR/with-pam"
    for host in n1 n2; do
        lab_on "$host" sh -c 'mount --bind deny /etc/pam.d/sshd && mount --bind with-pam /etc/ssh/sshd_config'
    done
    assert_matches "$(<"$LAB_DIR/stock.group")" '^bob'
    assert_equal "$(with_other_group)" "$(<"$LAB_DIR/stock.group")"
}
