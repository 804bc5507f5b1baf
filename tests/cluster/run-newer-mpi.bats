#!/usr/bin/env bats
# The MPIs that Debian lacks, from conda-forge, through qtether run and through their own mpirun.
# Starts first, since it waits for their packages.
# shellcheck disable=SC2016,SC2154

load run

setup_file() {
    ge_start 3 || return 0
    gelab on head qtether install gridengine --pe rr
    gelab sync
}

teardown_file() { ge_stop; }
setup() { need_lab; }

# use NAME VERSION: sets prefix.
use() {
    local status=0
    prefix=$("$LAB_TOOLS/../../scripts/install-prefix" "$1") || status=$?
    ((status != 77)) || skip_or_fail "micromamba is not installed"
    assert_equal "$status" 0
    assert_matches "$(PATH=$prefix/bin:$PATH mpirun --version)" "$2"
}

build_with_its_mpicc() {
    OMPI_CC=cc MPICH_CC=cc build_collectives program "$prefix/bin/mpicc" "-Wl,-rpath,$prefix/lib"
}

# try_dynamic SCRIPT: runs it with tests/mpi/dynamic.c, in a job of one slot on each host.
try_dynamic() {
    OMPI_CC=cc MPICH_CC=cc build_dynamic dynamic "$prefix/bin/mpicc" "-Wl,-rpath,$prefix/lib"
    ge_job -pe rr 3 <<END
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp
$1
END
    assert_no_processes
}

# try MPIRUN...
try() {
    job_id=$(
        ge_submit -pe rr 6 <<END
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp
export PATH=$prefix/bin:\$PATH ${variables-}
set -e
cp "\$PE_HOSTFILE" hosts
qtether run ./program >run.round_robin
qtether run --rule fill_up ./program >run.fill_up
$* ./program >mpirun.fill_up
qtether run --per-host 1 ./program abort 2 || echo \$?
END
    )
    ge_wait "$job_id" 300
    assert_equal "$job_status $job_out" "0 17"
    assert_matches "$job_err" "qtether: rank 2 on n[1-3]: called MPI_Abort with code 17"
    assert_collectives run round_robin
    assert_collectives run fill_up
    assert_collectives mpirun fill_up
    assert_one_task_a_host "$job_id"
    assert_no_processes
}

# conda-forge builds it without support for Grid Engine's host file.
@test "Open MPI 5, which learns the job's hosts from wrap" {
    use openmpi5 'Open MPI\) 5\.'
    build_with_its_mpicc
    try qtether wrap mpirun --map-by slot --bind-to none
}

# Its mpirun complains if a rank ends before it has been sent the end of its input.
@test "Open MPI 5 keeps to the user's own hosts, and to the host of a rank" {
    use openmpi5 'Open MPI\) 5\.'
    ge_job -pe rr 6 -masterq all.q@n1 <<END
export PATH=$prefix/bin:\$PATH
echo n3 slots=1 >mine
export MPIRUN='mpirun --stdin none'
qtether wrap sh -c '\$MPIRUN --hostfile mine hostname; \$MPIRUN --host n2 hostname
    \$MPIRUN --default-hostfile mine hostname; qtether run -w n2 -n 1 \$MPIRUN -n 1 hostname'
export OMPI_PRTERUN=$QTETHER_PREFIX/libexec/qtether/qtether-prterun # as a modulefile would
\$MPIRUN --map-by ppr:1:node --bind-to none hostname | sort
END
    assert_equal "$(xargs <<<"$job_out")$job_err" 'n3 n2 n3 n2 n1 n2 n3'
}

@test "MPICH 5" {
    use mpich5 'Version: +5\.'
    build_with_its_mpicc
    try mpirun -n 6
}

@test "MPICH 5 spawns, connects by a name and has sessions" {
    use mpich5 'Version: +5\.'
    try_dynamic 'qtether run -n 1 ./dynamic names; qtether run ./dynamic session'
    assert_equal "$(xargs <<<"$job_out")$job_err" "accept sum 3 unpublished world sum 6 even sum 3"
}

@test "MPICH 5 spawns across local hosts" {
    use mpich5 'Version: +5\.'
    try_dynamic 'timeout 120 qtether run --local-hosts 2x2 -n 1 ./dynamic spawn 3'
    assert_equal "$job_status $(grep -c '^spawn sum 10$' <<<"$job_out")" '0 2'
}

@test "Open MPI 5 spawns and connects by a name, and has sessions if our libpmix is new enough" {
    use openmpi5 'Open MPI\) 5\.'
    local helper=$QTETHER_PREFIX/libexec/qtether/qtether-pmix host
    try_dynamic 'qtether run -n 1 ./dynamic names; qtether run ./dynamic session'
    if "$helper" --library | grep -oE '[0-9]+(\.[0-9]+)+' | head -1 | sed '1i 4.2.4' | sort -CV; then
        assert_equal "$(xargs <<<"$job_out")" "accept sum 3 unpublished world sum 6 even sum 3"
        return
    fi
    assert_equal "$(xargs <<<"$job_out")" "accept sum 3 unpublished"
    assert_contains "$job_err" "a communicator from an MPI session needs a qtether that is built with libpmix 4.2.4"

    # The lab's hosts now get a helper that loads Open MPI's own libpmix.
    install -m 755 "$helper" "$LAB_DIR/qtether-pmix"
    printf '#!/bin/sh\nLD_PRELOAD=%s exec %s "$@"\n' "$prefix/lib/libpmix.so.2" "$LAB_DIR/qtether-pmix" |
        install -m 755 /dev/stdin "$LAB_DIR/newer-pmix"
    for host in n1 n2 n3; do lab_on $host mount --bind "$LAB_DIR/newer-pmix" "$helper"; done
    try_dynamic 'qtether run ./dynamic session'
    for host in n1 n2 n3; do lab_on $host umount "$helper"; done
    assert_equal "$(xargs <<<"$job_out")$job_err" "world sum 6 even sum 3"
}

@test "MVAPICH 4" {
    use mvapich 'Version: +4\.'
    build_with_its_mpicc
    try mpirun -n 6
}

# Its package has no headers, and it keeps to MPICH's ABI.
@test "Intel MPI" {
    use intel 'Intel.* MPI Library .* 2021\.'
    (umask 022 && cc -O "$(pkg-config --cflags-only-I mpich | xargs)" -o "$LAB_DIR/home/alice/program" \
        "$LAB_TOOLS/../mpi/collectives.c" -L"$prefix/lib" -lmpi "-Wl,-rpath,$prefix/lib")
    variables="I_MPI_ROOT=$prefix FI_PROVIDER_PATH=$prefix/lib LD_LIBRARY_PATH=$prefix/lib" try mpirun -n 6
}
