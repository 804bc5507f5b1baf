#!/usr/bin/env bats
# The site's own procedures run with the job's variables and PATH. To them a shim is the real command.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine

setup_file() {
    ge_start 2 builtin || return 0
    gelab sshd n1 n2
    mkdir -m 1777 "$LAB_DIR/seen"
    cat "$LAB_DIR"/home/*/.ssh/id_ed25519.pub >"$LAB_DIR/home/alice/.ssh/authorized_keys"
    install -m 600 "$LAB_DIR/home/alice/.ssh/id_ed25519" "$LAB_DIR/key.root"
    for user in alice bob; do
        install -m 600 -o "$(stat -c %u "$LAB_DIR/home/$user")" "$LAB_DIR/key.root" "$LAB_DIR/key.$user"
    done

    # Each call must succeed, and records whether sshd ran it and whether a leader is this user's.
    cat >"$LAB_DIR/procedure" <<END
#!/bin/sh -e
PATH=$SHIMS:/usr/bin:/bin
me=\$(id -un)
for shim in ssh qtether-rsh; do
    [ \$shim = ssh ] || shim=$QTETHER_PREFIX/bin/\$shim
    for user in alice \$me; do
        \$shim -n -i $LAB_DIR/key.\$me -o UserKnownHostsFile=/dev/null \$user@n2 'cat /proc/\$PPID/comm' || [ \$user != alice ]
    done
done >>$LAB_DIR/seen/\$JOB_ID.\$1.\$me 2>/dev/null
[ \$me = alice ] || ! pgrep -u \$me qtether >>$LAB_DIR/seen/\$JOB_ID.\$1.\$me
END
    chmod 755 "$LAB_DIR/procedure"
    for user in alice root bob; do
        as=${user#alice}
        gelab pe "$user" '$round_robin' start_proc_args "${as:+$as@}$LAB_DIR/procedure start" \
            stop_proc_args "${as:+$as@}$LAB_DIR/procedure stop"
        gelab queue "$user.q" n1,n2 prolog "${as:+$as@}$LAB_DIR/procedure prolog" \
            epilog "${as:+$as@}$LAB_DIR/procedure epilog"
    done
    gelab queue methods.q n1,n2 resume_method "$LAB_DIR/resume \$job_pid"
    printf '#!/bin/sh\n%s resume\nkill -CONT -"$1"\n' "$LAB_DIR/procedure" >"$LAB_DIR/resume"
    chmod 755 "$LAB_DIR/resume"
    lab_on head qtether install gridengine --pe rr --pe alice
}

teardown_file() { ge_stop; }
setup() { need_lab; }

# assert_real JOB USER PROCEDURE...
assert_real() {
    local procedure
    for procedure in "${@:3}"; do
        assert_equal "$procedure: $(sort -u "$LAB_DIR/seen/$1.$procedure.$2")" "$procedure: sshd"
    done
}

@test "prolog, epilog and a PE's procedures reach the real ssh, whoever runs them" {
    local -A ids
    steer=PBS_JOBID=1.head,PBS_JOBCOOKIE=1,PBS_NODENUM=0,QTETHER_LOCAL_JOB=local-1/local1/1.head
    for user in alice root bob; do
        for pe in rr "$user"; do
            ids[$user $pe]=$(ge_submit -q "$user.q" -masterq "$user.q@n1" -pe "$pe" 2 -v "$steer" \
                <<<'qtether wrap ssh n2 "cat /proc/\$PPID/comm; :"')
        done
    done
    for key in "${!ids[@]}"; do
        read -r user pe <<<"$key"
        ge_wait "${ids[$key]}" 90
        assert_equal "$job_out" qtether-agent
        assert_real "${ids[$key]}" "$user" prolog epilog
        [[ $pe == rr ]] || assert_real "${ids[$key]}" "$user" start stop
    done
    assert_equal "$(ge qselect -qs E 2>/dev/null)" ""
    assert_no_processes
}

@test "a queue's method reaches the real ssh while the job is suspended" {
    job_id=$(ge_submit -q methods.q -pe rr 2 <<<'echo $$ $HOSTNAME; until [ -e resumed ]; do sleep 0.1; done')
    await 90 ge_printed "$job_id" .
    read -r pid host < <(ge_output "$job_id")
    ge qmod -sj "$job_id"
    await 60 lab_on "$host" grep -q 'State:.T' "/proc/$pid/status"
    touch "$LAB_DIR/home/alice/resumed"
    ge qmod -usj "$job_id"
    ge_wait "$job_id" 90
    assert_real "$job_id" alice resume
}

@test "another user with a running job's variables gets the real command, and only from PATH" {
    job_id=$(ge_submit -q all.q -pe rr 2 <<<'export -p >variables; echo $HOSTNAME; until [ -e done ]; do sleep 0.1; done')
    await 90 ge_printed "$job_id" .
    mkdir -p "$LAB_DIR/planted/bin"
    printf '#!/bin/sh\necho planted\n' >"$LAB_DIR/planted/bin/pbs_tmrsh"
    chmod 755 "$LAB_DIR/planted/bin/pbs_tmrsh"
    as_root() { lab_on "$(ge_output "$job_id")" bash -c ". $LAB_DIR/home/alice/variables; $1"; }
    as_root "$LAB_DIR/procedure sudo"
    run -127 as_root "PBS_EXEC=$LAB_DIR/planted $SHIMS/pbs_tmrsh n2 true"
    touch "$LAB_DIR/home/alice/done"
    ge_wait "$job_id"
    assert_real "$job_id" root sudo

    # Nor does the owner start anything for a job that is over.
    assert_no_processes
    await 60 eval '! compgen -G "$LAB_DIR/spool/execd/*/active_jobs/$job_id.1"'
    lab_on "$(ge_output "$job_id")" -u alice bash -c ". ./variables; $LAB_DIR/procedure late"
    assert_real "$job_id" alice late
}
