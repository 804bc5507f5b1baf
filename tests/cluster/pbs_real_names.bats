#!/usr/bin/env bats
# A real OpenPBS whose hosts have long qualified names, and whose server knows the short ones.
# Needs PBS_EXEC.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/pbs
load ../lab/pbs_cases

DOMAIN=high-performance-computing.faculty-of-natural-sciences.university.example

setup_file() { LAB_DOMAIN=$DOMAIN pbs_start 2; }
teardown_file() { pbs_stop; }
setup() { need_pbs; }

@test "a long job id is whole" {
    case_a_long_job_id_is_whole
}

@test "pbsnodes is asked by the name that it knows" {
    job_id=$(pbs_submit <<<'tail -n 1 $PBS_NODEFILE; await_file stopped; qtether-rsh n2 hostname')
    await 60 pbs_printed "$job_id" "^n2.$DOMAIN\$"
    kill -STOP "$(mom_pid n2)"
    touch "$JOB_HOME/$job_id.stopped"
    await 30 pbs_printed "$job_id" daemon-stalled err
    kill -CONT "$(mom_pid n2)"
    pbs_wait "$job_id"
    assert_matches "$job_err" "; pbsnodes says (free|job-busy)"
}
