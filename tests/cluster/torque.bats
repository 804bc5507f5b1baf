#!/usr/bin/env bats
# Jobs on a real Torque with five MoMs, none of which can run ssh. Needs QTETHER_TEST_TORQUE.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/torque
load ../lab/pbs_cases
load farm

setup_file() {
    pbs_start 5
    [[ ! -d $JOB_HOME ]] || "$LAB_TOOLS/../mpi/build" "$JOB_HOME/mpi"
    [[ ! -d $JOB_HOME ]] || moms >"$LAB_DIR/moms"
}

teardown_file() { pbs_stop; }
setup() { need_pbs; }
teardown() { [[ -n ${BATS_TEST_SKIPPED-}${moms_were_killed-} ]] || assert_equal "$(moms)" "$(<"$LAB_DIR/moms")"; }

@test "launches give output, status and signals, whatever link.fanout is" {
    case_launches
}

@test "both MPIs run under wrap and under run, job after job" {
    for _ in {1..8}; do
        pbs_job <<'JOB'
export LD_LIBRARY_PATH=$HOME/mpi/lib OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none
qtether wrap mpirun.openmpi -x LD_LIBRARY_PATH mpi/allreduce.openmpi
qtether wrap mpirun.mpich mpi/hello.mpich | wc -l
qtether run mpi/allreduce.openmpi
qtether run mpi/hello.mpich | wc -l
JOB
        sum='sum 55 on n1 n1 n2 n2 n3 n3 n4 n4 n5 n5'
        assert_equal "$job_out$job_err" "$sum"$'\n10\n'"$sum"$'\n10'
    done
    assert_no_processes
}

@test "a farm uses every host, and pbsdsh still works beside the agents" {
    pbs_job <<'JOB'
for _ in {1..10}; do echo 'hostname | tee -a began; until [ $(wc -l <began) = 10 ]; do sleep 0.1; done'; done >tasks
qtether farm --quiet tasks | sort -u | paste -sd' '
pbsdsh -u /bin/sh -c 'hostname >>"$0"' "$PWD/visited"; echo "status $?"
sort visited | paste -sd' '
qtether run -w n5 -n 1 hostname
JOB
    assert_equal "$job_out$job_err" $'n1 n2 n3 n4 n5\nstatus 0\nn1 n2 n3 n4 n5\nn5'
}

@test "a farm submits blocks that fit the queue, and replaces one that is deleted" {
    enter_directory
    lab_on head qmgr -c 'set queue workq resources_max.walltime=00:10:00'
    { repeat 4 "$GATE; echo \$QTETHER_TASK_ID" && repeat 196 'printenv QTETHER_TASK_ID'; } >tasks
    submit -- --scheduler pbs --max-blocks 1 --block-slots 4 tasks
    await 120 has_slots 4 4
    says 'blocks ask for 10m00s'
    first=$(lab_on head qselect -u alice -s R)
    pbs_delete "$first"
    await 120 says "block $first has ended"
    await 120 has_slots 4 4
    touch go
    finish
    assert_equal "$status" 0
    assert_each_once out 200
    assert_no_processes
}

@test "doctor passes outside a job and inside one" {
    run -0 lab_on head -u alice qtether doctor
    assert_matches "$output" 'ok +tm-library .*libtorque.*ok +daemon'
    pbs_job <<<'qtether doctor >/dev/null; echo $?'
    assert_equal "$job_out" 0
}

@test "nothing is left after qdel" {
    case_nothing_is_left_after_qdel
}

@test "a killed agent is named, and its processes are swept up" {
    case_a_killed_agent_is_named_and_swept_up_after
}

@test "a host that does not share the home directory is named" {
    pbs_job <<<'HOME=/tmp qtether-rsh n2 hostname; echo $?'
    assert_equal "$job_out" 255
    assert_contains "$job_err" 'n2: callback-blocked: its agent cannot hand in its key'
}

# The hosts stay broken, so this comes last.
@test "a stopped and a killed MoM are named" {
    moms_were_killed=1
    job_id=$(pbs_submit <<<'qtether-rsh n1 echo begun; await_file stopped; qtether-rsh n3 hostname; await_file killed; qtether-rsh n2 hostname')
    await 60 pbs_printed "$job_id" begun
    kill -STOP "$(mom_pid n3)"
    touch "$JOB_HOME/$job_id.stopped"
    await 30 pbs_printed "$job_id" '^qtether: n3: daemon-stalled: pbs_mom accepted .*pbsnodes says' err
    kill -CONT "$(mom_pid n3)"
    await 60 pbs_printed "$job_id" '^n3$'
    kill -KILL "$(mom_pid n2)"
    touch "$JOB_HOME/$job_id.killed"
    await 30 pbs_printed "$job_id" '^qtether: n2: connect-refused: .*pbs_mom on 10.77.0.2:15002' err
}
