#!/usr/bin/env bats
# Open MPI 5 and MPICH 5, through qtether run and through their own mpirun. Debian has neither, so
# QTETHER_TEST_OPENMPI5 and QTETHER_TEST_MPICH5 name their prefixes; docs/testing.md says how.
# shellcheck disable=SC2016,SC2154

load run

setup_file() {
    [[ -n ${QTETHER_TEST_OPENMPI5-}${QTETHER_TEST_MPICH5-} ]] || return 0
    ge_start 8 || return 0
    gelab on head qtether install gridengine --pe rr
    gelab sync
}

teardown_file() {
    ge_stop
}

# try VARIABLE VERSION [MPIRUN_OPTIONS]
try() {
    local prefix=${!1-}
    [[ -n $prefix ]] || skip "$1 names no prefix"
    need_lab
    assert_matches "$("$prefix/bin/mpirun" --version)" "$2"
    OMPI_CC=cc MPICH_CC=cc build_collectives program "$prefix/bin/mpicc" "-Wl,-rpath,$prefix/lib"
    job_id=$(ge_submit -pe rr 32 -v "PREFIX=$prefix" -v "OPTIONS=${3-}" <<'END'
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp
set -e
cp "$PE_HOSTFILE" hosts
awk '{ print $1, "slots=" $2 }' hosts >slots
qtether run ./program >run.round_robin
qtether run --rule fill_up ./program >run.fill_up
"$PREFIX/bin/mpirun" $OPTIONS -n 32 ./program >mpirun.fill_up
qtether run --per-host 1 ./program abort 5 || echo $?
END
    )
    ge_wait "$job_id" 900
    assert_equal "$job_status $job_out" "0 17"
    assert_matches "$job_err" "qtether: rank 5 on n[1-8]: called MPI_Abort with code 17"
    assert_collectives run round_robin
    assert_collectives run fill_up
    assert_collectives mpirun fill_up
    assert_one_task_a_host "$job_id"
    assert_no_processes
}

# conda-forge builds it without support for Grid Engine's host file.
@test "Open MPI 5" {
    try QTETHER_TEST_OPENMPI5 'Open MPI\) 5\.' '--hostfile slots --map-by slot --bind-to none'
}

@test "MPICH 5" {
    try QTETHER_TEST_MPICH5 'Version: +5\.'
}
