#!/usr/bin/env bats
# qtether run's MPI servers on local hosts. Most ranks here are scripts that speak PMI-1.
# shellcheck disable=SC2016,SC2154

load mpi

@test "values pass between all hosts, down a deep tree, in one program after another" {
    echo 'link = { fanout = 2; };' >settings
    QTETHER_CONFIG=$HOME/settings run -0 on 7x2 --rule round_robin -o out.%r bash -c "$PMI"'
        for round in a b; do
            join
            ask put $space key=k$PMI_RANK value=$round$PMI_RANK
            ask barrier_in
            for ((rank = 0; rank < PMI_SIZE; rank++)); do
                ask get $space key=k$rank; echo -n "${reply##*=} "
            done
            ask get $space key=PMI_process_mapping; echo "${reply##*=}"
            ask barrier_in
            ask finalize
        done'
    assert_equal "$(sort out.* | uniq -c | xargs)" "$(echo 14 a{0..13} '(vector,(0,7,1),(0,7,1))' \
        14 b{0..13} '(vector,(0,7,1),(0,7,1))')"
}

@test "an abort, a dead rank or one that leaves early ends the step, with rank, host and cause" {
    while IFS='|' read -r expected before after cause; do
        run "-$expected" on 2x2 bash -c "$PMI
            ((PMI_RANK != 2)) || { $before; }; init; ((PMI_RANK != 2)) || { $after; }; exec sleep 600" </dev/null
        assert_equal "$output" "qtether: rank 2 on local2: $cause
qtether: ranks 0-1,3 on local[1-2]: ended by qtether"
    done <<'END'
9|:|echo cmd=abort exitcode=9 >&$PMI_FD; exit 1|called MPI_Abort with code 9
137|:|kill -KILL $$|killed by signal 9 (Killed)
1|:|exit 0|exited without calling MPI_Finalize
1|exit 0|:|exited without reaching the barrier in MPI_Init
4|exit 4|:|exited with status 4
END
}

@test "with --no-kill-on-fail the other ranks finish" {
    run -5 on 2 --no-kill-on-fail bash -c "$PMI"'init
        ((PMI_RANK == 0)) || exit 5; sleep 0.5; ask finalize; echo finished'
    assert_equal "$output" $'finished\nqtether: rank 1 on local2: exited with status 5'
}

@test "a rank that never reaches the barrier is named" {
    run -125 on 2 --mpi-timeout 1s bash -c "$PMI"'((PMI_RANK == 1)) || init; exec sleep 600'
    assert_contains "$output" "qtether: rank 1 on local2: did not reach the barrier in MPI_Init within --mpi-timeout"
}

@test "a rank that breaks the protocol is named" {
    run -125 on 2 bash -c "$PMI"'join; ((PMI_RANK == 0)) || ask dance; exec sleep 600'
    assert_contains "$output" "local2: unknown: rank 1 broke the PMI protocol: 'cmd=dance'"
}

@test "one helper on each host relays, stages, writes the files and serves PMI; a plain step has none" {
    echo 'link = { fanout = 2; };' >settings
    local helpers='ps -o comm= --ppid $PPID | grep -cE "qtether-(step|pmix)" || true'
    QTETHER_CONFIG=$HOME/settings on 5x2 --bcast -o out.%h bash -c "$PMI"'join; '"$helpers"'; ask finalize >/dev/null'
    assert_equal "$(cat out.* | uniq -c | xargs)" "10 1"
    run -0 on 1 sh -c "$helpers"
    assert_equal "$output" 0
}

@test "--mpi chooses what is offered" {
    local offered=(sh -c 'echo ${PMI_FD:+pmi} ${PMIX_NAMESPACE:+pmix} $(ls /proc/$$/fd | grep -x 99) .')
    need_pmix
    for kind in auto pmi pmix none; do
        on 1 --mpi $kind "${offered[@]}"
    done >out
    assert_equal "$(xargs <out)" "pmi pmix 99 . pmi 99 . pmix . ."
}

@test "a stray call at the PMIx port does not make a step an MPI one" {
    run -3 on 2 --mpi-timeout 1ms bash -c '((QTETHER_RANK)) && exit 3
        exec 5<>/dev/tcp/127.0.0.1/${PMIX_SERVER_URI2##*:}
        until pgrep -P $PPID qtether-pmix >/dev/null; do sleep 0.05; done
        sleep 0.5; echo finished'
    assert_equal "$output" $'finished\nqtether: rank 1 on local2: exited with status 3'
}

@test "Open MPI runs on local hosts without a flag, and leaves no file; without libpmix it is refused" {
    need_commands mpicc.openmpi
    mpicc.openmpi -o program "$BATS_TEST_DIRNAME/../mpi/collectives.c"
    if ! has_pmix; then
        run -125 on 2 ./program
        assert_contains "$output" "built without libpmix; start it with mpirun"
        refute_contains "$output" sum
        return
    fi
    mkdir tmp
    TMPDIR=$HOME/tmp run -0 --separate-stderr on 2x2 --rule round_robin ./program : -n 2 ./program
    assert_equal "${output//$(hostname):/}" "sum 6 errors 0 0/2:0 0/1:1 1/2:1"
    assert_equal "$(ls -A tmp)" ""
}

@test "Slurm's libpmi2 passes values, publishes and spawns" {
    cc -o program "$BATS_TEST_DIRNAME/../mpi/pmi2.c" -lpmi2 || skip_or_fail "libpmi2 is not installed"
    run -0 on 2x2 -n 3 ./program
    assert_equal "$(sort <<<"$output")" "0/3 next v=1; first 0 (vector,(0,1,2),(1,1,1))
1/3 next v=2; first 0 (vector,(0,1,2),(1,1,1))
2/3 next v=0; first 2 (vector,(0,1,2),(1,1,1))
spawned with a;b, found port"
}

@test "a script runs MPICH programs in turn, though each shuts its connection down" {
    need_commands mpicc.mpich
    mpicc.mpich -o program "$BATS_TEST_DIRNAME/../mpi/dynamic.c"
    printf '%s\n' '#!/usr/bin/env bash' './program idle && ./program session' | tee script >no_shell
    chmod +x script
    run -0 on 1x2 ./script
    assert_equal "$(sorted "$output")" "even sum 1,world sum 3"
    ln -s "$(command -v bash)" other
    run -141 on 1 ./other no_shell
    assert_contains "$output" "141; to run several MPICH programs in turn, use a shell script"
}
