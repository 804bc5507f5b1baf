# Faults on the first hop that pass, each on a host of its own, and launch storms on bad networks.
# The storms use n8 to n11, and run while n4's execd is stopped.
# shellcheck disable=SC2016,SC2154

load first_hop

STORM=(n8 n9 n10 n11)

setup_file() {
    LAB_SLOTS=40 start_with_pair 11 || return 0
    gelab pe hooked '$round_robin'
    lab_on head qtether install gridengine --pe hooked
    DIRECT_JOB=$(launcher direct '' n{2..7})
    QRSH_JOB=$(launcher qrsh 'launch = { starter = "qrsh"; };' n{2..5})
    export DIRECT_JOB QRSH_JOB
    await 120 ge_printed "$DIRECT_JOB" ready
    await 120 ge_printed "$QRSH_JOB" ready

    from_n1 n2 'tcp dport 6445 tcp flags & psh == psh reject with tcp reset'
    from_n1 n3 'tcp dport 6445 reject with tcp reset'
    signal_daemon n4 sge_execd STOP
    signal_daemon n5 sge_execd KILL
    reset_answers n6
    lab_fault n7 input 'ip saddr 10.77.0.1 tcp dport != 6445 tcp flags == syn reject with tcp reset'
    release direct qrsh
    (sleep 70 && signal_daemon n4 sge_execd CONT) &>/dev/null 3>&- &
    for host in n2 n3 n5 n7; do await 60 test -s "$ALICE/direct.$host"; done
    sleep 5
    lab_heal n2 n3 n7
    gelab execd n5
}

teardown_file() {
    ge_stop
}

setup() {
    need_lab
}

storm_over() {
    [[ $(ge_acct "$1" | grep -c ' script ') == 40 ]]
}

# storm: 40 jobs, scheduled together, each of which runs one command on each of four hosts.
storm() {
    local job
    job=$(ge_submit -t 1-40 -pe hooked 4 -q "$(printf 'all.q@%s\n' "${STORM[@]}" | paste -sd ,)" <<'SCRIPT'
for host in $(cut -d ' ' -f 1 "$PE_HOSTFILE"); do
    qrsh -inherit "$host" "echo $SGE_TASK_ID \$(hostname) >>storm.$JOB_ID" &
done
wait
SCRIPT
    )
    await 240 storm_over "$job" || { ge_output "$job" err && false; }
    ge_output "$job" err
    refute_contains "$(ge_output "$job" err)" requeued
    assert_equal "$(ge_acct "$job" | awk '$3 != 0 || ($2 == "script" && $4 != 0)')" ""
    assert_equal "$(wc -l <"$ALICE/storm.$job") $(sort -u "$ALICE/storm.$job" | wc -l)" "160 160"
}

@test "40 jobs at once succeed under 10% packet loss" {
    for host in "${STORM[@]}"; do
        lab_fault "$host" input 'ip saddr 10.77.0.8-10.77.0.11 numgen random mod 10 == 0 counter drop'
    done
    storm
    assert_matches "$(lab_on n8 nft list ruleset)" 'counter packets [1-9][0-9]'
    lab_heal "${STORM[@]}"
}

@test "40 jobs at once succeed on slow links that are full of bulk traffic" {
    local i
    for i in 0 1 2 3; do
        lab_on "${STORM[i]}" tc qdisc add dev eth0 root tbf rate 10mbit burst 16kb latency 100ms
        peer "${STORM[i]}" sink 2049 &>/dev/null 3>&- &
    done
    for i in 0 1 2 3; do
        await 30 listening "${STORM[i]}" 2049
        peer "${STORM[i - 1]}" flood "${STORM[i]}" 2049 &>/dev/null 3>&- &
    done
    await 60 eval "lab_on n8 tc -s qdisc show dev eth0 | grep -E 'backlog [0-9]{5}|backlog [0-9]+Kb'"
    storm
    # A flood ends by itself when its sink has gone, perhaps just before its own turn.
    for i in 0 1 2 3; do signal_daemon "${STORM[i]}" python3 KILL || true; done
}

# rode_out STARTER HOST CODE: the launch said CODE at once, and then ran its command once.
rode_out() {
    await 150 grep -q ' exit ' "$ALICE/$1.$2"
    cat "$ALICE/$1.$2"
    assert_matches "$(said "$1" "$2")" "^qtether: $2: $3: .*exit 0$"
    assert_equal "$(grep -cx "$2" "$ALICE/$1.ran")" 1
}

@test "5 s of resets on execd's port are ridden out" {
    rode_out direct n2 connection-reset
    rode_out qrsh n2 connection-reset
}

@test "5 s of refusals on execd's port are ridden out" {
    rode_out direct n3 connect-refused
    rode_out qrsh n3 connect-refused
}

@test "a restart of execd is ridden out" {
    grep -v '|using ' "$LAB_DIR/spool/execd/n5/messages"
    rode_out direct n5 connect-refused
    rode_out qrsh n5 connect-refused
}

@test "a reset of execd's answer costs nothing" {
    assert_equal "$(said direct n6)" "exit 0"
    assert_equal "$(grep -cx n6 "$ALICE/direct.ran")" 1
    assert_matches "$(lab_on n1 nft list ruleset)" 'counter packets [1-9]'
}

@test "5 s of refusals on the shepherd's port are ridden out" {
    rode_out direct n7 connect-refused
}

@test "an execd that is stopped for 70 s is waited for" {
    rode_out direct n4 daemon-stalled
    rode_out qrsh n4 daemon-stalled
}

# first_hops HOST: the local port of each connection that an rsh session holds there.
first_hops() {
    lab_on "$1" ss -Htnp state established | awk '/qtether-rsh-ses/ { sub(/.*:/, "", $3); print $3 }'
}

@test "linked agents outlive a reset of their first hops, and no task has failed" {
    local ports port
    ports=$(first_hops n2)
    assert_equal "$(wc -l <<<"$ports")" 2
    for port in $ports; do lab_on n2 ss -K state established "sport = :$port" >/dev/null; done
    assert_equal "$(first_hops n2)" ""
    touch "$ALICE"/{direct,qrsh}.end
    ge_wait "$DIRECT_JOB"
    assert_equal "$job_status $job_out" "0 $(printf '%s\n' ready 'done' n{2..7})"
    assert_equal "$(ge_acct "$DIRECT_JOB" | awk '$3 != 0')" ""
    ge_wait "$QRSH_JOB"
    assert_equal "$job_status $job_out" "0 $(printf '%s\n' ready 'done' n{2..5})"
    assert_no_processes
}
