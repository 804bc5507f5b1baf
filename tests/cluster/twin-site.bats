#!/usr/bin/env bats
# What a site sets up in its queues and PEs, and its MPIs, work the same with qtether as without.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load ../lab/gridengine
load ../lab/twin
load site

setup_file() {
    LAB_SLOTS=64 ge_start 2 builtin || return 0
    printf '%s\n' 'UsePAM yes' 'AcceptEnv LANG LC_* GIT_PROTOCOL' >>"$LAB_DIR/etc/ssh/sshd_config"
    echo 'SendEnv LANG LC_TIME' >>"$LAB_DIR/etc/ssh/ssh_config"
    echo LANG=C.UTF-8 >"$LAB_DIR/locale"
    printf '%s\n' {auth,account}' required pam_permit.so' \
        'session required pam_env.so envfile=/etc/default/locale' >"$LAB_DIR/pam_sshd"
    for host in n1 n2; do
        lab_on $host mount --bind "$LAB_DIR/locale" /etc/default/locale
        lab_on $host mount --bind "$LAB_DIR/pam_sshd" /etc/pam.d/sshd
    done
    twin_sshd n1 n2
    twin_pe mpi '$round_robin'
    twin_pe first '$round_robin' job_is_first_task TRUE
    twin_pe catch '$round_robin' job_is_first_task TRUE \
        start_proc_args "$LAB_DIR/sge/mpi/startmpi.sh -catch_rsh \$pe_hostfile"
    twin_pe rootstop '$round_robin' stop_proc_args root@/bin/true
    twin_pe rootstart '$round_robin' start_proc_args root@/bin/true
    gelab pe loose '$round_robin' control_slaves FALSE
    ln -s /usr/share/gridengine/mpi "$LAB_DIR/sge"

    printf '#!/bin/bash\nexport WHERE=$HOSTNAME MAYBE=${MAYBE:-site}\nexec "$@"\n' >"$LAB_DIR/exec-starter"
    printf '#!/bin/bash\nexport WHERE=$HOSTNAME MAYBE=${MAYBE:-site}\n"$@"\n' >"$LAB_DIR/wait-starter"
    printf '#!/bin/bash\nexport WHERE=$HOSTNAME\neval exec "$@"\n' >"$LAB_DIR/eval-starter"
    printf '#!/bin/bash\nexport WHERE=$HOSTNAME\n$* &\nwait $!; set -- $?\nrm -f $TMPDIR/scratch\nexit $1\n' \
        >"$LAB_DIR/tidy-starter"
    chmod 755 "$LAB_DIR"/*-starter
    gelab queue tidy.q n1,n2 starter_method "$LAB_DIR/tidy-starter" seq_no 1
    gelab queue eval.q n1,n2 starter_method "$LAB_DIR/eval-starter" seq_no 1
    gelab queue exec.q n1,n2 starter_method "$LAB_DIR/exec-starter" seq_no 1
    gelab queue wait.q n1,n2 starter_method "$LAB_DIR/wait-starter" seq_no 1
    gelab queue other.q n2 seq_no 1
    site install --pe={mpi,first,catch,rootstop,rootstart}-hooked
}

teardown_file() { ge_stop; }
setup() { need_lab; }
teardown() { [[ -n ${LAB_OBSTACLE-} || -n ${BATS_TEST_COMPLETED-} ]] || ge qdel -u '*' || true; }

# Two of Open MPI's mpiruns in one job race to make and remove a directory in TMPDIR. MPICH's may die
# of SIGPIPE at the end of its input, under any launcher, so it gets an input without an end.
TWIN_PRELUDE='ompi() { flock -o $TMPDIR mpirun.openmpi --map-by node --bind-to none -n 2 "$@" | sort; }
mpich() { mpiexec.mpich -ppn 1 -n 2 "$@" <> <(:) | sort; }'

@test "MPIs launch with any launcher, and ranks get their host's TMPDIR and the user's variables" {
    need_commands mpirun.openmpi mpiexec.mpich
    TWIN_SIDES='hooked wrap qsub' TWIN_SERVED='mpiexec.mpich -hosts n2 -n 1 printenv QTETHER_HOST <> <(:) | grep -x n2' \
        twin -pe mpi 16 -q all.q@n1,other.q <<'END'
mpich -launcher sge hostname #=> ^n2$
mpich -launcher ssh hostname #=> ^n2$
mpich sh -c 'dirname $(mktemp)' #=> other.q$
ompi sh -c 'dirname $(mktemp)' #=> other.q$
export CUDA_VISIBLE_DEVICES=1 MINE=2; ompi sh -c 'echo $CUDA_VISIBLE_DEVICES $MINE $PWD $SGE_O_WORKDIR' #=> ^1 2 /
export CUDA_VISIBLE_DEVICES=1 MINE=2; mpich sh -c 'echo $CUDA_VISIBLE_DEVICES $MINE $PWD' #=> ^1 2 /
END
}

@test "what a starter_method sets for a host stays that host's" {
    for queue in exec.q wait.q; do
        TWIN_QUEUE=$queue twin -pe mpi 16 -q "$queue" <<'END'
qrsh -inherit -V n2 printenv WHERE MAYBE #=> ^n2$
export WHERE=mine MAYBE=mine; qrsh -inherit -V n2 printenv WHERE MAYBE #=> ^n2$
qrsh -inherit -V n2 qrsh -inherit -V n1 printenv WHERE #=> ^n1$
qrsh -inherit n2 printf '[%s]' 'a  b' '$c' #=> ^\[a  b\]
[[ $PE == *hooked ]] && via=qtether-rsh || via='qrsh -inherit -V'
    export MAYBE=mine; $via n2 printenv WHERE MAYBE #=> ^n2$
END
    done
}

@test "qtether run gives ranks what the user changed, and otherwise each host's own" {
    ge_job -pe mpi-hooked 2 -q exec.q -masterq exec.q@n1 <<'END'
#!/bin/bash
show() { qtether run -w n2 -n 1 printenv "$@" | xargs; }
show WHERE NSLOTS JOB_NAME SGE_O_WORKDIR
WHERE=mine TMPDIR=/tmp CUDA_VISIBLE_DEVICES=3 show WHERE TMPDIR CUDA_VISIBLE_DEVICES
END
    assert_equal "$job_out" "n2 2 job $LAB_DIR/home/alice"$'\nmine /tmp 3'
    ge_job -pe mpi-hooked 2 -q all.q@n1,other.q -masterq all.q@n1 <<<'qtether run -w n2 -n 1 printenv TMPDIR
        echo printenv TMPDIR | qtether farm -'
    assert_matches "$job_out" "^/tmp/$job_id.1.other.q"
}

@test "a starter_method's values stay each host's after the script has replaced itself" {
    last_line() {
        ge_job -pe mpi-hooked 2 -q "$1" -masterq "$1@n1" <<END
#!/bin/bash
show='echo \$(hostname) \$WHERE \$MAYBE'
[[ \$1 != rank ]] || exec sh -c "\$show"
export MAYBE=mine
touch \$TMPDIR/scratch
$2
END
        assert_equal "$(sort -u <<<"$job_out" | xargs)" "$3"
    }
    last_line exec.q 'exec qtether run -w n2 -n 1 sh -c "$show"' 'n2 n2 mine'
    last_line exec.q 'cp $0 self; exec qtether run -w n2 -n 1 bash self rank $0' 'n2 n2 mine'
    last_line exec.q 'rm -f up.*; task="$show; touch up.\$(hostname); until [ -e up.n1 -a -e up.n2 ]; do sleep 0.1; done"
        exec qtether farm - <<<"$task"$'"'\\n'"'"$task"' 'n1 n1 mine n2 n2 mine'

    # This starter removes the file once its command has ended.
    last_line tidy.q 'exec sh -c "qtether-rsh n2 \"\$0\"; ls \$TMPDIR | grep -x scratch; pgrep -u alice -x sleep" "$show"' \
        'n2 n2 mine scratch'
}

@test "nothing of qtether's is in TMPDIR, and qsub is the real one" {
    twin -pe mpi 4 -q all.q -V <<'END'
ssh n2 true; ssh n1 true; ls -A $TMPDIR | grep -v '^qrsh_\|^pid\.'; type qsub #=> qsub
echo result >in; mkdir $TMPDIR/1; cp * $TMPDIR/1; ls $TMPDIR/1; rm -r $TMPDIR/1 #=> ^in$
END
}

@test "a job leaves the output files that it would without the hooks" {
    files_of() {
        local id
        id=$(ge -u bob qsub -terse -N "$1" -pe "$1" "$2" -q all.q -b y true)
        await 120 ge_ended "$id"
        find "$LAB_DIR/home/bob" -name "$1.*$id" | sed 's/.*\.//; s/[0-9]//g' | sort | xargs
    }
    assert_equal "$(files_of mpi 2)/$(files_of mpi-hooked 2)/$(files_of mpi-hooked 1)" 'e o/e o/e o'
    assert_equal "$(files_of catch 2)/$(files_of catch-hooked 2)" 'e o pe po/e o pe po'
}

@test "a job of one host has no process of qtether's" {
    TWIN_SERVED=true twin -pe mpi 2 -q all.q@n1 <<'END'
pgrep -fu $USER "qtether-(leader|agent|keeper)[ ]"; ls -A $TMPDIR; echo $NHOSTS #=> ^1$
END
}

@test "a real qrsh can use every slot, also through the rsh of startmpi.sh" {
    TWIN_PRELUDE+=$'\n''fill() {
        for i in 1 2; do "$@" "touch $PWD/up.$i; until [ -e $PWD/up.1 -a -e $PWD/up.2 ]; do sleep 0.1; done; hostname" & done
        wait
    }'
    TWIN_SERVED='true' twin -pe first 4 -q all.q <<'END'
fill $SGE_BINARY_PATH/qrsh -inherit -nostdin n2 #=> ^n2$
END

    # execd frees a slot a little after its qrsh has returned.
    TWIN_SERVED='true' twin -pe catch 4 -q all.q <<'END'
ompi hostname; await 60 eval '! /usr/bin/ssh n2 ls -d ${SGE_JOB_SPOOL_DIR/n1/n2}/1.n2'
    fill rsh n2 -n | grep -c ^n2 #=> ^2$
END
}

@test "ranks on the master host have the script's cores" {
    (($(nproc) > 1)) || skip "one core is everyone's"
    ! is_ocs || skip "its -binding has gone, and its own options need a core for each slot"
    ge_job -pe mpi-hooked 8 -q all.q -masterq all.q@n1 -binding linear:1 <<'END'
#!/bin/bash
cores='grep Cpus_allowed_list /proc/self/status'
$cores; qtether run -w n1 -n 1 $cores; qtether-rsh n1 $cores; mpiexec.mpich -n 1 $cores <> <(:)
END
    assert_matches "$(uniq -c <<<"$job_out" | xargs)" '^4 Cpus_allowed_list: [0-9]+$'
}

@test "with one hook of the two, launches are served and no task fails" {
    for pe in rootstop rootstart; do
        for script in true 'ssh n1 printenv QTETHER_HOST; ssh n2 printenv QTETHER_HOST'; do
            ge_job -pe $pe-hooked 8 -q all.q <<<"$script"
            [[ $script == true ]] || assert_equal "$job_out" $'n1\nn2'
            assert_no_processes
            assert_one_task_a_host "$job_id"
        done
    done
}

@test "qsub -V into a PE without control_slaves leaves its MPIs their ssh" {
    need_commands mpirun.openmpi mpiexec.mpich
    echo 'plm_rsh_disable_qrsh = 1' | install -Dm 644 /dev/stdin "$LAB_DIR/home/bob/.openmpi/mca-params.conf"
    TWIN_PRELUDE+=$'\n''inner() {
        qsub -V -cwd -pe loose 2 -q all.q -j y -o $PWD.out <<<"$* | sort; touch end" >/dev/null
        await 90 test -e end && cat $PWD.out
    }'
    twin -u bob -pe mpi 2 -q all.q <<'END'
inner mpirun.openmpi --bind-to none hostname #=> ^n2$
inner 'mkfifo $TMPDIR/open; mpiexec.mpich -launcher ssh hostname <>$TMPDIR/open' #=> ^n2$
inner '(ssh n1 hostname; ssh n2 hostname)' #=> ^n2$
END
}

@test "a script may use JOB_ID and SGE_TASK_ID for its own ends" {
    cases='SGE_TASK_ID=3 ssh n2 hostname #=> ^n2$
SGE_TASK_ID=1 SGE_TASK_FIRST=1 ssh n2 hostname #=> ^n2$
JOB_ID=1001; ssh n2 hostname; ssh n1 hostname #=> ^n2$'
    twin -pe mpi 4 -q all.q <<<"$cases"

    # Here the first call starts the leader.
    for array in '' '-t 1' '-t 2'; do
        # shellcheck disable=SC2086
        ge_job -pe first-hooked 4 -q all.q -masterq all.q@n1 $array <<'END'
PATH=$QTETHER_SHIMS:$PATH
JOB_ID=run7 SGE_TASK_ID=3 ssh n2 'echo $JOB_ID $SGE_TASK_ID; ssh n1 printenv QTETHER_HOST JOB_ID'
END
        task=${array#-t }
        assert_equal "$(xargs <<<"$job_out")" "${job_id%%.*} ${task:-undefined} n1 ${job_id%%.*}"
    done
}

@test "Open MPI's daemons start as under qrsh: in the job's directory, through the starter_method" {
    need_commands mpirun.openmpi
    install -d -m 1777 "$LAB_DIR/wd"
    printf '#!/bin/sh\nexec orted "$@"\n' | install /dev/stdin "$LAB_DIR/wd/agent"
    for pe in mpi mpi-hooked; do
        ge_job -pe $pe 8 -q eval.q -masterq eval.q@n1 -wd "$LAB_DIR/wd" -o "$LAB_DIR/wd/$pe" <<'END'
#!/bin/bash
mpirun='mpirun.openmpi --map-by node --bind-to none -n 2'
WHERE=mine $mpirun printenv WHERE
$mpirun --launch-agent ./agent printenv HOSTNAME
exec $mpirun printenv WHERE
END
        assert_equal "$pe $(sort "$LAB_DIR/wd/$pe" | xargs)" "$pe mine n1 n1 n2 n2 n2"
    done
}

@test "Open MPI that is set to use ssh runs under a starter_method that is no shell" {
    need_commands mpirun.openmpi
    echo 'plm_rsh_disable_qrsh = 1' | install -Dm 644 /dev/stdin "$LAB_DIR/home/bob/.openmpi/mca-params.conf"
    for queue in exec.q tidy.q; do
        TWIN_QUEUE=$queue twin -u bob -pe mpi 8 -q "$queue" <<'END'
ompi hostname #=> ^n2$
ompi --prefix /usr hostname #=> ^n2$
END
    done
}

@test "the manual's PATH line reaches the shims if only some PEs of a pattern have the hooks" {
    ge_job -pe 'mpi*' 2 -q all.q -masterq all.q@n1 <<'END'
echo "${OMPI_MCA_plm_rsh_agent-none} $(command -v ssh)"
PATH=${QTETHER_SHIMS:-$TMPDIR}:$PATH
ssh n2 printenv QTETHER_HOST
END
    assert_matches "$job_out" $'^none (/usr)?/bin/ssh\nn2$'
}

@test "a launcher that its caller left behind is silent at the job's end" {
    for pe in mpi mpi-hooked; do
        ge_job -pe $pe 4 -q all.q -masterq all.q@n1 <<'END'
#!/bin/bash
[[ $PE == *hooked ]] && via=qtether-rsh || via='ssh -n'
mkfifo $TMPDIR/up
(setsid $via n2 'echo up; exec sleep 20' >$TMPDIR/up & head -n 1 $TMPDIR/up)
END
        assert_equal "$job_out/$job_err" up/
    done
}

@test "an MPI that launches by ssh reaches a host outside the job" {
    need_commands mpiexec.mpich
    TWIN_SERVED='! qtether-rsh n2 true 2>/dev/null' twin -pe mpi 2 -q all.q@n1 <<'END'
mpich -launcher ssh -hosts n1,n2 hostname #=> ^n2$
END
}

@test "ssh sends variables, and the system's files win over them" {
    TWIN_SERVED='ssh -o SendEnv=GIT_PROTOCOL -o SetEnv=LC_A=1 n2 printenv QTETHER_HOST' twin -pe mpi 2 -q all.q <<'END'
export LANG=C LC_TIME=POSIX; ssh n2 'echo $LANG $LC_TIME' #=> ^C.UTF-8 POSIX$
GIT_PROTOCOL=version=2 ssh -o SendEnv=GIT_PROTOCOL n2 printenv GIT_PROTOCOL #=> ^version=2$
LC_A=0 LC_D=4 ssh -o 'SetEnv LC_A=1 LC_B="x y"' -oSetEnv=LC_C=3 -o 'SendEnv X LC_?' n2 'echo $LC_A,$LC_B,$LC_C,$LC_D' #=> ^1,x y,,4$
END
}

# This is the last test, since it takes the programs away.
@test "mpirun runs where the programs are missing: in a container, or in a job that was queued before" {
    need_commands mpirun.openmpi mpiexec.mpich
    one=$(ge_submit -h -pe mpi-hooked 2 -q all.q@n1 <<<'PATH=$TMPDIR; /bin/ln -s /bin/false $PATH; /usr/bin/mkfifo $PATH/open
        /usr/bin/mpirun.openmpi --bind-to none /bin/hostname && /usr/bin/mpiexec.mpich /bin/hostname <>$PATH/open')
    two=$(ge_submit -h -pe mpi-hooked 2 -q all.q <<<'mpirun.openmpi --bind-to none hostname | sort
        qrsh -inherit n2 hostname; ssh n2 hostname')
    for host in n1 n2; do lab_on $host mount -t tmpfs none "$QTETHER_PREFIX"; done
    ge qrls "$one" "$two"
    ge_wait "$one"
    assert_equal "$job_status $(xargs <<<"$job_out")" '0 n1 n1 n1 n1'
    ge_wait "$two"
    assert_equal "$job_status $(xargs <<<"$job_out")" '0 n1 n2 n2 n2'
    assert_no_queue_in_error
}
