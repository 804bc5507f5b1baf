#!/usr/bin/env bats
# qtether doctor against real faults, and against each setting that it warns of.
# shellcheck disable=SC2154

load ../lab/gridengine
load site

setup_file() { ge_start 8 builtin || return 0; }
teardown_file() { ge_stop; }
setup() { need_lab; }

execd_of() {
    local pid
    for pid in $(ip netns pids "$LAB_NAME.$1"); do
        [[ $(cat "/proc/$pid/comm" 2>/dev/null) != sge_execd ]] || echo "$pid"
    done
}

no_execd_on() {
    [[ -z $(execd_of "$1") ]]
}

# A change that only qmaster needs to know of: set_conf NAME <LINES.
set_conf() {
    cat >"$LAB_DIR/$1"
    ge qconf -Mconf "$LAB_DIR/$1" || ge qconf -Aconf "$LAB_DIR/$1"
}

set_global() {
    lab_on head SGE_SINGLE_LINE=1 qconf -sconf | sed "s|^rsh_command .*|rsh_command $1|; s|^rsh_daemon .*|rsh_daemon $2|" |
        set_conf global
}

@test "a healthy cluster passes, hosts share lines, and no execd is disturbed" {
    run -0 lab_on head -u alice qtether doctor
    assert_matches "$output" 'ok +daemon +n\[1-8\]: execd answers'
    assert_matches "$output" 'ok +clock +n\[1-8\]'
    assert_matches "$output" 'note +first-hop +n\[1-8\]: is builtin'
    # All of the lab's hosts see one spool directory, as they do where it is on NFS.
    assert_matches "$output" 'warning +spool +n\[1-8\]: .* other hosts see'
    assert_contains "$output" "Failures: 0."
    assert_equal "$(find "$LAB_DIR"/spool/execd/*/active_jobs -mindepth 1)" ""
    # An execd that logs a commlib error then holds back its jobs' reports.
    run -1 grep -E 'commlib error|Reconnected' "$LAB_DIR"/spool/execd/*/messages
}

@test "a burst is counted for each named host, and goes to execution hosts only" {
    doctor --burst 12 'n[1-2]' head
    assert_equal "$(jq -c '[.findings[] | select(.connections) | [.subject, .connections]]' <<<"$json")" \
        '[["n1",12],["n2",12]]'
    assert_contains "$found" "failure scheduler head: is not an execution host"
}

@test "a burst shows an execd that turns connections away under load" {
    lab_fault n1 input 'tcp dport 6445 tcp flags syn limit rate over 1/minute burst 8 packets reject with tcp reset'
    doctor --burst 20 n1
    lab_heal n1
    assert_contains "$found" "ok daemon n1"
    assert_matches "$found" "warning burst n1: of 20 connections at once 1[0-9] failed"
    assert_contains "$found" "failure burst n1: connect-refused"
}

@test "when every host fails alike, the report points at the sender" {
    lab_fault head output 'tcp dport 6445 reject with tcp reset'
    run -1 lab_on head -u alice qtether doctor
    lab_heal head
    assert_contains "$output" "qtether: n[1-8]: connect-refused: "
    assert_contains "$output" "likely: the fault is at the sender, head"
}

@test "PEs that cause trouble are named" {
    gelab pe loose "\$round_robin" control_slaves FALSE
    gelab pe first "\$fill_up" job_is_first_task TRUE
    gelab pe smp "\$pe_slots" control_slaves FALSE
    doctor n1
    assert_contains "$found" "warning control-slaves loose: "
    assert_contains "$found" "warning job-is-first-task first: "
    assert_equal "$(grep -cE '^warning (control|job)' <<<"$found")" 2
}

@test "ssh without the additional group, a host that overrides it, and a local spool are told apart" {
    set_global /usr/bin/ssh '/usr/sbin/sshd -i'
    printf '%s\n' 'rsh_daemon builtin' 'execd_spool_dir /tmp/spool' | set_conf n2
    doctor n1 n2
    ge qconf -dconf n2
    set_global builtin builtin
    assert_contains "$found" "warning additional-group n1: "
    assert_contains "$found" "failure first-hop n2: rsh_daemon is builtin"
    assert_contains "$found" "warning spool n1"
    refute_contains "$found" "spool n2"
}

@test "MUNGE down is a failure only where the rsh pair needs it" {
    [[ ${LAB_SECURITY-} != munge ]] || skip "qconf needs it too"
    lab_on head mv /run/munge /run/munge.away
    doctor n1
    assert_contains "$found" "note munge -: "
    set_global "$QTETHER_PREFIX"/libexec/qtether/qtether-rsh-{command,daemon}
    doctor n1
    set_global builtin builtin
    lab_on head mv /run/munge.away /run/munge
    assert_contains "$found" "failure munge -: "
    assert_contains "$found" "ok first-hop n1: is the rsh pair"
}

slow_the_clock() {
    cc -D_GNU_SOURCE -shared -fPIC -o "$LAB_DIR/slow_clock.so" "$BATS_TEST_DIRNAME/slow_clock.c"
    kill -KILL "$(execd_of "$1")"
    await 30 no_execd_on "$1"
    lab_on "$1" LD_PRELOAD="$LAB_DIR/slow_clock.so" /usr/lib/gridengine/sge_execd </dev/null &>/dev/null 3>&- &
    await 30 lab_on head qping -info "$1" 6445 execd 1
}

# replay_qping HOST SECONDS: qping answers as on Open Cluster Scheduler 9.1.4, whose execd does not
# start with slow_clock.c. HOST's clock is off by so much.
replay_qping() {
    install /dev/stdin "$LAB_DIR/qping" <<END
#!/bin/bash
[[ " \$* " == *" $1 "* ]] && off=$2 || off=0
printf '%s\n' '2026-12-31 10:58:18.176788:' 'SIRM version:             0.1' \\
    "start time:               2026-12-31 10:56:15.000000 (\$((EPOCHSECONDS + off - 123))000000)" \\
    'run time [s]:             123' 'messages in read buffer:  0'
END
    lab_on head mount --bind "$LAB_DIR/qping" /usr/lib/gridengine/qping
}

@test "a start time in microseconds gives the right clock" {
    replay_qping n2 300
    doctor n1 n2
    lab_on head umount /usr/lib/gridengine/qping
    assert_contains "$found" "ok clock n1"
    assert_matches "$found" "failure clock n2: is (29.|30.) s ahead"
}

# This one leaves the lab broken.
@test "seven faults at once each get their own host and code, and the healthy host is not blamed" {
    local hosts
    if is_ocs; then replay_qping n8 -600; else slow_the_clock n8; fi

    lab_fault n2 input tcp dport 6445 drop
    lab_fault n3 input tcp dport 6445 reject with tcp reset
    kill -STOP "$(execd_of n4)"
    lab_fault n5 input tcp dport 6445 meta length gt 1000 drop
    hosts=$(sed '/ n6$/d; s/^.* n7$/10.77.0.1 n7/' "$LAB_DIR/host/head/hosts")
    echo "$hosts" >"$LAB_DIR/host/head/hosts"
    doctor
    assert_equal "$status" 1
    assert_equal "$(jq -r '.findings[] | select(.level == "failure") | "\(.subject) \(.report.code // .check)"' <<<"$json" | sort)" \
        "$(printf '%s\n' 'n2 connect-timeout' 'n3 connect-refused' 'n4 daemon-stalled' 'n5 large-packets-lost' \
            'n6 name-unresolved' 'n7 name-mismatch' 'n8 clock')"
    assert_matches "$found" "failure clock n8: is (59.|60.) s behind"
    assert_contains "$found" "ok daemon n1"
}
