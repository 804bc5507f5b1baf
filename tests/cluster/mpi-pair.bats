#!/usr/bin/env bats
# Unchanged MPI job scripts on eight hosts of two slots.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load launch

setup_file() {
    LAB_SLOTS=2 start_cluster || return 0
    gelab pe one 1 job_is_first_task TRUE
    install_qtether rr fill one
    "$BATS_TEST_DIRNAME/../mpi/build" "$LAB_DIR/mpi"
}

teardown_file() { ge_stop; }
setup() { need_lab; }
teardown() { delete_jobs; }

# Debian's MPICH 4.0 prints the result and then hangs in MPI_Finalize, under any launcher, once ranks
# on different hosts have exchanged messages. So its allreduce is ended when it has answered, and
# hello shows that it can end by itself.
mpi_script() {
    cat <<END
export LD_LIBRARY_PATH=$LAB_DIR/mpi/lib OMPI_MCA_mpi_yield_when_idle=1
awk '{ for (i = 0; i < \$2; i++) printf " %s", \$1 } END { print "" }' "\$PE_HOSTFILE"
nice mpirun.openmpi $LAB_DIR/mpi/allreduce.openmpi
nice mpirun.mpich $LAB_DIR/mpi/hello.mpich | wc -l
mkfifo "\$TMPDIR/answer"
mpirun.mpich nice $LAB_DIR/mpi/allreduce.mpich >"\$TMPDIR/answer" 2>"\$TMPDIR/mpich.err" &
head -n 1 "\$TMPDIR/answer"
END
}

# assert_allreduce RANKS SHAPE: both MPIs summed 1..RANKS on the granted slots, and SHAPE lists how
# many of those each host has.
assert_allreduce() {
    local granted answer
    mapfile -t lines <<<"$job_out"
    granted=$(xargs -n 1 <<<"${lines[0]}" | sort)
    assert_equal "$(uniq -c <<<"$granted" | awk '{ print $1 }' | sort -r | xargs)" "$2"
    for answer in "${lines[1]}" "${lines[3]}"; do
        assert_equal "${answer%% on *}" "sum $(($1 * ($1 + 1) / 2))"
        assert_equal "$(xargs -n 1 <<<"${answer#* on }" | sort)" "$granted"
    done
    assert_equal "${lines[2]}" "$1"
    assert_no_processes
}

@test "allreduce under round_robin, with the script's LD_LIBRARY_PATH on every rank" {
    run_script "$(mpi_script)" -pe rr 10
    assert_allreduce 10 "2 2 1 1 1 1 1 1"
}

@test "allreduce under fill_up" {
    run_script "$(mpi_script)" -pe fill 15
    assert_allreduce 15 "2 2 2 2 2 2 2 1"
}

@test "allreduce with one slot a host, where the script takes the master's" {
    run_script "$(mpi_script)" -pe one 8
    assert_allreduce 8 "1 1 1 1 1 1 1 1"
}

# Under any launcher, MPICH's mpirun may die of SIGPIPE if it meets the end of its input after rank 0
# has exited. So its input never ends here.
@test "mpirun 100 times in one job" {
    run_script 'mkfifo $TMPDIR/open; exec <>$TMPDIR/open
        for i in {1..100}; do
            mpi=mpich; ((i % 10)) || mpi=openmpi
            mpirun.$mpi hostname | sort -u | wc -l
        done | uniq -c | xargs' -pe rr 8
    assert_equal "$job_out" "100 8"
}

@test "qtether wrap gives the same in a parallel environment without hooks" {
    gelab pe bare '$round_robin'
    mpi_script >"$LAB_DIR/home/alice/mpi.bash"
    ge_job -pe bare 8 <<<'qtether wrap bash -e mpi.bash'
    assert_equal "$job_status" 0
    assert_one_task_a_host "$job_id"
    assert_allreduce 8 "1 1 1 1 1 1 1 1"
}

@test "allreduce with the stock login shells and posix_compliant, for bash and csh users" {
    gelab shells stock
    run_script "$(mpi_script)" -pe rr 8
    assert_allreduce 8 "1 1 1 1 1 1 1 1"

    ge_job -u carol -S /bin/tcsh -pe rr 8 <<END
setenv LD_LIBRARY_PATH $LAB_DIR/mpi/lib
setenv OMPI_MCA_mpi_yield_when_idle 1
mpirun.openmpi $LAB_DIR/mpi/allreduce.openmpi && mpirun.mpich $LAB_DIR/mpi/hello.mpich
END
    assert_equal "$job_status" 0
    assert_matches "$job_out" 'sum 36 on( n[1-8]){8}'
    assert_equal "$(awk '$1 == "rank" { print $6 }' <<<"$job_out" | sort | xargs)" "n1 n2 n3 n4 n5 n6 n7 n8"
    assert_one_task_a_host "$job_id"
}
