#!/usr/bin/env bats
# The same cases on a stock OpenPBS with sshd, under qtether wrap and qtether qsub, and with the hook.
# Needs PBS_EXEC.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/pbs
load ../lab/twin

setup_file() { LAB_SSHD=1 pbs_start 3; }
teardown_file() { pbs_stop; }
setup() { need_pbs; }

CHUNKS=select=1:host=n1:ncpus=2:ompthreads=2+1:host=n2:ncpus=4:ompthreads=3+1:host=n3:ncpus=1
export TWIN_PRELUDE TWIN_AT_ONCE=3 TWIN_SERVED='mpirun.mpich -hosts n2 -n 1 printenv QTETHER_HOST <> <(:)'

# shellcheck disable=SC2034
twin_submit() {
    local JOB_QSUB=qsub
    [[ $1 != qsub ]] || JOB_QSUB='qtether qsub'
    pbs_submit "${@:2}"
}

twin_wait() { pbs_wait "$1"; }

# twins QSUB_ARGS... <CASES: the sides take turns, since the hook serves every job.
twins() {
    local side
    twin_write
    without_hook
    for side in stock wrap qsub hooked; do
        [[ $side != hooked ]] || with_hook
        twin_start "$side" "$@"
        twin_finish "$side"
    done
    twin_assert_same wrap qsub hooked
    assert_no_processes
}

# MPICH's input never ends, for the reason given in mpi-builtin.bats.
@test "ssh, pbs_tmrsh and the MPIs on chunks with different threads" {
    twins -l "$CHUNKS" <<'END'
ssh -n n2 'hostname; pwd; id -un; echo complaint >&2; exit 7' #=> ^alice$
echo input | ssh n3 cat #=> ^input$
ssh -n n2 '(sleep 2; echo late) &' #=> ^late$
ssh -n n2 ssh n3 hostname #=> ^n3$
for host in n1 n2 n3; do #=> ^3 n2 3 3$
        OMP_NUM_THREADS=9 pbs_tmrsh $host /bin/sh -c "echo $host \$OMP_NUM_THREADS \$NCPUS >$PWD/told; exit 3"
        echo "$? $(<told)"
    done
for threads in 7 2; do #=> ^n3 2$
        flock -o .. mpirun.openmpi -n 3 --map-by node --hostfile $PBS_NODEFILE -x OMP_NUM_THREADS=$threads \
            sh -c 'echo $(hostname) $OMP_NUM_THREADS' </dev/null | sort
    done
for threads in 7 2; do #=> ^n3 2$
        mkfifo open
        OMP_NUM_THREADS=$threads mpirun.mpich sh -c 'echo $(hostname) $OMP_NUM_THREADS' <>open | sort
        rm open
    done
cores=$(lscpu -p=core | grep -v '^#' | sort -u | wc -l) #=> ^n3 1$
    flock -o .. mpirun.openmpi -n $((3 * cores)) --hostfile $PBS_NODEFILE hostname </dev/null |
        sort | uniq -c | awk -v cores=$cores '{ print $2, $1 / cores }'
END
}

@test "Open MPI places ranks alike from the node file, its own file and --host" {
    TWIN_AT_ONCE=1 TWIN_PRELUDE='placed() { mpirun.openmpi --bind-to none "$@" hostname </dev/null | sort | xargs; }'
    twins -l select=1:host=n1:ncpus=2:mpiprocs=2+1:host=n2:ncpus=3:mpiprocs=3 <<'END'
placed --hostfile $PBS_NODEFILE #=> ^n1 n1 n2 n2 n2$
sort -u $PBS_NODEFILE >own; placed --hostfile own; placed -n 2 --hostfile own --nooversubscribe #=> n2
placed --host n2:2,n1 #=> ^n1 n2 n2$
mpirun.openmpi --host n2 sh -c 'exit 4' >/dev/null 2>&1; echo $? #=> ^4$
END
}

@test "a bare name in a host file has as many slots also where chunks have one line" {
    TWIN_AT_ONCE=1 TWIN_PRELUDE='placed() { mpirun.openmpi --bind-to none "$@" hostname </dev/null | sort | xargs; }'
    twins -l select=1:host=n1:ncpus=2+1:host=n2:ncpus=2 <<'END'
placed --hostfile $PBS_NODEFILE #=> n1 n2
echo n2 >own; placed --hostfile own #=> ^n2 n2$
    OMPI_MCA_rmaps_base_oversubscribe=0 placed -n 2 --hostfile own --nooversubscribe
printf 'n1\nn2 slots=1\n' >own; placed --hostfile own #=> n1 n2$
placed --host n2,n1 #=> ^n1 n2$
echo n2 >own; mkfifo open; mpirun.mpich -f own hostname <>open; rm open #=> ^n2$
ls -A $TMPDIR
END
}

@test "a job of one host has the same variables, ranks and processes" {
    TWIN_AT_ONCE=1 TWIN_SERVED=
    twins -l select=2:host=n1:ncpus=1 <<'END'
env | grep -vE '^(PATH|PBS_JOBCOOKIE|SHLVL|_)=' | sort #=> ^NCPUS=1$
mpirun.openmpi hostname #=> ^n1$
mpirun.mpich hostname <> <(:) #=> ^n1$
pgrep -c qtether #=> ^0$
END
}

@test "chunks that were free to spread and share a host have the same ranks and processes" {
    TWIN_AT_ONCE=1 TWIN_SERVED=
    twins -l select=1:host=n1+1 <<'END'
sort -u $PBS_NODEFILE | xargs #=> ^n1$
mpirun.openmpi hostname #=> ^n1$
mpirun.openmpi --hostfile $PBS_NODEFILE hostname #=> ^n1$
mpirun.mpich hostname <> <(:) #=> ^n1$
pgrep -c qtether #=> ^0$
END
}

@test "each host's ranks have the threads that pbsdsh gives them, unless the user has set others" {
    with_hook
    pbs_job -l "$CHUNKS" <<'JOB'
show='echo $(hostname) $OMP_NUM_THREADS $NCPUS'
pbsdsh -- /bin/sh -c "$show >>$HOME/$PBS_JOBID.stock"
sort $PBS_JOBID.stock | paste -sd,
qtether run sh -c "$show" | sort | paste -sd,
mpirun.openmpi sh -c "$show" | sort | paste -sd,
qtether-rsh n2 "qtether-rsh n3 '$show'"
OMP_NUM_THREADS=7 qtether run sh -c "$show" | sort | paste -sd,
JOB
    own='n1 2 2,n2 3 3,n3 1 1'
    assert_equal "$job_out" "$own"$'\n'"$own"$'\n'"$own"$'\nn3 1 1\nn1 7 2,n2 7 3,n3 7 1'
}

@test "jobs that wait while our programs are deleted run their mpirun over ssh, also after qsub -V" {
    with_hook
    cat >"$JOB_HOME/late.sh" <<'JOB'
exec >$PBS_JOBID.out 2>&1
mpirun.openmpi -n 2 --map-by node --hostfile $PBS_NODEFILE hostname | sort
mpirun.mpich hostname <> <(:) | sort
JOB
    pbs_job -l "$CHUNKS" <<<'for all in -V ""; do qsub -h $all -l select=1:host=n1+1:host=n2 late.sh; done'
    mapfile -t waiting <<<"$job_out"
    for host in n1 n2; do lab_on $host mount -t tmpfs none "$QTETHER_PREFIX"; done
    lab_on head qrls "${waiting[@]}"
    await 120 pbs_ended "${waiting[0]}"
    await 120 pbs_ended "${waiting[1]}"
    for host in n1 n2; do lab_on $host umount "$QTETHER_PREFIX"; done
    assert_equal "$(pbs_output "${waiting[0]}")" $'n1\nn2\nn1\nn2'
    assert_equal "$(pbs_output "${waiting[1]}")" $'n1\nn2\nn1\nn2'
}

@test "so does Open MPI in a job that qtether qsub queued without the hook" {
    without_hook
    job_id=$(JOB_QSUB='qtether qsub' pbs_submit -h -l select=1:host=n1+1:host=n2 <<'JOB'
mpirun.openmpi -n 2 --map-by node --hostfile $PBS_NODEFILE sh -c 'echo $(hostname) ${SSH_CONNECTION%% *}' | sort
JOB
    )
    assert_contains "$(pbs_attribute "$job_id" .Variable_List.OMPI_MCA_plm_rsh_agent)" qtether-rsh
    for host in n1 n2; do lab_on $host mount -t tmpfs none "$QTETHER_PREFIX"; done
    lab_on head qrls "$job_id"
    pbs_wait "$job_id"
    for host in n1 n2; do lab_on $host umount "$QTETHER_PREFIX"; done
    assert_equal "$job_out" $'n1\nn2 10.77.0.1'
}

@test "a prologue and an epilogue reach another host by ssh and by our shims, as root" {
    with_hook
    install -d -m 700 "$LAB_DIR/root"
    install -m 600 "$JOB_HOME/.ssh/id_ed25519" "$LAB_DIR/root"
    for name in prologue epilogue; do
        install -m 755 /dev/stdin "$LAB_DIR/host/n1/spool/pbs/mom_priv/$name" <<SCRIPT
#!/bin/sh
for ssh in ssh $SHIMS/ssh; do
    \$ssh -n -F /etc/ssh/ssh_config -o UserKnownHostsFile=/dev/null -i $LAB_DIR/root/id_ed25519 \
        alice@n2 'echo $name \${SSH_CONNECTION%% *} >>procedures' || exit
done
SCRIPT
    done
    pbs_job -l "$CHUNKS" -v "PATH=$SHIMS:/usr/local/bin:/usr/bin:/bin" <<<'qtether-rsh n2 hostname'
    rm "$LAB_DIR"/host/n1/spool/pbs/mom_priv/{pro,epi}logue
    assert_equal "$job_out" n2
    assert_equal "$(uniq -c <"$JOB_HOME/procedures" | xargs)" "2 prologue 10.77.0.1 2 epilogue 10.77.0.1"
    assert_no_processes
}
