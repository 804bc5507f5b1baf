#!/usr/bin/env bats
# A MoM that is killed under a running job, on a real OpenPBS. Needs PBS_EXEC.
# It has a lab of its own, since PBS can take over five minutes to start the next job there.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/pbs

setup_file() { pbs_start 2; }
teardown_file() { pbs_stop; }
setup() { need_pbs; }

@test "a linked host needs nothing of its MoM" {
    job_id=$(pbs_submit <<<'qtether-rsh n2 echo linked; await_file killed; qtether-rsh n2 hostname; await_file back')
    await 60 pbs_printed "$job_id" linked
    kill -KILL "$(mom_pid n2)"
    touch "$JOB_HOME/$job_id.killed"
    await 60 pbs_printed "$job_id" '^n2$'
    mom_restart n2
    touch "$JOB_HOME/$job_id.back"
    pbs_wait "$job_id"
    assert_no_processes
}
