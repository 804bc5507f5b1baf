#!/usr/bin/env bats
# Spawned MPI ranks on a real OpenPBS whose MoMs cannot run ssh. Needs PBS_EXEC.
# shellcheck disable=SC2016,SC2154

load ../lab/pbs

setup_file() { pbs_start 3; }
teardown_file() { pbs_stop; }
setup() { need_pbs; }

@test "without the hook, mpi4py's pool and Open MPI's spawns take the job's other hosts" {
    install -m 644 "$LAB_TOOLS/../mpi/pool.py" "$JOB_HOME"
    (umask 022 && mpicc.openmpi -o "$JOB_HOME/dynamic" "$LAB_TOOLS/../mpi/dynamic.c")
    pbs_job -l select=3:ncpus=1 -l place=scatter <<'END'
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
qtether run -n 1 /usr/bin/python3 pool.py
qtether run -n 1 sh -ec './dynamic names; ./dynamic spawn 2' >spawned
grep -v ^child spawned
awk '/^child/ { print $NF }' spawned | sort -u | wc -l
END
    assert_equal "$(xargs <<<"$job_out")$job_err" \
        "2470 from 2 workers accept sum 3 unpublished universe 3 spawn sum 6 spawn sum 6 2"
    assert_no_processes
}
