#!/usr/bin/env bats
# Spawned ranks and published names under qtether run, on local hosts. Most ranks here are scripts
# that speak PMI-1.
# shellcheck disable=SC2016,SC2089,SC2090,SC2154

load mpi

# "spawn COUNT SCRIPT [KEY VALUE]" starts ranks that join, run SCRIPT and finalize.
PMI+='spawn() {
        printf "%s\n" mcmd=spawn nprocs=$1 execname=bash arg1=-c "arg2=eval \"\$PMI\"; init; $2; ask finalize" \
            preput_key_0=gift preput_val_0=$PMI_RANK ${3:+info_key_0=$3 info_val_0=$4} endcmd >&$PMI_FD
        read -r -u $PMI_FD reply
    }
    '
export PMI

# parent SCRIPT HOSTS OPTIONS...
parent() {
    on "${@:2}" bash -c "$PMI init; $1; ask finalize"
}

@test "spawned ranks take the free slots, spawn again, see the step's names, and outlast their parent" {
    mkdir there
    export GRANDCHILD='ask lookup_name service=s; echo ${reply##* } in ${PWD##*/} on $QTETHER_HOST'
    export CHILD='ask get $space key=gift; echo ${reply##* } $PMI_SPAWNED $QTETHER_SPAWN on $QTETHER_HOST
        if ((PMI_RANK == 0)); then spawn 1 "$GRANDCHILD"; else until [ -e over ]; do sleep 0.05; done; fi'
    GRANDCHILD+='; touch over'
    run -0 parent 'ask get_universe_size; echo ${reply##* }; ask publish_name service=s port=p
        spawn 2 "eval \"\$CHILD\"" wdir there' 2x2 -n 1 -l
    assert_equal "$(sort <<<"$output")" "0: size=4
1.0: value=0 1 1 on local1
1.1: value=0 1 1 on local2
2.0: port=p in there on local2"
}

@test "--signal reaches spawned ranks, and --attach says where their output is" {
    export RANK='trap "echo got \$QTETHER_HOST; over=1" USR1; touch up.$QTETHER_HOST
        until ((over)); do echo tick; sleep 0.1 & wait; done'
    export MASTER="$PMI"' init; spawn 1 "eval \"\$RANK\""; eval "$RANK"; ask finalize'
    run -0 in_job 2x1 'qtether run -n 1 bash -c "$MASTER" >own & step=$!
        until [ -e up.local1 -a -e up.local2 ]; do sleep 0.05; done
        qtether run --attach 1 >first 2>err & qtether run --attach 2 >second &
        until [ -s first -a -s second -a -s err ]; do sleep 0.05; done
        qtether run --attach 1 --signal USR1 && wait $step && wait'
    assert_equal "$(grep -h got first second | xargs)" 'got local1 got local2'
    assert_equal "$(<err)" 'qtether: step 1 has spawned ranks; --attach 2 shows their output'
}

@test "a name is its publisher's until it is unpublished" {
    run -0 parent 'try() { ask "$@"; echo ${reply#* }; }
        ((PMI_RANK)) || { ask publish_name service=s port=old; ask publish_name service=s port=new; }
        ask barrier_in
        ((!PMI_RANK)) || for request in {publish,lookup,unpublish,lookup,unpublish}_name; do
            try $request service=s port=other
        done' 2
    assert_equal "$output" "rc=-1 msg=key_already_present
rc=0 msg=success port=new
rc=0 msg=success
rc=-1 msg=service_not_found
rc=-1 msg=service_not_found"
}

@test "one spawn after another gets the same slots, and leaves no descriptor with the agent" {
    run -0 parent 'for round in {1..12}; do spawn 1 "ls /proc/\$PPID/fd | wc -l"; done' 2 -n 1
    assert_equal "${#lines[@]}" 12
    ((lines[11] < lines[0] + 5))
}

@test "a spawn without free slots fails with one line, unless they may be shared" {
    local script='spawn 2 "echo child"; spawn 2 "echo child"; echo ${reply#* }'
    run -0 parent "$script" 2 -n 1
    assert_equal "$(sort <<<"$output")" "qtether: rank 0 on local1: cannot spawn: no free slots for 2 more ranks: \
the job has room for 2 in all, and the step's own ranks leave too few; --oversubscribe allows more ranks than slots
rc=-1 msg=no_room"
    for option in --oversubscribe --overlap; do
        run -0 parent "$script" 2 -n 1 $option
        assert_equal "$(sorted "$output")" "child,child,child,child,rc=0 msg=success"
    done
    run -0 parent 'spawn 1 : host elsewhere; spawn 1 "echo \$QTETHER_HOST" host local3' 3 -n 1
    assert_contains "$output" "qtether: rank 0 on local1: cannot spawn: elsewhere: host-not-granted"
    assert_equal "$(grep -v ^qtether <<<"$output")" local3
}

@test "a spawn gives up on slots that another step holds, and that step is not disturbed" {
    run -0 in_job 2 'qtether run -w local2 sh -c "touch held; until [ -e done ]; do sleep 0.2; done" &
        until [ -e held ]; do sleep 0.05; done
        qtether run -n 1 --oversubscribe bash -c "$PMI init; spawn 1 \"echo shared\"; ask finalize"
        qtether run -n 1 bash -c "$PMI init; spawn 1 :; ask finalize"
        touch done; wait $!'
    assert_equal "${lines[0]}" shared
    assert_contains "${lines[1]}" "cannot spawn: no free slots for 1 more rank: the job has room for 2 in all, and too few came free in 10 s"
}

@test "a failure among spawned ranks ends the step with its status" {
    while IFS='|' read -r expected script cause; do
        run "-$expected" parent "spawn 1 '$script'; exec sleep 600" 2 -n 1 </dev/null
        assert_equal "$output" "qtether: rank 0 of spawn 1 on local2: $cause
qtether: rank 0 on local1: ended by qtether"
    done <<'END'
9|echo cmd=abort exitcode=9 >&$PMI_FD; exec sleep 600|called MPI_Abort with code 9
137|kill -KILL $$|killed by signal 9 (Killed)
1|exit 0|exited without calling MPI_Finalize
3|ask finalize; exit 3|exited with status 3
END
}

@test "so does a spawned program that is missing, or is no MPI program" {
    local script='printf "%s\n" mcmd=spawn nprocs=1 execname=$PROGRAM endcmd >&$PMI_FD; exec sleep 600'
    PROGRAM=./missing run -127 parent "$script" 2 -n 1 --no-kill-on-fail
    assert_contains "$output" ./missing
    PROGRAM=true run -1 parent "$script" 2 -n 1
    assert_equal "${lines[0]}" "qtether: rank 0 of spawn 1 on local2: exited without reaching the barrier in MPI_Init"
}

@test "the parent's failure, the timeout and signals reach spawned ranks" {
    local waits='spawn 1 "trap \"echo USR1; exit 6\" USR1; echo \$\$ >pid; while :; do sleep 0.1; done"'
    run -5 parent "$waits; until [ -s pid ]; do sleep 0.05; done; exit 5" 2 -n 1
    assert_equal "$(grep ^qtether <<<"$output")" "qtether: rank 0 on local1: exited with status 5
qtether: rank 0 of spawn 1 on local2: ended by qtether"
    gone "$(<pid)"

    rm pid
    start 2 -n 1 bash -c "trap : USR1; $PMI init; $waits; ask finalize"
    await 60 test -s pid
    kill -USR1 "$started"
    finish
    assert_equal "$status $(<out)" "6 USR1"

    run -143 parent 'spawn 1 "exec sleep 600"' 2 -n 1 --timeout 2s
    assert_contains "$output" "qtether: the step has reached its --timeout of 2 s"
}

@test "every line of spawned ranks arrives whole, also in files of their own" {
    local script='spawn 2 "seq -f child%g 30000"; seq -f parent%g 30000'
    parent "$script" 3 -n 1 >all
    assert_equal "$(sed -E 's/[0-9]+$//' all | sort | uniq -c | xargs)" "60000 child 30000 parent"
    parent "$script" 3 -n 1 -o log
    assert_equal "$(wc -l log* | xargs)" "30000 log 30000 log.spawn1.local2 30000 log.spawn1.local3 90000 total"
}

@test "Open MPI spawns, finds names and connects, one program after another" {
    need_pmix
    need_commands mpicc.openmpi
    mpicc.openmpi -o program "$BATS_TEST_DIRNAME/../mpi/dynamic.c"
    mkdir tmp
    export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
    TMPDIR=$HOME/tmp run -0 on 2x2 -n 1 sh -c './program names && ./program multiple'
    assert_equal "$(grep -v ' on ' <<<"$output" | sort | xargs)" "accept sum 3 multiple sum 6 nested sum 3 unpublished"
    assert_equal "$(ls -A tmp)" ""
    OMPI_MCA_pmix_base_async_modex=1 OMPI_MCA_pmix_base_collect_data=0 run -0 on 2 ./program halves
    assert_equal "$output" "halves sum 3"
}

@test "Open MPI is told at once that another step's port is out of reach" {
    need_pmix
    need_commands mpicc.openmpi
    mpicc.openmpi -o program "$BATS_TEST_DIRNAME/../mpi/dynamic.c"
    OMPI_MCA_pml=ob1 run -0 in_job 2 'qtether run -n 1 ./program open &
        until [ -s port ]; do sleep 0.05; done
        if qtether run -n 1 ./program connect; then exit 1; fi
        kill $!; wait'
    assert_contains "$output" "qtether: rank 0 on local2: MPI_Comm_connect to a port outside this step is not served for Open MPI"
}
