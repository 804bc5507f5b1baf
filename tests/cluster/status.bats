#!/usr/bin/env bats
# qtether status, why, doctor --job and the syslog lines, on a real Grid Engine with the rsh pair.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load ../lab/syslog

setup_file() {
    ge_start 3 || return 0
    gelab pe tether "\$round_robin"
    lab_on head qtether install gridengine --pe tether "${RSH[@]}"
    gelab sync
    export ALICE=$LAB_DIR/home/alice
    lab_on head -u alice mkdir -p .config/qtether
}

teardown_file() { ge_stop; }
setup() { need_lab; }

teardown() {
    [[ -z ${LAB_OBSTACLE-} ]] || return 0
    lab_heal
    rm -f "$ALICE/.config/qtether/qtether.conf"
    ge qdel -u alice &>/dev/null || true
    assert_no_processes
    rm -f "$ALICE"/.local/state/qtether/*
}

settings() {
    echo "$1" >"$ALICE/.config/qtether/qtether.conf"
}

alice() {
    lab_on head -u alice qtether "$@"
}

# look JOB JQ_CONDITION: the status from the login host, for await.
look() {
    alice status --json "$1" >"$BATS_TEST_TMPDIR/status" && jq -e "$2" "$BATS_TEST_TMPDIR/status"
}

shows() {
    assert_matches "$("${@:2}" 2>&1)" "$1"
}

@test "doctor --job reports on a real job from end to end, and leaves nothing" {
    run alice doctor --job
    if is_ocs; then assert_contains "$output" 'Failures: 1.'; else assert_equal "$status" 0; fi # for the pair
    assert_matches "$output" 'ok +task +n\[1-3\]: '
    assert_matches "$output" 'ok +additional-group +n\[1-3\]: '
    assert_matches "$output" 'ok +munge +n\[1-3\]: '
    assert_matches "$output" 'ok +job +job [0-9]+ ran and ended'
    # The first job after an install can be retried while the hosts take up the rsh pair.
    kept_for='"event":"retry"'
    ! is_ocs || kept_for='"status":1' # a failed job keeps its log
    assert_equal "$(grep -rL "$kept_for" "$ALICE/.local/state/qtether" --exclude='.pruned*' --exclude='*.qtjob')" ""
}

@test "doctor --job says why its job cannot start, and deletes it" {
    run -1 alice doctor --job --pe absent
    assert_matches "$output" 'failure +job +no job was submitted: .*absent'
    gelab set min_uid 1000
    run -1 lab_on head qtether doctor --job
    assert_matches "$output" 'no job was submitted: .*minimum user id.*fix: run this as a user'
    ge qmod -d all.q
    echo -ext >"$ALICE/.sge_qstat"
    run alice doctor --job --wait 3s
    rm "$ALICE/.sge_qstat"
    ge qmod -e all.q
    assert_equal "$status" 1
    assert_matches "$output" 'failure +job +job [0-9]+ had not ended after .*, and was deleted: .*because it is disabled'
    assert_equal "$(ge qstat -u alice)" ""
}

@test "from the login host, status shows a task on a hung file system and a host that is cut off" {
    settings 'link = { heartbeat = "200ms"; silence = "4s"; };'
    hang_filesystem n2 /tmp/hung
    job=$(ge_submit -pe tether 3 -masterq all.q@n1 <<<'qtether-rsh -n n2 "cat /tmp/hung/file; true" & sleep 600')
    await 120 look "$job" '.hosts[] | select(.host == "n2").tasks[0] | .state == "blocked"'
    await 60 shows 'n2 +[0-9]+ +blocked .* FUSE: [a-z]+ \(pid [0-9]+\) is in ' alice status "$job"
    run -125 lab_on head -u bob qtether status "$job"

    lab_fault n3 input ip saddr 10.77.0.1 drop
    await 60 shows 'No answer from n3\.' alice status "$job"
    await 60 look "$job" '[.hosts[] | select(.answered | not) | [.host, .report.code]] == [["n3", "link-lost"]]'
    lab_heal n3
    await 60 look "$job" 'all(.hosts[]; .answered) and any(.hosts[]; .link.reconnects > 0)'
    await 60 shows $'Trouble that passed:\n(.*\n)?qtether: n3: link-lost: ' alice why "$job"
}

@test "a job of one host can be seen from the login host too" {
    job=$(ge_submit <<<'qtether wrap qtether-rsh -n localhost sleep 600')
    await 120 look "$job" '.hosts[0].tasks[0].state == "sleeping"'
}

# Until then, a job logs its wait for the pair as a retry on every host.
pair_has_settled() {
    (($(ge qconf -sconf | grep -oP 'QTETHER_RSH_SETTLES=\K[0-9]+') < EPOCHSECONDS))
}

@test "a lasting fault reaches doctor --job, why and syslog" {
    await 60 pair_has_settled
    settings 'launch = { timeout = "8s"; on_failure = "error"; };'
    for host in n1 n2 n3; do start_syslog $host; done
    for host in n1 n2; do lab_fault $host output ip daddr 10.77.0.3 tcp dport 6445 reject with tcp reset; done
    for host in n1 n2; do ge_submit -pe tether 3 -masterq all.q@$host <<<true; done
    ge qconf -mattr queue seq_no '0,[n3=9]' all.q
    ge qconf -ssconf | sed 's/^queue_sort_method.*/queue_sort_method seqno/' >"$LAB_DIR/sconf"
    ge qconf -Msconf "$LAB_DIR/sconf"

    run -1 alice doctor --job
    assert_contains "$output" "qtether: n3: connect-refused: "
    assert_matches "$output" 'failure +job +job [0-9]+ went into error'
    await 60 shows 'One host: n3 is the target' alice why
    await 60 shows 'connect-refused +3 +[0-9]+ +3 .* n3' alice why
    await 60 shows '^3$' grep -cE 'qtether\[[0-9]+\]: host=n3 code=connect-refused event=host-failed from=n[12] job=[0-9]+ uid=42001 ' "$LAB_DIR/syslog"
    refute_contains "$(<"$LAB_DIR/syslog")" event=retry
}

@test "doctor --job gives the cause of a requeue, even if the next run goes well" {
    settings 'launch = { timeout = "3s"; on_failure = "requeue"; };'
    for host in n1 n2 n3; do lab_fault $host output tcp dport 6445 reject with tcp reset; done
    {
        await 120 grep -r host-failed "$ALICE/.local/state/qtether"
        lab_heal
    } 3>&- &
    run -1 alice doctor --job
    wait $!
    assert_matches "$output" 'qtether: n[][0-9,-]+: connect-refused: '
}

@test "a hung state directory holds up neither a launch nor the job's end" {
    for host in n1 n2 n3; do hang_filesystem $host "$ALICE/.local/state"; done
    ge_job -pe tether 3 <<<'qtether run -n 3 hostname | sort | xargs'
    assert_equal "$job_status $job_out" "0 n1 n2 n3"
}
