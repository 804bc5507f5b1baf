# Lasting faults on the first hop, each on a host of its own. Two jobs meet them all at once, one
# with each starter; the tests read what those jobs said.
# Runs alone: on a starved machine healthy hosts do stall, and are reported.
# shellcheck disable=SC2154

load first_hop

TIMEOUT_MS=14000
MODE=${LAB_SECURITY:-none}
BOTH=(n{2..13} n15)
DIRECT_ONLY=(n14 n{16..20})

make_faults() {
    from_n1 n3 'tcp dport 6445 drop'
    signal_daemon n4 sge_execd STOP
    lab_on n5 ip link set eth0 down
    from_n1 n6 'meta length > 1400 drop'
    from_n1 n8 'tcp dport 6445 meta length > 400 reject with tcp reset'
    signal_daemon n9 sge_execd KILL
    edit_hosts n1 '/ n10$/d; s/.* n11$/10.77.0.21 n11/'
    lab_on n12 mount --bind -o ro "$LAB_DIR/spool/execd/n12/jobs"{,}
    signal_daemon n13 sge_execd KILL
    await 30 eval '! listening n13 6445'
    peer n13 babble 6445 &>/dev/null 3>&- &
    await 30 listening n13 6445
    lab_fault n1 input 'ip saddr 10.77.0.14 tcp flags == syn drop'
    signal_daemon n15 munged KILL
    reset_answers n16
    lab_on n17 mount --bind /dev/null "$LIBEXEC/qtether-keeper"
    printf '#!/bin/sh\necho qtether-agent 999 key x\n' >"$LAB_DIR/future"
    chmod +x "$LAB_DIR/future"
    lab_on n18 mount --bind "$LAB_DIR/future" "$LIBEXEC/qtether-keeper"
    lab_fault n19 output 'ip daddr 10.77.0.1 meta skuid != 0 tcp flags == syn reject with tcp reset'
    signal_daemon n20 munged KILL
    head -c 128 /dev/urandom | lab_on n20 sh -c 'umask 077; cat >/run/munge/other.key'
    lab_on n20 munged --force --key-file=/run/munge/other.key --log-file=/run/munge/log \
        --seed-file=/run/munge/seed &>/dev/null 3>&-
}

setup_file() {
    local timeout="timeout = \"${TIMEOUT_MS}ms\";" direct qrsh
    start_with_pair 21 || return 0
    edit_hosts n7 '/ n1$/d'
    direct=$(launcher direct "launch = { $timeout starter = \"direct\"; };" "${BOTH[@]}" "${DIRECT_ONLY[@]}")
    qrsh=$(launcher qrsh "launch = { $timeout starter = \"qrsh\"; };" "${BOTH[@]}")
    await 120 ge_printed "$direct" ready
    await 120 ge_printed "$qrsh" ready
    make_faults
    release direct qrsh
    await 120 ge_printed "$direct" '^done'
    await 120 ge_printed "$qrsh" '^done'
    export DIRECT_JOB=$direct
}

teardown_file() {
    ge_stop
}

setup() {
    need_lab
}

# named STARTER HOST CODE PART...: the launch named HOST and CODE within 10 s, named no other, and
# ended by the deadline, give or take a loaded machine, with a report that holds each PART.
named() {
    local file=$ALICE/$1.$2 text first last part
    cat "$file"
    text=$(said "$1" "$2")
    read -r first _ <"$file"
    last=$(tail -n 1 "$file")
    assert_matches "$text" "^qtether: $2: $3: "
    assert_equal "$(grep '^qtether: ' <<<"$text" | grep -v "^qtether: $2: $3: ")" ""
    ((first <= 10000)) || fail "the first line came after $first ms"
    ((${last%% *} <= TIMEOUT_MS + 5000)) || fail "the report came after ${last%% *} ms"
    assert_equal "${last#* }" "exit 255"
    for part in 'task:   not started' "${@:4}"; do assert_contains "$text" "$part"; done
}

both_name() {
    named direct "$@"
    named qrsh "$@"
}

@test "healthy hosts are not blamed, nor one whose every answer is reset" {
    assert_equal "$(said direct n2)" "exit 0"
    assert_equal "$(said qrsh n2)" "exit 0"
    assert_equal "$(said direct n16)" "exit 0"
    [[ $MODE == tls ]] || # where the rule cannot see which packet is the answer
        assert_matches "$(lab_on n1 nft list ruleset)" 'counter packets [1-9]'
    assert_equal "$(sort "$ALICE/direct.ran")" $'n16\nn2'
    assert_equal "$(<"$ALICE/qrsh.ran")" n2
}

@test "dropped SYNs are connect-timeout, and a second host says that it gets through" {
    both_name n3 connect-timeout "no answer to SYN from execd on 10.77.0.3:6445" "has no such trouble"
}

@test "a stopped execd is daemon-stalled" {
    [[ $MODE == tls ]] && first=TLS || first=commlib
    both_name n4 daemon-stalled "$first handshake, from n1 (10.77.0.1)" "qping -info n4 6445 execd 1"
}

@test "a link that is down is host-unreachable" {
    both_name n5 host-unreachable "No route to host"
}

@test "dropped full-sized packets are large-packets-lost" {
    both_name n6 large-packets-lost "small packets reach execd"
}

@test "a target that cannot resolve the sender is name-mismatch, with both views and no retry" {
    both_name n7 name-mismatch "n1 is 10.77.0.1" "execd says: " "1 attempt in"
}

@test "a reset request is connection-reset" {
    named direct n8 connection-reset "step:   task request"
    named qrsh n8 connection-reset
}

@test "a dead execd is connect-refused, and a second host says the same" {
    both_name n9 connect-refused "sees the same"
}

@test "a target that the sender cannot resolve is name-unresolved, with no retry" {
    both_name n10 name-unresolved "1 attempt in"
}

@test "a wrong address for the name is name-mismatch" {
    both_name n11 name-mismatch "10.77.0.21" "the address of n21"
}

@test "a read-only spool is task-refused" {
    both_name n12 task-refused "spool directory"
}

@test "another program on execd's port is quoted" {
    [[ $MODE == tls ]] && words='the TLS handshake failed' || words='got "HTTP/1.0 400 ?[2Jxxx'
    both_name n13 unknown "$words"
}

@test "a dropped call back is callback-blocked, and no second task is asked for" {
    named direct n14 callback-blocked "execd accepted task 1.n14" "1 attempt in"
}

@test "munged that is down, or has another key, is auth-failed" {
    if [[ $MODE == munge ]]; then
        both_name n15 auth-failed "execd dropped the request"
        named direct n20 auth-failed "execd dropped the request"
    else
        both_name n15 auth-failed "rsh_daemon refused: MUNGE: "
        named direct n20 auth-failed "Invalid credential" "1 attempt in"
    fi
}

@test "a host without qtether is agent-missing, and one with another protocol version-mismatch" {
    named direct n17 agent-missing "1 attempt in"
    named direct n18 version-mismatch "1 attempt in"
}

@test "an agent that cannot call its parent is link-blocked" {
    named direct n19 link-blocked "10.77.0.1"
}

@test "the event log has each failure" {
    run lab_on head -u alice qtether why "$DIRECT_JOB"
    assert_contains "$output" large-packets-lost
    assert_contains "$output" callback-blocked
}
