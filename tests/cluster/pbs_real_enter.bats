#!/usr/bin/env bats
# Entering a job, qtether alloc and GPUs, on a real OpenPBS. Needs PBS_EXEC.
# shellcheck disable=SC2016,SC2034,SC2154

load ../lab/pbs
load ../lab/entering

ALLOC=(-l select=ncpus=2:mpiprocs=2:host=n1+ncpus=2:mpiprocs=2:host=n2) ID_VARIABLE=PBS_JOBID
NEVER=(-h) NEVER_BECAUSE="it is held"

setup_file() { pbs_start 2; }
teardown_file() { pbs_stop; }
setup() { need_pbs; }

submit() { pbs_submit; }
delete() { pbs_delete "$1"; }
queue_is_empty() { [[ -z $(lab_on head qstat) ]]; }

@test "only the owner enters a running job" { case_only_the_owner_enters; }
@test "a guest waits for a running job to start qtether, but not for ever" { case_guest_waits_for_the_job_to_start_qtether; }
@test "a terminal in a job survives a broken connection" { case_terminal_survives_a_broken_connection; }
@test "a guest is told that its job was deleted" { case_guest_is_told_of_a_deletion; }
@test "the login host's display reaches the job's hosts" { case_display_is_forwarded; }
@test "alloc runs a command or a shell as the job's script" { case_alloc_runs_a_command_as_the_script; }
@test "alloc says why it waits, and leaves no job however it ends" { case_alloc_leaves_no_job; }

@test "a step inside a rank has all of that rank's CPUs" {
    pbs_job -l select=1:ncpus=2 <<<'qtether run -c 2 qtether run printenv QTETHER_SIZE'
    assert_equal "$(xargs <<<"$job_out")$job_err" '2 2'
}

# The hook itself needs real GPUs, so the test writes the files that it would.
@test "each host's GPUs are those of the cgroups hook there, and none that came with the job" {
    show='qtether run --gpus-per-task 1 sh -c "echo \$(hostname):\$CUDA_VISIBLE_DEVICES" | sort'
    job=$(pbs_submit "${ALLOC[@]}" -v CUDA_VISIBLE_DEVICES=0 <<<"$show; echo refused; await_file granted; $show")
    await 120 pbs_printed "$job" refused
    printf 'CUDA_VISIBLE_DEVICES=GPU-a,GPU-b\nCUDA_DEVICE_ORDER=PCI_BUS_ID' >"$LAB_DIR/host/n1/spool/pbs/aux/$job.env"
    printf 'CUDA_VISIBLE_DEVICES=GPU-c\nCUDA_DEVICE_ORDER=PCI_BUS_ID' >"$LAB_DIR/host/n2/spool/pbs/aux/$job.env"
    touch "$JOB_HOME/$job.granted"
    pbs_wait "$job"
    assert_equal "$(xargs <<<"$job_out")" 'refused n1:GPU-a n1:GPU-b n2:GPU-c'
    assert_contains "$job_err" 'n1: CUDA_VISIBLE_DEVICES came with the job'
    job=$(pbs_submit "${ALLOC[@]}" <<<'export CUDA_VISIBLE_DEVICES=0; exec qtether run -n 1 --gpus-per-task 1 true')
    pbs_wait "$job"
    assert_contains "$job_err" "find the job's GPUs: the job has none"
}
