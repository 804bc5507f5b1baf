#!/usr/bin/env bats
# Entering a job, qtether alloc, interactive jobs and GPUs, on a real Grid Engine with no sshd.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load ../lab/gridengine
load ../lab/entering

ALLOC=(-pe rr 4 -q all.q -masterq all.q@n1) ID_VARIABLE=JOB_ID
NEVER=(-pe rr 2 -q off.q -w n) NEVER_BECAUSE='.*disabled'

setup_file() {
    ge_start 2 builtin || return 0
    printf '#!/bin/bash\n[[ $HOSTNAME == n1 ]] && ids=2,3 || ids=5\nexport CUDA_VISIBLE_DEVICES=$ids\n%s\n' \
        '[[ $1 != *" "* ]] || exec sh -c "$*"; exec "$@"' | install -m 755 /dev/stdin "$LAB_DIR/gpu-starter"
    gelab pe tether '$round_robin'
    gelab queue gpu.q n1,n2 starter_method "$LAB_DIR/gpu-starter" seq_no 1
    gelab queue off.q n1,n2 seq_no 2
    ge qmod -d off.q
    lab_on head qtether install gridengine --pe tether
}

teardown_file() { ge_stop; }
setup() { need_lab; }
teardown() { [[ -n ${LAB_OBSTACLE-} || -n ${BATS_TEST_COMPLETED-} ]] || { lab_heal n1 && ge qdel -u '*'; } || true; }

submit() { ge_submit "${ALLOC[@]}"; }
delete() { ge qdel "$1"; }
queue_is_empty() { [[ -z $(ge qstat -u '*') ]]; }

@test "only the owner enters a running job" { case_only_the_owner_enters; }
@test "a guest waits for a running job to start qtether, but not for ever" { case_guest_waits_for_the_job_to_start_qtether; }
@test "a terminal in a job survives a broken connection" { case_terminal_survives_a_broken_connection; }
@test "a guest is told that its job was deleted" { case_guest_is_told_of_a_deletion; }
@test "the login host's display reaches the job's hosts" { case_display_is_forwarded; }
@test "alloc runs a command or a shell as the job's script" { case_alloc_runs_a_command_as_the_script; }
@test "alloc says why it waits, and leaves no job however it ends" { case_alloc_leaves_no_job; }

@test "alloc does the same in a PE with the hooks, and the job has the command's status" {
    ALLOC[1]=tether
    case_alloc_runs_a_command_as_the_script
    run -3 alice qtether alloc -- sh -c 'echo $JOB_ID; exit 3'
    ge_wait "${lines[0]}"
    assert_equal "$job_status" 3
}

@test "what a guest runs is accounted to the job, whose hooks alone have started qtether" {
    job=$(ge_submit -pe tether 4 -q all.q -masterq all.q@n1 <<<'echo up; until [ -e done ]; do sleep 0.2; done')
    await 120 ge_printed "$job" up
    run -1 alice qtether run --job "$job" -N 2 sh -c 'id -G; python3 -c "import time
while time.process_time() < 1: pass"; false'
    assert_equal "$(grep -cE '^42001 5[0-9]{4}$' <<<"$output")" 2
    touch "$ALICE/done"
    ge_wait "$job"
    assert_equal "$(ge_acct "$job" | awk '$2 != "script" && $5 >= 1 { print $1 }' | sort | xargs)" 'n1 n2'
    assert_matches "$(alice qtether why "$job" | head -n 1)" "^Job $job succeeded"
}

@test "run, farm and the shims find the job of qlogin and of qrsh without a command" {
    # Open Cluster Scheduler does give that shell the job's variables.
    cat >"$ALICE/work" <<END
[[ \${JOB_ID:+set} == '$(! is_ocs || echo set)' ]] && [[ \$($QTETHER_PREFIX/bin/qtether run hostname | sort | xargs) == 'n1 n1 n2 n2' ]] &&
    [[ \$($SHIMS/ssh n2 printenv QTETHER_HOST) == n2 && \$($SHIMS/qrsh -inherit -nostdin n2 printenv QTETHER_HOST) == n2 ]] &&
    yes 'touch farm.\$(hostname); until [ -e farm.n1 -a -e farm.n2 ]; do sleep 0.1; done' | head -n 4 |
    $QTETHER_PREFIX/bin/qtether farm - && rm farm.n?
END
    echo "export WORK='. ~/work' SGE_ROOT=$LAB_DIR/sge $(grep '^SGE_.*PORT' "$LAB_DIR/env" | xargs)" >"$ALICE/.bash_profile"
    for command in qlogin qrsh; do
        run -0 at_terminal '' $command -now n "${ALLOC[@]}"
        assert_equal "${lines[1]}" 'work 0'
        await 120 queue_is_empty
    done
    rm "$ALICE/.bash_profile"
    assert_no_processes
}

@test "each host's GPUs are those that the site gave it, and none that came with the job" {
    show='qtether run --gpus-per-task 1 sh -c "echo \$(hostname):\$CUDA_VISIBLE_DEVICES" | sort'
    for pe in rr tether; do
        ge_job -pe $pe 4 -q gpu.q -masterq gpu.q@n1 -v CUDA_VISIBLE_DEVICES=0,1 <<<"$show"
        assert_equal "$(xargs <<<"$job_out")" 'n1:2 n1:3 n2:5'
    done
    ge_job "${ALLOC[@]}" -v CUDA_VISIBLE_DEVICES=0 <<<"$show"
    assert_equal "$job_out$job_err" "qtether: find the job's GPUs: n1: CUDA_VISIBLE_DEVICES came with the job, by qsub -v or -V, and is no grant"
    own='export CUDA_VISIBLE_DEVICES=0,1; exec qtether run -n 1 --gpus-per-task 2 printenv CUDA_VISIBLE_DEVICES'
    ge_job "${ALLOC[@]}" <<<"$own"
    assert_contains "$job_out$job_err" "find the job's GPUs: the job has none"
    ge_job -pe rr 4 -q gpu.q -masterq gpu.q@n1 <<<"$own"
    assert_equal "$job_out" 2,3
}

@test "a rank's GPUs do not go with its launches to another host" {
    ge_job -pe rr 4 -q gpu.q -masterq gpu.q@n1 <<'END'
qtether run -n 1 -w n1 --gpus-per-task 1 sh -c 'for host in n1 n2; do
    qtether run -n 1 -w $host printenv CUDA_VISIBLE_DEVICES; qtether-rsh -n $host printenv CUDA_VISIBLE_DEVICES; done'
END
    assert_equal "$(xargs <<<"$job_out")" '2 2 5 5'
}
