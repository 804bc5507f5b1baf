# Which starter is used, and what the start hook does about a host that stays missing.
# shellcheck disable=SC2016,SC2154

load first_hop

setup_file() {
    ge_start 4 || return 0
    cp "$BATS_TEST_DIRNAME/peer.py" "$LAB_DIR"
    gelab pe hooked 1
    gelab pe loose '$round_robin' control_slaves FALSE
    gelab pe tight '$round_robin' job_is_first_task TRUE
    lab_on head qtether install gridengine --pe hooked
    cat >"$LAB_DIR/starters" <<'SCRIPT'
for host in n2 n3; do
    qtether-rsh $host hostname
    pgrep -f "^[^ ]*/qrsh -inherit .* $host " >/dev/null && echo qrsh || echo direct
done | xargs
SCRIPT
}

teardown_file() {
    ge_stop
}

setup() {
    need_lab
}

teardown() {
    [[ -n $LAB_OBSTACLE ]] || lab_heal
}

THREE=(3 -masterq all.q@n1 -q 'all.q@n[1-3]')
HOOKED=(-pe hooked "${THREE[@]}")

# assert_starters EXPECTED QSUB_ARGS...
assert_starters() {
    ge_job "${HOOKED[@]}" "${@:2}" <"$LAB_DIR/starters"
    assert_equal "$job_out" "$1"
    assert_one_task_a_host "$job_id"
}

@test "no task is asked for until a change of rsh_daemon has settled" {
    local job
    gelab set execd_params "QTETHER_RSH_SETTLES=$(($(date +%s) + 900))"
    job=$(ge_submit "${HOOKED[@]}" <<<'echo ran')
    await 120 grep -q 'rsh_daemon has just been changed; waiting' "$ALICE/job.$job.err"
    assert_equal "$(lab_processes n2 n3)" ""
    ge qdel "$job"
    await 90 gone "$job"
    gelab set execd_params none
}

@test "in the seconds after the pair is installed, starts wait until every execd has it" {
    assert_starters "n2 qrsh n3 qrsh"
    gelab set load_report_time 0:0:4
    lab_on head qtether install gridengine "${RSH[@]}"
    assert_starters "n2 direct n3 direct"
}

@test "the setting forces the real qrsh" {
    assert_starters "n2 qrsh n3 qrsh" -v "$(settings qrsh 'launch = { starter = "qrsh"; };')"
}

@test "a qconf that stops at one host does not decide another's starter" {
    local qconf=/usr/lib/gridengine/qconf
    mkdir "$LAB_DIR/real"
    lab_on head cp "$qconf" "$LAB_DIR/real"
    printf '#!/bin/bash\n[[ $* != *n3,* ]] && exec %q "$@"\n' "$LAB_DIR/real/qconf" >"$LAB_DIR/stops"
    chmod 755 "$LAB_DIR/stops"
    lab_on n1 mount --bind "$LAB_DIR/stops" "$LAB_DIR/sge/bin/lx-amd64/qconf"
    ge_job -pe rr "${THREE[@]}" <<<"qtether wrap bash $LAB_DIR/starters"
    lab_on n1 umount "$LAB_DIR/sge/bin/lx-amd64/qconf"
    assert_equal "$job_out" "n2 direct n3 qrsh"
}

@test "an array task is started under its own number" {
    ge_job "${HOOKED[@]}" -t 7 <<<'qtether-rsh n2 "echo \$SGE_JOB_SPOOL_DIR"'
    assert_matches "$job_out" "/$job_id.7/1.n2$"
}

@test "neither starter hangs up while execd is writing" {
    run -1 grep -r 'got pipe error' "$LAB_DIR"/spool/execd/*/messages
}

@test "strangers on the call-back port cost the launch nothing" {
    local job port
    job=$(launcher strangers '' n2)
    await 60 ge_printed "$job" ready
    lab_fault n2 output 'ip daddr 10.77.0.1 tcp flags == syn drop'
    release strangers
    await 60 grep -q callback-blocked "$ALICE/strangers.n2"
    port=$(grep -oP 'reached 10.77.0.1:\K[0-9]+' "$ALICE/strangers.n2" | head -n 1)
    head -c 5000000 /dev/zero | tr '\0' 0 | peer n3 -u bob say n1 "$port"
    printf '1:\33[2J\0' | peer n3 -u bob say n1 "$port"
    printf '0:9:/u:/s:n3\0' | peer n3 -u bob say n1 "$port"
    printf '0:6445:/u:/s:n2\0' | peer n3 -u bob say n1 "$port"
    lab_heal n2
    touch "$ALICE/strangers.end"
    ge_wait "$job"
    said strangers n2
    assert_matches "$(said strangers n2)" 'exit 0$'
    refute_contains "$(said strangers n2)" $'\33'
    assert_equal "$job_status $(<"$ALICE/strangers.ran")" "0 n2"
    assert_one_task_a_host "$job"
}

@test "a refusal names control_slaves at once, or points at the slots" {
    ge_job -pe loose "${THREE[@]}" <<<'qtether wrap qtether-rsh -inherit n2 true'
    assert_matches "$job_err" "^qtether: n2: task-refused: .*control_slaves"
    assert_equal "$job_status $(grep -c task-refused <<<"$job_err")" "255 1"

    ge_job -pe tight "${THREE[@]}" -v "$(settings short 'launch = { timeout = "3s"; };')" <<'SCRIPT'
qrsh -inherit n2 'touch busy; until [ -e free ]; do sleep 0.1; done' &
until [ -e busy ]; do sleep 0.1; done
qtether wrap qtether-rsh n2 true
touch free; wait
qtether wrap qtether-rsh n2 hostname
SCRIPT
    assert_matches "$job_err" "qtether: n2: task-refused: .*slots"
    assert_equal "$job_out" n2
}

in_error() {
    [[ $(ge qstat -u alice | awk -v job="$1" '$1 == job { print $5 }') == E* ]]
}

gone() {
    ! ge qstat -j "$1"
}

# Grid Engine never gives a requeued job one of its former slave hosts, so each run uses up one.
@test "on request a missing host requeues the job once, then puts it in error, and never the queue" {
    local job
    lab_fault n1 output 'tcp dport 6445 reject with tcp reset'
    job=$(ge_submit -pe hooked 2 -masterq all.q@n1 -v "$(settings short 'launch = { timeout = "3s"; on_failure = "requeue"; };')" <<<'echo ran')
    await 120 in_error "$job"
    run ge_output "$job" err
    assert_matches "$output" "connect-refused: .*is requeued.*connect-refused: .*is put in error.*bars it from these slave hosts, also after qmod -cj"
    assert_equal "$(grep -c requeued <<<"$output")" 1
    assert_equal "$(ge_output "$job")" ""
    assert_equal "$(ge qselect -qs E 2>/dev/null)" ""
    assert_no_processes

    lab_heal
    run ge qmod -cj "$job" # exits 1 also when it works
    assert_contains "$output" "cleared error state"
    await 120 gone "$job"
    assert_equal "$(ge_output "$job")" ran
}

@test "by default the job runs without the missing host" {
    from_n1 n3 'tcp dport 6445 reject with tcp reset'
    ge_job "${HOOKED[@]}" -v "$(settings go 'launch = { timeout = "3s"; };')" \
        <<<'qtether-rsh n2 hostname'
    assert_equal "$job_status $job_out" "0 n2"
    assert_contains "$job_err" "n3: connect-refused"
}

@test "the script does not wait for a late host, and a job that ends first leaves no failed task" {
    local job
    lab_fault n1 input 'ip saddr 10.77.0.3 tcp flags == syn drop' # the shepherd's call back
    job=$(ge_submit "${HOOKED[@]}" <<<'qtether-rsh n1 true && qtether-rsh n2 hostname')
    await 60 test -d "$LAB_DIR/spool/execd/n3/active_jobs/$job.1/1.n3"
    await 60 ge_printed "$job" n2
    await 60 grep -q 'job exited' "$LAB_DIR/spool/execd/n1/active_jobs/$job.1/trace"
    lab_heal
    ge_wait "$job"
    assert_equal "$(ge_acct "$job" | cut -d ' ' -f 1,3,4 | sort | xargs)" 'n1 0 0 n2 0 0 n3 0 0'
    assert_matches "$(lab_on head -u alice qtether why "$job" | head -n 1)" "^Job $job succeeded"
    refute_contains "$(lab_on head -u alice qtether why "$job")" agent-died
    assert_no_processes
}

@test "the stop hook gives up on a start hook that is held up" {
    from_n1 n3 'tcp dport 6445 reject with tcp reset'
    ge_job "${HOOKED[@]}" -v "$(settings held 'launch = { timeout = "15s"; };')" \
        <<<'qtether-rsh n1 true && kill -STOP $(pgrep -x qtether-pe-hook)'
    signal_daemon n1 qtether-pe-hook CONT
    assert_equal "$job_status" 0
    assert_contains "$job_err" 'the script has ended; waiting up to launch.timeout'
    assert_no_processes
}

@test "the hosts are linked although the start hook's exit hangs up its terminal" {
    gelab pe by-hand 1 stop_proc_args "$QTETHER_PREFIX/libexec/qtether/qtether-pe-hook stop"
    cc -shared -fPIC -o "$ALICE/slow_setsid.so" "$BATS_TEST_DIRNAME/slow_setsid.c"
    ge_job -pe by-hand "${THREE[@]}" -v HOOK="$QTETHER_PREFIX/libexec/qtether/qtether-pe-hook" <<'JOB'
python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' env LD_PRELOAD="$HOME/slow_setsid.so" "$HOOK" start >&2
for _ in $(seq 600); do
    states=$(qtether status --json | jq -r '.hosts[1:][].state' | xargs)
    [ "$states" != 'up up' ] || break
    sleep 0.1
done
echo "$states"
JOB
    assert_equal "$job_out" 'up up'
}

@test "the hook stops retrying when the job is deleted" {
    local job jobs=() choice
    from_n1 n3 'tcp dport 6445 reject with tcp reset'
    for choice in error continue; do
        jobs+=("$(ge_submit "${HOOKED[@]}" \
            -v "$(settings $choice "launch = { timeout = \"1h\"; on_failure = \"$choice\"; };")" <<<'echo ran')")
    done
    for job in "${jobs[@]}"; do await 60 grep -q connect-refused "$ALICE/job.$job.err"; done
    await 60 ge_printed "${jobs[1]}" ran
    ge qdel "${jobs[@]}"
    for job in "${jobs[@]}"; do await 90 gone "$job"; done
    assert_contains "$(ge_output "${jobs[0]}" err)" "deleted"
    assert_equal "$(ge_output "${jobs[0]}")" ""
    assert_equal "$(ge qselect -qs E 2>/dev/null)" ""
    assert_no_processes
}

@test "a host whose own configuration says builtin gets the real qrsh" {
    echo 'rsh_daemon builtin' >"$LAB_DIR/n3"
    ge qconf -Aconf "$LAB_DIR/n3"
    gelab sync
    assert_starters "n2 direct n3 qrsh"

    ge_job -pe rr "${THREE[@]}" -v "$(settings direct 'launch = { starter = "direct"; };')" \
        <<<'qtether wrap qtether-rsh n3 true; echo alive'
    assert_contains "$job_err" "n3: version-mismatch: launch.starter is \"direct\", but"
    assert_equal "$job_out" alive
    ge qconf -dconf n3
    gelab sync
}

@test "in the seconds after the pair is removed, starts wait until no execd has it" {
    lab_on head qtether uninstall gridengine --rsh 3>&- &
    await 60 eval "ge qconf -sconf | grep -E '^rsh_daemon +builtin'"
    assert_starters "n2 qrsh n3 qrsh"
    wait $!
}
