#!/usr/bin/env bats
# MoMs that die, hang or are cut off, on a real OpenPBS. Needs PBS_EXEC.
# After a MoM is restarted, PBS can take over five minutes to start the next job on it.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/pbs
load ../lab/pbs_cases

setup_file() { pbs_start 5; }
teardown_file() { pbs_stop; }
setup() { need_pbs; }

@test "a host that cannot reach the first host is named" {
    job_id=$(pbs_submit <<<'echo begun; await_file broken; qtether-rsh n2 hostname & qtether-rsh n3 hostname; wait')
    await 300 pbs_printed "$job_id" begun
    lab_fault n2 output 'ip daddr 10.77.0.1 tcp flags & (syn | ack) == syn drop'
    lab_fault n3 output 'ip daddr 10.77.0.1 tcp flags & (syn | ack) == syn reject with tcp reset'
    touch "$JOB_HOME/$job_id.broken"
    await 15 pbs_printed "$job_id" '^qtether: n2: daemon-stalled: .*pbsnodes says' err
    await 15 pbs_printed "$job_id" '^qtether: n3: callback-blocked: ' err
    lab_heal
    pbs_wait "$job_id"
    assert_equal "$(sort <<<"$job_out")" $'begun\nn2\nn3'
}

@test "a stopped MoM on the sender, and a stopped pbs_comm, are told from a fault of the host" {
    job_id=$(pbs_submit <<<'qtether-rsh n1 echo begun; await_file mom; qtether-rsh n2 hostname; await_file comm; qtether-rsh n3 hostname')
    await 300 pbs_printed "$job_id" begun
    kill -STOP "$(mom_pid n1)"
    touch "$JOB_HOME/$job_id.mom"
    await 30 pbs_printed "$job_id" "^qtether: n2: daemon-stalled: the sender's own MoM, on n1, is silent" err
    kill -CONT "$(mom_pid n1)"
    await 60 pbs_printed "$job_id" '^n2$'

    kill -STOP "$(daemon_pid head pbs_comm)"
    touch "$JOB_HOME/$job_id.comm"
    await 30 pbs_printed "$job_id" '^qtether: n3: daemon-stalled: pbs_mom answers on .* but not to the request' err
    kill -CONT "$(daemon_pid head pbs_comm)"
    pbs_wait "$job_id"
    assert_equal "$job_out" $'begun\nn2\nn3'
}

@test "launches go through once a stopped and a cut-off MoM are back, and a restarted one is asked again" {
    case_launches_go_through_once_the_faults_pass
}

# The hosts stay broken, so this comes last.
@test "a killed, a stopped and a cut-off MoM are named within 15 s, and other hosts still serve" {
    start_faulty_job 'launch = { timeout = "20s"; };'
    echo "# named after $named_after s" >&3
    ((named_after < 15))
    for host in n2 n3 n4; do
        await 60 pbs_printed "$job_id" "^$host ended 255"
        assert_matches "$(pbs_output "$job_id" $host)" "step: +tm_spawn, from n1.*task: +not started.*pbsnodes $host"
    done

    run lab_on head -u alice qtether why "${job_id%%.*}"
    for words in 'n2: connect-refused' 'n3: daemon-stalled' 'n4: connect-timeout'; do
        assert_contains "$output" "$words"
    done
}
