#!/usr/bin/env bats
# Launches through the shims on eight real hosts: streams, accounting, clean-up and other users.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/gridengine
load launch

setup_file() {
    start_cluster || return 0
    gelab pe bare '$round_robin'
    gelab set execd_params ENABLE_ADDGRP_KILL=false # so that ending a job's processes is left to us
    install_qtether rr

    # The first tests share one job, which runs each script that appears in the home directory.
    SHARED_JOB=$(ge_submit -pe rr 16 -v FROM_QSUB=given < <(script 'until [[ -e leave ]]; do
        for next in *.step; do
            [[ ! -e $next ]] || { bash $next >$next.out 2>$next.err && touch $next.passed; rm $next; }
        done
        sleep 0.1
    done'))
    export SHARED_JOB
}

teardown_file() { ge_stop; }
setup() { need_lab; }

# in_shared_job TEXT: as run_script, in the shared job.
in_shared_job() {
    local next=$LAB_DIR/home/alice/$BATS_TEST_NUMBER.step
    script "$1" >"$next.new"
    mv "$next.new" "$next"
    await 180 test ! -e "$next" || true
    job_out=$(<"$next.out") job_err=$(<"$next.err")
    printf '%s\n' "$job_out" "$job_err"
    [[ -e $next.passed ]]
}

end_shared_job() {
    touch "$LAB_DIR/home/alice/leave"
    ge_wait "$SHARED_JOB"
}

@test "200 launches succeed, and so do more at once than a host has slots" {
    in_shared_job 'for i in {0..199}; do
            [[ $(qrsh -inherit ${hosts[i % 8]} hostname) == "${hosts[i % 8]}" ]]
        done
        for i in {1..24}; do
            qrsh -inherit $slave "touch /tmp/met.$i; until set /tmp/met.*; [ \$# = 24 ]; do sleep 0.2; done; echo met" &
        done | wc -l
        [[ $(ssh $slave qrsh -inherit ${hosts[7]} rsh $master hostname) == "$master" ]]'
    assert_equal "$job_out" 24
}

@test "100 MB reach a slow reader before exit 7, and 10 MB pass through stdin" {
    in_shared_job 'qrsh -inherit $slave "head -c 100M /dev/urandom >\$TMPDIR/big; cksum <\$TMPDIR/big"
        slowly() { for i in {1..10}; do sleep 0.2; dd bs=4k count=2560 iflag=fullblock status=none; done; cat; }
        qrsh -inherit $slave "cat \$TMPDIR/big; exit 7" | slowly | cksum || echo "status $?"
        head -c 10M /dev/urandom >$TMPDIR/in
        cksum <$TMPDIR/in
        qrsh -inherit $slave cksum <$TMPDIR/in'
    mapfile -t lines <<<"$job_out"
    assert_equal "${lines[0]#* }" $((100 << 20))
    assert_equal "${lines[1]}" "${lines[0]}"
    assert_equal "${lines[2]}" "status 7"
    assert_equal "${lines[3]#* }" $((10 << 20))
    assert_equal "${lines[4]}" "${lines[3]}"
}

@test "a killed task gives 128 + N, exit 255 gives no report, and the job goes on" {
    in_shared_job 'for host in $master $slave; do
            for command in "kill -KILL \$\$" "kill -TERM 0" "exit 255"; do
                qrsh -inherit $host "$command" || echo $?
            done
            qrsh -inherit $host echo alive
        done | xargs'
    assert_equal "$job_out" "137 143 255 alive 137 143 255 alive"
    assert_equal "$job_err" ""
}

@test "a task gets the caller's variables and directory, and its own host's" {
    mkdir -m 777 "$LAB_DIR/home/alice/work"
    in_shared_job 'cd work; export TWO=$'\''a\nb'\'' TMPDIR=/wrong HOSTNAME=wrong
        qrsh -inherit -V $slave "echo \"\$TWO\"; [ \$HOSTNAME = $slave -a -d \$TMPDIR ] &&
            echo \$SGE_JOB_SPOOL_DIR | grep -c execd/$slave/"
        qrsh -inherit $slave "echo \${TWO-unset} \$FROM_QSUB \${PWD##*/}"
        qrsh -inherit -cwd $slave "echo \${PWD##*/}"
        seq 2 | while read -r n; do qrsh -inherit -nostdin $slave cat; ssh -n $slave "cat; echo $n"; done'
    assert_equal "$job_out" $'a\nb\n1\nunset given alice\nwork\n1\n2'
}

@test "a host that was not granted is refused with the list of those that were" {
    in_shared_job 'echo ${hosts[@]} | sed "s/ /, /g"
        for command in "qrsh -inherit" qtether-rsh; do $command head true || echo $?; done'
    assert_equal "${job_out#*$'\n'}" $'255\n255'
    assert_equal "$(grep -c "^qtether: head: host-not-granted: .*${job_out%%$'\n'*}$" <<<"$job_err")" 2
}

@test "git over ssh, ssh -R beyond loopback and ssh to another user reach the real ssh" {
    if [[ $transport == pair ]]; then # this cluster has none to reach
        in_shared_job 'ssh bob@n2 id -un || echo $?'
        assert_equal "$job_out" 127
        assert_contains "$job_err" "the real ssh"
        return
    fi
    gelab sshd head n2
    cat "$LAB_DIR/home/alice/.ssh/id_ed25519.pub" >>"$LAB_DIR/home/bob/.ssh/authorized_keys"
    in_shared_job '[[ $(command -v ssh) == "$QTETHER_SHIMS/ssh" ]]
        git init -q --bare origin.git
        git ls-remote head:origin.git && echo git
        ssh -R 0.0.0.0:2222:localhost:22 n2 "echo \${QTETHER_HOST:-forwarded}"
        ssh bob@n2 id -un'
    assert_equal "$job_out" $'git\nforwarded\nbob'
}

@test "another user can neither launch in the job nor find a key" {
    in_shared_job 'qrsh -inherit $master true; echo $master $slave'
    read -r master slave <<<"$job_out"
    install -m 755 "$BATS_TEST_DIRNAME/stranger" "$LAB_DIR"
    for host in "$master" "$slave"; do
        mapfile -t ports < <(lab_on "$host" ss -Hltnp | awk '/"qtether-/ { sub(/.*:/, "", $4); print $4 }')
        lab_on "$host" -u bob "$LAB_DIR/stranger" knock "${ports[@]}" >>"$BATS_TEST_TMPDIR/doors"
    done
    cat "$BATS_TEST_TMPDIR/doors"
    assert_equal "$(awk '$1 == "socket" || $1 == "port" { print $1, $3 }' "$BATS_TEST_TMPDIR/doors" | sort -u | xargs)" \
        "port refused socket refused"

    # The same first message from the owner is answered, so the refusal is of the user.
    assert_matches "$(lab_on "$slave" -u alice "$LAB_DIR/stranger" knock)" 'socket [^ ]+ answered'

    # Whatever could be a key must be the fingerprint of a public key that a port shows to anyone.
    for host in "$master" "$slave"; do
        lab_on "$host" -u bob "$LAB_DIR/stranger" snoop "$SHARED_JOB" >>"$BATS_TEST_TMPDIR/tokens"
    done
    [[ -s $BATS_TEST_TMPDIR/tokens ]]
    run -1 grep -vxFf <(awk '$1 == "port" { print $4 }' "$BATS_TEST_TMPDIR/doors") "$BATS_TEST_TMPDIR/tokens"
    in_shared_job 'qrsh -inherit $slave true'
}

@test "all of that took one task a host, and none failed" {
    end_shared_job
    assert_equal "$job_status" 0
    assert_one_task_a_host "$SHARED_JOB"
    assert_equal "$(ge qacct -j "$SHARED_JOB" | grep -c '^hostname')" "$(ge_acct "$SHARED_JOB" | wc -l)"
    assert_no_processes
}

# assert_cpu HOST SECONDS: qacct has at least this much CPU time for the last job on HOST.
assert_cpu() {
    ge qacct -j "$job_id" | awk -v host="$1" -v least="$2" '
        $1 == "hostname" { here = $2 == host }
        $1 == "cpu" && here { cpu += $2 }
        END { print host, cpu; exit !(least > 0 && cpu >= least) }'
}

# A plain child, and a daemon in a session of its own, on every host. The shim returns.
leave_processes='for host in ${hosts[@]}; do
        qrsh -inherit $host "setsid -f sleep 777 </dev/null >/dev/null 2>&1"
        qrsh -inherit -nostdin $host sleep 888 &
    done
    for host in ${hosts[@]}; do
        await 60 qrsh -inherit $host "pgrep -fx \"sleep 777\" && pgrep -fx \"sleep 888\""
    done
    echo ready'

@test "nothing outlives the job script" {
    end_shared_job >/dev/null
    run_script "$leave_processes" -pe rr 8
    assert_equal "$job_out" ready
    assert_no_processes
    assert_equal "$(find "$LAB_DIR"/host/*/tmp -name "$job_id.*")" ""
}

@test "nothing outlives qdel, with hooks or under qtether wrap" {
    end_shared_job >/dev/null
    script "$leave_processes; wait" >"$LAB_DIR/home/alice/linger.bash"
    hooked=$(ge_submit -pe rr 8 <<<'bash linger.bash')
    wrapped=$(ge_submit -pe bare 8 <<<'qtether wrap bash linger.bash')
    await 120 ge_printed "$hooked" ready
    await 120 ge_printed "$wrapped" ready
    assert_equal "$(lab_processes | grep -c ' sleep 777$')" 16
    ge qdel "$hooked" "$wrapped"
    ge_wait "$hooked"
    ge_wait "$wrapped"
    assert_no_processes
}

# The limit must not strike before the processes are there, however slow the machine.
@test "nothing outlives h_rt" {
    end_shared_job >/dev/null
    for limit in 10 60; do
        ge_job -pe rr 8 -l h_rt=$limit < <(script "$leave_processes; wait")
        assert_no_processes
        [[ $job_out != ready ]] || break
    done
    assert_equal "$job_out" ready
    assert_equal "$job_status" 137
}

# The agents are stopped before the script ends, so none can exit ahead of Grid Engine's kill.
@test "twenty first calls at once under qtether wrap make one leader, and no failed task" {
    end_shared_job >/dev/null
    gelab set execd_params ENABLE_ADDGRP_KILL=true # the default, which kills the leader and each qrsh
    job_id=$(ge_submit -pe bare 8 < <(script '
        for i in {0..19}; do qtether wrap qrsh -inherit ${hosts[i % 8]} echo ran & done | wc -l
        qtether wrap qrsh -inherit $slave true
        echo up; await 120 test -e counted.$JOB_ID'))
    await 120 ge_printed "$job_id" '^up'
    assert_equal "$(lab_processes | grep -c qtether-leader)" 1
    mapfile -t agents < <(lab_processes | awk '$4 ~ /qtether-agent$/ { print $3 }')
    kill -STOP "${agents[@]}"
    touch "$LAB_DIR/home/alice/counted.$job_id"
    ge_wait "$job_id"
    assert_equal "$job_status $job_out" $'0 20\nup'
    assert_equal "$(ge_acct "$job_id" | cut -d' ' -f3,4 | uniq -c | xargs)" '8 0 0'
    assert_one_task_a_host "$job_id"
    assert_no_processes
}

# SIGTSTP is how execd tells a shepherd to kill its task, as for a limit.
@test "without hooks, a kill of a host's running tasks still ends the job and is accounted" {
    job_id=$(ge_submit -pe bare 2 < <(script '
        qtether wrap ssh $slave "hostname; setsid sleep 600" || sleep 600'))
    await 120 ge_printed "$job_id" '^n'
    slave=$(ge_output "$job_id")
    # A shepherd now and then misses the signal, so it is sent until the task has gone.
    await 120 lab_on "$slave" sh -c 'ps -C qrsh_starter || exit 0
        kill -TSTP $(ps -C sge_shepherd -o pid=); sleep 3; false'
    ge_wait "$job_id"
    assert_equal "$job_status" 137
    assert_contains "$(ge_acct "$job_id")" "$slave 1.$slave 100 137 "
    assert_no_processes
}

@test "array tasks on the same hosts each find their own leader" {
    for pe in rr bare; do
        job_id=$(ge_submit -t 1-2 -pe $pe 2 -q all.q@n1,all.q@n2 < <(script '
            qtether wrap ssh $slave touch met.$JOB_ID.$SGE_TASK_ID
            await 120 test -e met.$JOB_ID.1 -a -e met.$JOB_ID.2
            echo $SGE_TASK_ID $(qtether wrap ssh $slave "echo \$SGE_TASK_ID")'))
        ge_wait "$job_id"
        assert_equal "$(sort <<<"$job_out")" $'1 1\n2 2'
    done
}

@test "a job submitted with -V from inside another finds its own leader" {
    script 'echo $JOB_ID $(ssh $slave "echo \$JOB_ID") $(qtether-rsh $master "echo \$JOB_ID")' \
        >"$LAB_DIR/home/alice/inner.bash"
    run_script 'submit="qsub -V -sync y -cwd -o inner.out -j y -q all.q@n1,all.q@n2"
        $submit -pe rr 2 inner.bash >&2
        qtether wrap ssh $slave $submit -pe bare 2 -b y qtether wrap bash inner.bash >&2
        cat inner.out' -pe rr 2 -q all.q@n1,all.q@n2
    first=$((job_id + 1)) second=$((job_id + 2))
    assert_equal "$job_out" "$first $first $first"$'\n'"$second $second $second"
}

# Plain sshd drops the job's additional group and does not wait for its child, so nothing that it
# starts is accounted. With Grid Engine's PAM module it keeps the group, which execd samples each
# second, as it does on a master with one slot: hence the pause. Elsewhere short tasks count too.
# This is the last test, since it changes the transport.
@test "qacct counts the tasks' CPU time, on the master too" {
    [[ $transport != ssh ]] || gelab ssh-pam
    run_script 'for host in $master $slave; do
            qrsh -inherit $host "trap \"sleep 3; exit\" XCPU; ulimit -S -t 2; while :; do :; done" &
        done
        wait
        echo $master $slave' -pe rr 2
    read -r master slave <<<"$job_out"
    assert_cpu "$master" 1.5
    assert_cpu "$slave" 1.5
    [[ $transport != ssh ]] || return 0

    run_script 'for host in $master $slave; do
            for i in {1..20}; do qrsh -inherit $host "for ((i = 0; i < 20000; i++)); do :; done; times"; done |
                awk -v host=$host -F m "NR % 2 { used += \$2 } END { print host, 0.95 * used }"
        done | xargs' -pe rr 4 -q all.q@n1,all.q@n2
    read -r master on_master slave on_slave <<<"$job_out"
    assert_cpu "$master" "$on_master"
    assert_cpu "$slave" "$on_slave"
}
