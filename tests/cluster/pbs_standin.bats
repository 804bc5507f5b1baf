#!/usr/bin/env bats
# The tm starter against a stand-in TM library and MoMs. pbs_real*.bats run the same cases on OpenPBS.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/pbs_standin
load ../lab/pbs_cases

setup_file() { pbs_start 5; }
teardown_file() { pbs_stop; }
setup() { need_pbs; }

# Requests travel through files, so a host is cut off only if its MoM stops reading them too.
cut_off() {
    lab_fault "$1" input iifname eth0 drop
    kill -STOP "$(mom_pid "$1")"
}

mend() {
    lab_heal "$1"
    kill -CONT "$(mom_pid "$1")"
}

@test "launches keep stdio, status, signals and placement" {
    case_launches
}

@test "nothing is left after the job is deleted, setsid children included" {
    case_nothing_is_left_after_qdel
}

@test "a killed agent is named, and its processes are swept up" {
    case_a_killed_agent_is_named_and_swept_up_after
}

@test "a first host that is not in the node file has an agent and no slots" {
    pbs_job n3 n2 n3 <<<'qtether run -l hostname | sort | paste -sd" "; qtether-rsh n1 hostname'
    assert_equal "$job_out" $'0: n3 1: n2 2: n3\nn1'
    assert_no_processes
}

@test "each host keeps the threads of its chunk, unless the user has set others" {
    pbs_job n1 n2 n3 <<'JOB'
show='echo $(hostname) $OMP_NUM_THREADS $NCPUS'
qtether run sh -c "$show" | sort | paste -sd,
qtether-rsh n2 "$show; qtether-rsh n3 '$show'" | paste -sd,
qtether wrap pbs_tmrsh n3 sh -c "$show"
export OMP_NUM_THREADS=7
qtether run sh -c "$show" | sort | paste -sd,
qtether-rsh n2 "qtether-rsh n3 '$show'"
setsid -w qtether run -w n3 sh -c "$show \$(command -v qtether)"
exec qtether run -w n2 sh -c "$show"
JOB
    assert_equal "$job_out" $'n1 1 1,n2 2 2,n3 3 3\nn2 2 2,n3 3 3\nn3 3 3\nn1 7 1,n2 7 2,n3 7 3\nn3 7 3\nn3 7 3 /usr/local/bin/qtether\nn2 7 2'
}

@test "one line in the node file is one slot, with a hint" {
    pbs_job n1 <<<'NCPUS=28 qtether run -n 28 true'
    assert_contains "$job_err" "unless it sets mpiprocs"
}

@test "ranks divide the ncpus of their chunks, and are as many as mpiprocs" {
    JOB_CPUS=8 JOB_SELECT=2:ncpus=4:mpiprocs=2 case_ranks_divide_the_cpus_of_their_chunks n1 n1 n2 n2
}

@test "a long job id is whole" {
    JOB_SERVER=$(printf 'server%.0s' {1..30}) case_a_long_job_id_is_whole n1 n2
}

@test "pbsnodes is asked by the name that it knows" {
    run -0 env PBS_EXEC= PBS_CONF_FILE="$STANDIN/conf.n1" "$QTETHER_PREFIX/libexec/qtether/qtether-tm" node n2.lab.example
    assert_matches "$output" $'name n2\n.*state free'
}

@test "a malformed node file gives its line" {
    pbs_job n1 'n2 slots=2' <<<'qtether-rsh n2 true; echo $?'
    assert_equal "$job_out" 255
    assert_contains "$job_err" "$STANDIN/aux/$job_id:2: expected a host name alone"
}

@test "a missing TM library gives the paths that were tried" {
    pbs_job <<<'PBS_EXEC=/nowhere qtether-rsh n2 true; echo $?'
    assert_equal "$job_out" 255
    assert_matches "$job_err" "qtether: n2: unknown: .* tried /nowhere/lib/libpbs.so.0, .* libpbs.so.0"
}

@test "doctor checks the library, the MoMs and a task on each host of the job" {
    pbs_job n1 n2 <<<'qtether doctor --json | jq -r ".findings[] | select(.level == \"ok\") | .check" | sort -u'
    for check in daemon task tm-library; do
        assert_contains "$job_out" "$check"
    done
}

@test "doctor takes a MoM whose address has another name first for a MoM" {
    local hosts=$LAB_DIR/host/n1/hosts before
    before=$(<"$hosts")
    printf '%s\n' '10.77.0.2 n2-eth0' "$before" >"$hosts"
    run lab_on n1 PBS_CONF_FILE="$STANDIN/conf.n1" PBS_SERVER=n1 qtether doctor n2
    echo "$before" >"$hosts"
    assert_matches "$output" 'ok +daemon +n2: pbs_mom answers'
}

@test "what goes wrong on the other host is named" {
    standin_conf n2 /nowhere
    echo 15010 >"$STANDIN/error.n3"
    echo 15001 >"$STANDIN/error.n4"
    lab_on n5 mount --bind /dev/null "$QTETHER_PREFIX/libexec/qtether/qtether-tm"
    job_id=$(pbs_submit <<<'for host in n2 n3 n4 n5; do { qtether-rsh $host true; echo "$host $?"; } & done; wait')
    await 60 pbs_printed "$job_id" '^qtether: n3: callback-blocked: .*15010' err
    rm "$STANDIN/error.n3"
    pbs_wait "$job_id"
    standin_conf n2 "$STANDIN"
    rm "$STANDIN/error.n4"
    lab_on n5 umount "$QTETHER_PREFIX/libexec/qtether/qtether-tm"

    assert_equal "$(sort <<<"$job_out")" $'n2 255\nn3 0\nn4 255\nn5 255'
    assert_contains "$job_err" "qtether: n2: agent-missing: PBS's task manager library was not found"
    assert_contains "$(<"$STANDIN/jobs/$job_id/err")" "tried /nowhere/lib/libpbs.so.0"
    assert_contains "$job_err" "qtether: n4: task-refused: pbs_mom refused the request (PBS error 15001)"
    assert_contains "$job_err" "qtether: n5: agent-missing: pbs_mom could not run"
}

@test "a request that PBS loses is sent again" {
    touch "$STANDIN/lose.n2"
    pbs_job <<<'qtether-rsh n2 hostname'
    assert_equal "$job_out" n2
    assert_matches "$job_err" "^qtether: n2: daemon-stalled: pbs_mom answers on .* but not to the request"
}

@test "a short launch.timeout still names dropped SYNs" {
    cut_off n2
    pbs_job n1 n2 <<<'echo "launch = { timeout = \"5s\"; };" >short.conf
        QTETHER_CONFIG=$PWD/short.conf qtether-rsh n2 true'
    mend n2
    assert_matches "$job_err" "qtether: n2: connect-timeout: [^:]*pbs_mom.*task: +not started"
    [[ $job_err != *"n2: unknown"* ]]
}

@test "a killed, a stopped and a cut-off MoM are named, and launches go through once they are back" {
    case_launches_go_through_once_the_faults_pass
    assert_contains "$job_out" "n2 ended 0"
    # pbsnodes has a short deadline, which a loaded machine can miss.
    assert_matches "$(pbs_output "$job_id" n3)" "; pbsnodes (says free|did not answer|-F: no answer in time)"
}

# torque_library NAME: a directory that has Torque's library under that name.
torque_library() {
    install -d "$STANDIN"/torque{,/lib}
    (umask 022 && cc -shared -fPIC -DTORQUE -o "$STANDIN/torque/lib/$1" "$STANDIN/tm.c")
}

@test "Torque's library is never asked to publish, under its own name or OpenPBS's" {
    torque_library libtorque.so.2
    torque_library libpbs.so.0
    for version in TORQUE-6.1.3 unknown; do
        pbs_job n1 n2 <<<"PBS_EXEC=$STANDIN/torque PBS_VERSION=$version qtether run hostname | sort"
        assert_equal "$job_out$job_err" $'n1\nn2'
    done
    assert_equal "$(find "$STANDIN/jobs" -path "*/$job_id/*.info.*")" ''

    standin_conf n2 "$STANDIN/torque"
    pbs_job n1 n2 <<<'qtether-rsh n2 hostname; echo $?'
    standin_conf n2 "$STANDIN"
    assert_equal "$job_out" 255
    assert_contains "$(<"$STANDIN/jobs/$job_id/err")" "libpbs.so.0 is of another PBS"
    [[ ! -e $STANDIN/crash ]]
    assert_no_processes
}

@test "on Torque, a host that does not see the starter's file is named" {
    torque_library libtorque.so.2
    pbs_job n1 n2 <<<"HOME=/tmp PBS_EXEC=$STANDIN/torque PBS_VERSION=TORQUE-6.1.3 qtether-rsh n2 hostname; echo \$?"
    assert_equal "$job_out" 255
    assert_contains "$job_err" 'n2: callback-blocked: its agent cannot hand in its key'
}

@test "doctor fails once a user could replace a program that the hook gives to jobs" {
    as_admin() { lab_on n1 PBS_EXEC="$STANDIN" PBS_HOME="$STANDIN" PBS_SERVER=n1 qtether "$@"; }
    as_admin install pbs --force
    run -0 as_admin doctor n2
    install -o 42001 "$QTETHER_PREFIX/bin/qtether-rsh" "$LAB_DIR/alices"
    lab_on n1 mount --bind "$LAB_DIR/alices" "$QTETHER_PREFIX/bin/qtether-rsh"
    run as_admin doctor n2
    lab_on n1 umount "$QTETHER_PREFIX/bin/qtether-rsh"
    as_admin uninstall pbs
    assert_matches "$status $output" '^1 .*failure +hook +[^:]*qtether-rsh'
}
