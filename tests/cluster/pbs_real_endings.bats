#!/usr/bin/env bats
# How qtether why tells each way in which a job ends, on a real OpenPBS. Needs PBS_EXEC.
# shellcheck disable=SC2016,SC2154

load ../lab/pbs
load ../lab/syslog

setup_file() {
    pbs_start 2
    [[ -d $JOB_HOME ]] || return 0
    start_syslog n1
    for host in n1 n2; do
        echo '$enforce mem' >>"$LAB_DIR/host/$host/spool/pbs/mom_priv/config"
        kill -HUP "$(mom_pid "$host")"
    done
}

teardown_file() { pbs_stop; }
setup() { need_pbs; }

submit() { pbs_submit -l "select=ncpus=1:host=n1${EACH-}+ncpus=1:host=n2${EACH-}" "$@"; }
says() { assert_matches "$(lab_on head -u alice qtether why "${1%%.*}" | head -n 1)" "^Job $1 $2"; }

# assert_ending JOB KIND_IN_SYSLOG EXTENDED_REGEX
assert_ending() {
    pbs_wait "$1"
    says "$1" "$3"
    assert_contains "$(grep "event=job-end job=$1 " "$LAB_DIR/syslog")" " verdict=$2 "
}

@test "a success and a rank's signal are told" {
    assert_ending "$(submit <<<'qtether run true')" ended 'succeeded after .*; linking 2 hosts took '
    job=$(submit <<<'qtether run --kill-on-fail sh -c "[ \$QTETHER_RANK = 0 ] || kill -SEGV \$\$; sleep 600"')
    assert_ending "$job" failed 'failed: step 1 .*: rank 1 on n2: killed by signal 11 '
}

@test "-c replaces the OMP_NUM_THREADS of PBS, and not the user's; steps lists both" {
    pbs_job -l select=1:ncpus=2 <<<'qtether run -c 1 -n 1 printenv OMP_NUM_THREADS
        OMP_NUM_THREADS=7 qtether run -c 1 -n 1 printenv OMP_NUM_THREADS'
    assert_equal "$job_out" $'1\n7'
    assert_equal "$(lab_on head -u alice qtether steps --json "${job_id%%.*}" | jq -c '[.steps[].status]')" '[0,0]'
}

@test "walltime is named with its value" {
    job=$(submit -l walltime=5 <<<'qtether run sleep 600')
    assert_ending "$job" time-limit 'was killed at its time limit \(walltime=00:00:05\)'
}

@test "mem is named with its value, the peak and who held it" {
    job=$(EACH=:mem=100mb submit <<<'qtether run -w n1 sh -c "for i in 1 2 3 4 5; do
        python3 -c \"import time; m = bytearray(60 << 20); time.sleep(600)\" & done; wait"')
    assert_ending "$job" out-of-memory 'was killed at its memory limit \(mem=200mb\).*its peak was .*rank 0 of step 1 .* on n1'
}

@test "root sees a running job from any host, and its deletion says by whom" {
    job=$(submit <<<'qtether run sh -c "echo begun; sleep 600"')
    await 300 pbs_printed "$job" begun
    for host in head n1 n2; do
        assert_equal "$(lab_on "$host" qtether status --json "${job%%.*}" | jq -c '[.uid, .steps[0].ranks]')" '[42001,2]'
    done
    pbs_delete "$job"
    assert_ending "$job" deleted 'was deleted by root '
}

@test "a job that waits gets the scheduler's reason and the check of its request" {
    job=$(pbs_submit -l select=9:ncpus=1 -l place=scatter <<<true)
    await 60 says "$job" 'is waiting: .*Not enough total nodes'
    assert_contains "$(lab_on head -u alice qtether why "$job")" 'check of its request: the job could never run'
    pbs_delete "$job"
}
