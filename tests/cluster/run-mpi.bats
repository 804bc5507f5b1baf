#!/usr/bin/env bats
# qtether run on Grid Engine: Debian's MPIs without mpirun, on 8 hosts.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load run

setup_file() {
    ge_start 8 || return 0
    command -v mpicc.openmpi mpicc.mpich >/dev/null || return 0
    build_collectives openmpi mpicc.openmpi
    build_collectives mpich mpicc.mpich
    build_dynamic dynamic.openmpi mpicc.openmpi
    gelab on head qtether install gridengine --pe rr --pe fill
    gelab sync
}

teardown_file() {
    ge_stop
}

setup() {
    need_lab
    need_commands mpicc.openmpi mpicc.mpich
}

# Debian's MPICH 4.0 often hangs in MPI_Finalize under any launcher once hosts have exchanged
# messages, so its step is ended when the result is there.
RUN='#!/bin/bash
export OMPI_MCA_mpi_yield_when_idle=1
cp "$PE_HOSTFILE" hosts
both() {
    rm -f openmpi.$1 mpich.$1
    qtether run "${@:2}" ./openmpi >openmpi.$1 || exit
    qtether run "${@:2}" ./mpich >mpich.$1 &
    until grep -qs ^sum mpich.$1 || ! kill -0 $!; do sleep 0.1; done
    kill $!; wait
}
'

assert_both_rules() {
    assert_equal "$job_status" 0
    for mpi in openmpi mpich; do
        assert_collectives $mpi round_robin
        assert_collectives $mpi fill_up
    done
    assert_one_task_a_host "$job_id"
}

@test "32 ranks on 8 hosts get their collectives right, with both MPIs under both rules" {
    job_id=$(ge_submit -pe rr 32 <<<"$RUN both round_robin; both fill_up --rule fill_up")
    ge_wait "$job_id" 600
    assert_equal "$(cut -d' ' -f2 "$LAB_DIR/home/alice/hosts" | xargs)" "4 4 4 4 4 4 4 4"
    assert_both_rules
}

@test "so do ranks on uneven slots" {
    gelab queue uneven.q n1,n2,n3,n4 slots '1,[n2=3],[n3=2]'
    ge_job -q uneven.q -pe fill 7 <<<"$RUN both fill_up; both round_robin --rule round_robin"
    assert_equal "$(cut -d' ' -f2 "$LAB_DIR/home/alice/hosts" | sort | xargs)" "1 1 2 3"
    assert_both_rules
}

@test "MPI_Abort, a dead rank and a missing one end the step, and the job goes on" {
    ge_job -q all.q@n1,all.q@n2 -pe rr 2 <<'END'
for mpi in openmpi mpich; do
    qtether run -w n2 -n 1 ./$mpi >/dev/null; echo $?
    qtether run ./$mpi abort 1; echo $?
    qtether run ./$mpi crash 1; echo $?
    qtether run ./$mpi : true; echo $?
done 2>&1 | grep -E '^[0-9]+$|^qtether: rank 1'
awk 'NR == 2 { print $1 }' "$PE_HOSTFILE" >&2
END
    local rank="qtether: rank 1 on $job_err:"
    local each="0
$rank called MPI_Abort with code 17
17
$rank killed by signal 9 (Killed)
137
$rank exited without reaching the barrier in MPI_Init
1"
    assert_equal "$job_out" "$each"$'\n'"$each"
    assert_one_task_a_host "$job_id"
    assert_no_processes
}

@test "mpi4py's pool and Open MPI's spawns take the job's other hosts" {
    install -m 644 "$LAB_TOOLS/../mpi/pool.py" "$LAB_DIR/home/alice"
    ge_job -q all.q@n1,all.q@n2,all.q@n3 -pe rr 3 <<'END'
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
qtether run -n 1 /usr/bin/python3 pool.py
qtether run -n 1 sh -ec './dynamic.openmpi names; ./dynamic.openmpi spawn 2' >spawned
grep -v ^child spawned
awk '/^child/ { print $NF }' spawned | sort -u | wc -l
qtether run -n 1 ./dynamic.openmpi spawn 2 abort >/dev/null; echo $?
END
    assert_equal "$(xargs <<<"$job_out")" \
        "2470 from 2 workers accept sum 3 unpublished universe 3 spawn sum 6 spawn sum 6 2 17"
    assert_matches "$job_err" "qtether: rank 1 of spawn 1 on n[1-3]: called MPI_Abort with code 17"
    assert_one_task_a_host "$job_id"
    assert_no_processes
}
