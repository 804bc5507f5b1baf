#!/usr/bin/env bats
# qtether install and uninstall gridengine, at a site with ssh, its own procedures and its own JSV.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load site

make_site_files() {
    mkdir "$LAB_DIR/site"
    cat >"$LAB_DIR/site/procedure" <<'SCRIPT'
#!/bin/sh
printf '%s' "site $(id -un)"
printf ' [%s]' "$@"
echo
[ "$JOB_NAME $1" != "unfit start" ] || exit 100
SCRIPT
    cat >"$LAB_DIR/site/jsv" <<'SCRIPT'
#!/bin/bash
while IFS= read -r line; do
    case $line in
    START) name='' && printf '%s\n' 'SEND ENV' STARTED ;;
    'PARAM N '*) name=${line#PARAM N } ;;
    'ENV ADD MOVE_TO '*) echo "PARAM pe_name ${line##* }" ;;
    BEGIN)
        [[ $name != forbidden ]] || { echo 'RESULT STATE REJECT not at this site' && continue; }
        printf '%s\n' "ENV ADD SEEN_BY_SITE $name" 'RESULT STATE CORRECT'
        ;;
    QUIT) exit ;;
    esac
done
SCRIPT
    printf '%s\n' '#!/bin/sh' 'while read -r word && [ "$word" != quit ]; do printf "begin\nend\n"; done' \
        >"$LAB_DIR/site/sensor"
    printf '%s\n' '#!/bin/sh' 'kill -SEGV $$' >"$LAB_DIR/site/crash"
    chmod 755 "$LAB_DIR/site" "$LAB_DIR"/site/*
}

setup_file() {
    ge_start 2 ssh || return 0
    make_site_files
    gelab pe mpi '$round_robin' \
        start_proc_args "$LAB_DIR/site/procedure start \$job_name \$pe_slots" \
        stop_proc_args "$LAB_DIR/site/procedure stop \$job_id"
    gelab pe others '$round_robin' start_proc_args "root@$LAB_DIR/site/procedure start \$job_owner" \
        stop_proc_args "bob@$LAB_DIR/site/procedure stop \$job_name"
    gelab pe loose '$fill_up' control_slaves FALSE
    gelab set jsv_url "script:bob@$LAB_DIR/site/jsv" load_sensor "$LAB_DIR/site/sensor" \
        execd_params 'KEEP_ACTIVE=false ENABLE_BINDING=false'
    dump >"$LAB_DIR/before"
}

teardown_file() { ge_stop; }

setup() {
    need_lab
    libexec=$QTETHER_PREFIX/libexec/qtether
}

teardown() { clear_site; }

# variables QSUB_ARGS...: the variables of a held job.
variables() {
    local id
    id=$(ge -u alice qsub -h -terse -b y "$@") || return
    ge qstat -j "$id" | sed -n '/^env_list:/,/^\(script_file\|job_args\):/p' | sed '$d; s/^env_list: *\(TERM=NONE,\)\?//'
}

# submit_named NAME PE <SCRIPT: as ge_submit, which names every job "job".
submit_named() {
    ge -u alice qsub -terse -cwd -N "$1" -pe "$2" 2 -o 'job.$JOB_ID.out' -e 'job.$JOB_ID.err'
}

@test "a dry run prints each change as before and after, and makes none" {
    run -0 site install --pe mpi "${RSH[@]}" --dry-run
    assert_matches "$output" "PE mpi: start_proc_args.  before: $LAB_DIR/site/procedure start [^:]*after: .*qtether-pe-hook"
    assert_matches "$output" 'global: rsh_daemon.  before: /usr/sbin/sshd -i.  after: .*qtether-rsh-daemon'
    assert_contains "$output" 'no X11 forwarding'
    assert_matches "$output" 'changes planned and none made.$'
    assert_as_before
}

@test "everything goes in, a second install changes nothing, and uninstall leaves no trace" {
    site install --pe mpi --pe others "${RSH[@]}" --load-sensor
    site install --queue all.q
    installed=$(dump)
    run -0 site install --pe mpi "${RSH[@]}" --load-sensor
    assert_equal "${lines[-1]}" 'Nothing to change.'
    run -0 site install --queue all.q
    assert_equal "$(grep -v '^Note: OCS' <<<"$output")" 'Nothing to change.'
    assert_equal "$(dump)" "$installed"
    assert_equal "$(grep -E '^(rlogin|qlogin)_' <<<"$installed")" "$(grep -E '^(rlogin|qlogin)_' "$LAB_DIR/before")"
    assert_matches "$(ge qconf -sp qtether-rr)" 'allocation_rule +\$round_robin'
    assert_matches "$(ge qconf -sp qtether-fill)" 'allocation_rule +\$fill_up'

    gelab sync
    script='"$HYDRA_LAUNCHER_EXEC" n1 hostname && "$HYDRA_LAUNCHER_EXEC" n2 hostname'
    stock=$(ge_submit -pe qtether-rr 2 <<<"$script")
    other=$(ge_submit -pe others 2 <<<"$script")
    id=$(submit_named 'a;`b`' mpi <<<"$script; echo \"\$SEEN_BY_SITE\"")
    ge_wait "$id"
    assert_equal "$job_out" $'site alice [start] [a;`b`] [2]\nn1\nn2\na;`b`\nsite alice [stop] '"[$id]"
    ge_wait "$stock"
    assert_equal "$job_out" $'n1\nn2'
    ge_wait "$other"
    assert_equal "$job_status $job_out" $'0 site root [start] [alice]\nn1\nn2\nsite bob [stop] [job]'

    run -0 site uninstall --dry-run
    assert_equal "$(dump)" "$installed"
    site uninstall
    assert_as_before
    run -0 site uninstall
    assert_equal "$output" 'Nothing to change.'
}

@test "the JSV chains the site's, and adds only what the user has not chosen, only for hooked PEs" {
    site install --pe mpi --pe rr
    ours=OMPI_MCA_plm_rsh_agent=$QTETHER_PREFIX/bin/qtether-rsh
    assert_matches "$(variables -N one -pe mpi 2 true)" "^SEEN_BY_SITE=one,$ours -inherit -nostdin -V : .*HYDRA_LAUNCHER_EXEC="
    assert_equal "$(variables -N two true)" SEEN_BY_SITE=two
    assert_equal "$(variables -N three -pe fill 2 true)" SEEN_BY_SITE=three
    assert_contains "$(variables -pe 'mp?' 2 true)" "$ours"
    refute_contains "$(variables -pe '*' 2 true)" qtether-rsh
    assert_contains "$(variables -pe fill 2 -v MOVE_TO=rr true)" "$ours"
    refute_contains "$(variables -pe rr 2 -v MOVE_TO=fill true)" qtether-rsh
    chosen=$(variables -pe mpi 2 -v HYDRA_LAUNCHER=ssh,OMPI_MCA_plm_rsh_agent=ssh true)
    assert_matches "$chosen" '^HYDRA_LAUNCHER=ssh,OMPI_MCA_plm_rsh_agent=ssh,.*I_MPI_HYDRA_BOOTSTRAP_EXEC='
    refute_contains "$chosen" HYDRA_LAUNCHER_EXEC
    run -1 variables -N forbidden -pe mpi 2 true
    assert_contains "$output" 'not at this site'
    assert_contains "$(lab_on head ps -u bob -o args=)" "$LAB_DIR/site/jsv"

    site uninstall --pe rr
    refute_contains "$(variables -pe rr 2 true)" qtether-rsh
    assert_contains "$(variables -pe mpi 2 true)" "$ours"
}

@test "a job's own text is only text to the JSV" {
    site install --pe mpi
    for text in $'a\nBEGIN' $'a\nBEGIN\nSTART\nQUIT\nb' '$(touch /tmp/ran)`touch /tmp/ran`' $'\xff\xc3' \
        $'x\nENV ADD $(touch /tmp/ran) 1\nENV ADD a[$(touch /tmp/ran)] 1'; do
        assert_matches "$(variables -N text -pe mpi 2 -v "TEXT=$text" echo "$text" | tr -c '[:print:]' .)" \
            'SEEN_BY_SITE=text,OMPI_MCA'
        run -1 variables -N forbidden echo "$text"
    done
    [[ ! -e $LAB_DIR/host/head/tmp/ran ]]
}

@test "a procedure of another user stays as it is, and a PE is served with one hook or none" {
    gelab pe first '$round_robin' start_proc_args "root@$LAB_DIR/site/procedure start"
    gelab pe last '$round_robin' stop_proc_args "root@$LAB_DIR/site/procedure stop"
    run -0 site install --pe others --pe first --pe last
    assert_contains "$output" 'stop_proc_args of PE others runs as bob, so it goes without the hook'
    assert_equal "$(lab_on head SGE_SINGLE_LINE=1 qconf -sp others -sp first -sp last | grep -c '@.*qtether')" 0
    run -0 site install
    assert_equal "$output" 'Nothing to change.'
    for pe in others first last; do
        jobs+=("$(ge_submit -pe "$pe" 2 <<<'"$HYDRA_LAUNCHER_EXEC" n1 printenv QTETHER_HOST &&
            "$HYDRA_LAUNCHER_EXEC" n2 printenv QTETHER_HOST')")
    done
    for id in "${jobs[@]}"; do
        ge_wait "$id"
        assert_equal "$job_status $(grep -v ^site <<<"$job_out")$job_err" $'0 n1\nn2'
        assert_one_task_a_host "$id"
    done
    assert_no_processes n1 n2
    site uninstall
    for pe in first last; do ge qconf -dattr queue pe_list "$pe" all.q && ge qconf -dp "$pe"; done
    assert_as_before
}

@test "the site's start procedure keeps its say, and the hook runs after it" {
    printf '%s\n' '#!/bin/sh' 'echo "hook $1 $(id -un)"' >"$LAB_DIR/site/hook"
    chmod 755 "$LAB_DIR/site/hook"
    cover "$LAB_DIR/site/hook" "$libexec/qtether-pe-hook"
    site install --pe mpi
    unfit=$(submit_named unfit mpi <<<'echo ran')
    ge_job -pe mpi 2 <<<'echo ran'
    assert_equal "$job_out" $'site alice [start] [job] [2]\nhook start alice\nran\nhook stop alice\nsite alice [stop] '"[$job_id]"
    await 60 eval '[[ $(ge qstat -u alice) == *Eqw* ]]'
    refute_contains "$(ge_output "$unfit")" 'hook start'
    assert_no_queue_in_error
}

@test "with the programs deleted, jobs run over ssh as before and no queue goes into error" {
    site install --pe mpi --pe others "${RSH[@]}" --load-sensor
    mkdir "$LAB_DIR/empty"
    cover "$LAB_DIR/empty" "$QTETHER_PREFIX"
    gelab sync
    script='qrsh -inherit n1 hostname && qrsh -inherit n2 hostname; echo "$SEEN_BY_SITE$HYDRA_LAUNCHER_EXEC"'
    other=$(ge_submit -pe others 2 <<<"$script")
    ge_job -pe mpi 2 <<<"$script"
    assert_equal "$job_out" $'site alice [start] [job] [2]\nn1\nn2\njob\nsite alice [stop] '"[$job_id]"
    ge_wait "$other"
    assert_equal "$job_out" $'site root [start] [alice]\nn1\nn2\njob\nsite bob [stop] [job]'
    run -1 variables -N forbidden -pe mpi 2 true
    assert_no_queue_in_error
}

@test "programs that crash or hang, and a broken settings file, stop no job" {
    site install --pe mpi
    echo 'launch = { timeout = ' >"$LAB_DIR/site/broken.conf"
    cover "$LAB_DIR/site/broken.conf" "$QTETHER_PREFIX/etc/qtether.conf"
    assert_contains "$(variables -pe mpi 2 true)" qtether-rsh
    run -0 lab_on head -u alice qtether qsub -terse -h -b y true
    assert_matches "$output" '^[0-9]+$'
    ge_job -pe mpi 2 <<<'echo ran'
    assert_contains "$job_out" ran
    uncover

    cp "$LAB_DIR/site/crash" "$LAB_DIR/site/program"
    cover "$LAB_DIR/site/program" "$libexec/qtether-jsv"
    cover "$LAB_DIR/site/crash" "$libexec/qtether-pe-hook"
    ge_job -pe mpi 2 <<<'echo "ran $SEEN_BY_SITE$HYDRA_LAUNCHER_EXEC."'
    assert_matches "$job_out" '\[start\].*ran job\..*\[stop\]'
    assert_no_queue_in_error
    printf '%s\n' '#!/bin/sh' 'echo nonsense; echo noise >&2; exec sleep 600' >"$LAB_DIR/site/program"
    assert_equal "$(variables -N late -pe mpi 2 true)" SEEN_BY_SITE=late
}

# at_second_change SIGNAL ARGS...: an install that gets SIGNAL when it has changed one PE.
at_second_change() {
    local root=$LAB_DIR/root-$1 folder
    folder=$root/bin/$(/usr/share/gridengine/util/arch)
    mkdir -p "$folder"
    ln -s "$LAB_DIR/sge/default" "$root"
    printf '%s\n' '#!/bin/sh' '/usr/lib/gridengine/qconf "$@" || exit' \
        "[ \"\$1\" != -Mp ] || ! mkdir $root/sent || kill -$1 \$PPID" >"$folder/qconf"
    chmod +x "$folder/qconf"
    lab_on head SGE_ROOT="$root" qtether install gridengine --state-dir "$LAB_DIR/state" "${@:2}"
}

@test "a failure or an interrupt half-way is rolled back, and uninstall clears up after a kill" {
    # qmaster cannot see n1's /tmp, so it refuses the JSV when all else is in place.
    run -125 lab_on n1 qtether install gridengine --queue all.q --load-sensor --state-dir /tmp/state
    assert_matches "$output" 'qtether: qconf -Mconf: .*; every change was undone'
    [[ ! -e $LAB_DIR/host/n1/tmp/state ]]
    assert_as_before

    run -125 at_second_change TERM --pe mpi --pe others
    assert_contains "$output" 'interrupted; every change was undone'
    assert_as_before

    run ! at_second_change KILL --queue all.q
    assert_contains "$(ge qconf -sp qtether-rr)" qtether-pe-hook
    site uninstall --state-dir "$LAB_DIR/state"
    [[ ! -e $LAB_DIR/state ]]
    assert_as_before
}

@test "what cannot work is refused before anything changes" {
    run -125 site install --pe mpi --pe mpj
    assert_contains "$output" 'there is no PE mpj'
    run -125 site install --pe mpi --pe loose
    assert_contains "$output" 'PE loose has control_slaves FALSE'
    run -125 site install --queue nothing.q
    assert_contains "$output" nothing.q
    run -125 lab_on head -u alice qtether install gridengine --pe mpi --state-dir /tmp/alice
    assert_contains "$output" manager
    run -125 lab_on head unshare -m sh -c 'mount -t tmpfs none /run/munge && qtether install gridengine --pe mpi --rsh'
    assert_contains "$output" '--rsh needs a running munged'
    assert_as_before

    echo 'rsh_daemon builtin' >"$LAB_DIR/n2"
    ge qconf -Aconf n2
    run site install --pe mpi "${RSH[@]}" --dry-run
    ge qconf -dconf n2
    assert_contains "$output" "host n2 overrides rsh_daemon with 'builtin'"
}

# assert_ports_within REGEX: each port that qtether listens on, or gave a shepherd to call back.
assert_ports_within() {
    local host port ports=''
    for host in n1 n2; do
        ports+=$(lab_on "$host" ss -ltnpH | awk '/"qtether/ { sub(/.*:/, " ", $4); printf "%s", $4 }')
    done
    assert_matches "$ports" '^( [0-9]+)+$'
    ports+=" $(sed -n 's/^QRSH_PORT=.*://p' "$LAB_DIR"/spool/execd/*/active_jobs/*/*/environment | grep .)"
    for port in $ports; do assert_matches "$port" "^$1\$"; done
}

@test "a job keeps to link.ports, and outlives an upgrade and an uninstall" {
    site install --pe mpi
    site install --queue all.q "${RSH[@]}"
    gelab sync
    echo 'link = { ports = "20000-20019"; };' >"$LAB_DIR/site/ports.conf"
    id=$(ge_submit -pe qtether-rr 2 -v QTETHER_CONFIG="$LAB_DIR/site/ports.conf" <<<'for step in 1 2; do
        "$HYDRA_LAUNCHER_EXEC" n1 true && "$HYDRA_LAUNCHER_EXEC" n2 true && echo "step $step"
        until [ -e "go.$JOB_ID" ]; do sleep 0.1; done
    done
    /usr/bin/qrsh -inherit n2 hostname')
    await 120 ge_printed "$id" 'step 1'
    assert_ports_within '200[01][0-9]'

    installed=$(dump)
    lab_on head SGE_SINGLE_LINE=1 qconf -sp mpi | sed "s|$libexec|/opt/older/libexec/qtether|" >"$LAB_DIR/older"
    ge qconf -Mp older
    site install
    assert_equal "$(dump)" "$installed"

    run -0 site uninstall
    assert_contains "$output" 'the rsh pair stays'
    assert_contains "$output" 'PE qtether-rr stays on its queues'
    touch "$LAB_DIR/home/alice/go.$id"
    ge_wait "$id"
    if is_ocs; then # where that PE's agent is its host's only task
        assert_equal "$job_status $job_out" $'1 step 1\nstep 2'
    else
        assert_equal "$job_status $job_out" $'0 step 1\nstep 2\nn2'
    fi
    site uninstall
    assert_as_before
}

@test "the pair is not put in under a running parallel job" {
    id=$(ge_submit -pe rr 2 <<<'echo started; sleep 600')
    await 60 ge_printed "$id" started
    run -125 site install --pe mpi --rsh
    is_ocs || assert_contains "$output" 'running parallel jobs (1)'
    site install --pe mpi --rsh --force --dry-run
    assert_as_before
}

reported() { [[ $(ge qhost -F qtether_failures | grep -c 'hl:qtether_failures=0') == 2 ]]; }

@test "the load sensor reports, and its complex stays while a threshold names it" {
    site install --pe mpi --load-sensor
    await 60 reported
    ge qconf -mattr queue load_thresholds qtether_failures=3 all.q
    run -0 site uninstall
    assert_contains "$output" 'the complex qtether_failures stays'
    ge qconf -rattr queue load_thresholds NONE all.q
    site uninstall
    assert_as_before
}

# Last, since its edits stay.
@test "uninstall leaves the administrator's later edits alone" {
    site install --pe mpi
    site install --queue all.q
    lab_on head SGE_SINGLE_LINE=1 qconf -sp mpi | sed 's/^slots.*/slots 77/; s/ \$pe_slots$/ later/' >"$LAB_DIR/edited"
    ge qconf -Mp edited
    ge qconf -mattr pe slots 5 qtether-fill
    gelab set jsv_url none
    run -0 site uninstall
    assert_contains "$output" 'PE qtether-fill stays, without the hooks'
    run -0 lab_on head SGE_SINGLE_LINE=1 qconf -sp mpi -sp qtether-fill -sconf
    assert_matches "$output" "slots +77.*start_proc_args +$LAB_DIR/site/procedure start .job_name later"$'\n'
    assert_matches "$output" 'qtether-fill.slots +5.*jsv_url +none'
    refute_contains "$(dump)" qtether-pe-hook
    refute_contains "$(dump)" qtether-rr
    [[ ! -e $LAB_DIR/sge/default/common/qtether ]]
}
