# The cases of entering a job from the login host, for any scheduler. The test file defines:
#
#   submit <SCRIPT    prints the id of alice's job, of two slots on each of n1 and n2
#   delete JOB        and queue_is_empty
#   ALLOC             the options of qsub for such a job; NEVER, for one that waits NEVER_BECAUSE
#   ID_VARIABLE       in which a job has its id
# shellcheck disable=SC2016,SC2154

# shellcheck source=tests/lab/xserver.bash
. "$(dirname "${BASH_SOURCE[0]}")/xserver.bash"

ALICE=$LAB_DIR/home/alice
TYPED=$'vt100 31 97\nwork 0\n40 120\ninterrupted 130\nstopped 148\nexit 6\nrestored True'

alice() { lab_on head -u alice timeout -k 5 180 env "$@" 3>&-; }
at_terminal() { alice TERM=vt100 WORK="$1" python3 - "${@:2}" <"$BATS_TEST_DIRNAME/typist.py"; }

# Sets job, whose slots are all taken by step 1 once it returns.
start_busy_job() {
    rm -f "$ALICE"/busy.*
    job=$(submit <<<'qtether run sh -c "touch ~/busy.\$QTETHER_RANK; until [ -e ~/busy.over ]; do sleep 0.2; done"')
    await 120 test -e "$ALICE/busy.0" -a -e "$ALICE/busy.3"
}

end_busy_job() {
    touch "$ALICE/busy.over"
    await 120 queue_is_empty
    assert_no_processes
}

case_only_the_owner_enters() {
    start_busy_job
    for host in n1 n2; do
        run -0 alice TMPDIR=/var/tmp MINE=1 qtether run --job "${job%%.*}" -w $host \
            sh -c "echo \$(hostname) \$$ID_VARIABLE \$MINE \$TMPDIR"
        assert_matches "$output" "^$host $job 1 /.*${job%%.*}\."
    done
    run -125 lab_on head -u bob qtether run --job "$job" touch started
    assert_contains "$output" "job $job belongs to alice, and only its owner can enter it"
    run -125 lab_on head HOME="$ALICE" qtether run --job "$job" touch started
    assert_contains "$output" 'Only the owner can enter a job'
    run -125 alice qtether run --job 99999 touch started
    assert_contains "$output" 'job 99999 is not running'
    end_busy_job
    run -125 alice qtether run --job "$job" touch started
    assert_contains "$output" "job $job is not running"
    assert_equal "$(find "$LAB_DIR/home" "$LAB_DIR/started" -name started 2>/dev/null)" ''
}

case_guest_waits_for_the_job_to_start_qtether() {
    rm -f "$ALICE"/late.*
    job=$(submit <<<'touch ~/late.up; until [ -e ~/late.go ]; do sleep 0.1; done
qtether run -n 1 sh -c "until [ -e ~/busy.over ]; do sleep 0.2; done"')
    rm -f "$ALICE/busy.over"
    await 120 test -e "$ALICE/late.up"
    await 120 guest_gives_up
    alice qtether run --job "$job" -w n2 hostname >"$BATS_TEST_TMPDIR/out" 2>"$BATS_TEST_TMPDIR/err" &
    await 120 grep -q "waiting up to 10 s for job $job to start qtether" "$BATS_TEST_TMPDIR/err"
    touch "$ALICE/late.go"
    wait $!
    assert_equal "$(<"$BATS_TEST_TMPDIR/out")" n2
    end_busy_job
}

# A script may begin before the scheduler's server has heard of it.
guest_gives_up() {
    run -125 alice qtether run --job "$job" true
    [[ $output == *"job $job runs, but has launched nothing through qtether yet"* ]]
}

case_terminal_survives_a_broken_connection() {
    start_busy_job
    rm -f "$ALICE"/{working,mended}
    at_terminal 'touch working; until [ -e mended ]; do echo .; sleep 0.1; done' \
        qtether run --job "$job" -w n2 --pty bash --norc >"$BATS_TEST_TMPDIR/typed" &
    await 120 test -e "$ALICE/working"
    lab_fault n1 input 'ip saddr 10.77.0.254 tcp sport 32768-60999 tcp dport 32768-60999 reject with tcp reset'
    await 60 guest_is_cut_off
    sleep 6 # longer than a refusal alone is believed
    lab_heal n1
    touch "$ALICE/mended"
    wait $!
    assert_equal "$(<"$BATS_TEST_TMPDIR/typed")" "$TYPED"
    end_busy_job
}

guest_is_cut_off() { ! lab_on head ss -tnp state established | grep -q '"qtether"'; }

case_guest_is_told_of_a_deletion() {
    start_busy_job
    alice qtether run --job "$job" -w n2 sh -c 'touch busy.guest; exec sleep 600' 2>"$BATS_TEST_TMPDIR/err" &
    local guest=$! status=0
    await 120 test -e "$ALICE/busy.guest"
    delete "$job"
    wait $guest || status=$?
    cat "$BATS_TEST_TMPDIR/err"
    ((status > 124))
    end_busy_job
}

case_display_is_forwarded() {
    need_commands Xvfb xauth xdpyinfo
    run -0 alice "${WITH_DISPLAY[@]}" bash -ec 'qtether alloc --x11 "$@" -- bash -ec "
        xdpyinfo; qtether run --x11 -w n2 -n 1 xdpyinfo"' - "${ALLOC[@]}"
    assert_equal "$(grep -c '321x123 pixels' <<<"$output")" 2
    start_busy_job
    run -0 alice "${WITH_DISPLAY[@]}" qtether run --job "$job" --x11 -N 2 xdpyinfo
    assert_equal "$(grep -c '321x123 pixels' <<<"$output")" 2
    end_busy_job
}

case_alloc_runs_a_command_as_the_script() {
    need_commands mpiexec.mpich
    run -5 --separate-stderr alice MINE=1 GIVEN=caller qtether alloc "${ALLOC[@]}" -v GIVEN=qsub -- bash -c '
        echo $(hostname) $MINE $GIVEN ${QTETHER_RANK-none} $(cat) "$@"
        qtether run hostname | sort; ssh n2 printenv QTETHER_HOST; mpiexec.mpich -ppn 1 -n 2 hostname <> <(:) | sort
        echo hostname | qtether farm - >/dev/null && exit 5' - : '\:' <<<'input'
    assert_equal "${lines[*]}" 'n1 1 qsub none input : \: n1 n1 n2 n2 n2 n1 n2'
    await 120 queue_is_empty
    run -0 at_terminal 'test $(qtether run hostname | wc -l) = 4' qtether alloc "${ALLOC[@]}"
    assert_equal "$output" "$TYPED"
    await 120 queue_is_empty
    assert_no_processes
}

# interrupted SIGNAL EXTENDED_REGEX ALLOC_ARGS...: sends it once the output matches, and sets status.
interrupted() {
    local pid
    rm -f "$ALICE"/alloc.*
    alice bash -c 'echo $$ >alloc.pid; exec env --default-signal qtether alloc "$@" &>alloc.out' - "${@:3}" &
    await 120 grep -qE "$2" "$ALICE/alloc.out"
    read -r pid <"$ALICE/alloc.pid"
    lab_on head kill -"$1" "$pid"
    wait $! && status=0 || status=$?
    await 120 queue_is_empty
}

case_alloc_leaves_no_job() {
    interrupted INT "job [^ ]+ waits: $NEVER_BECAUSE" "${NEVER[@]}" -- touch started
    assert_equal "$status" 130
    interrupted INT '^up' "${ALLOC[@]}" -- sh -c 'echo up; exec sleep 600'
    assert_equal "$status" 130
    interrupted HUP '^up' "${ALLOC[@]}" -- sh -c 'trap "" HUP; echo up; exec sleep 600'
    ((status > 128))
    interrupted KILL '^up' "${ALLOC[@]}" -- sh -c 'echo up; exec sleep 600'
    assert_no_processes

    echo 'touch started' >"$ALICE/script"
    run -2 alice qtether alloc "${ALLOC[@]}" script
    assert_contains "$output" "'script' is no option of qsub; put -- before the command"
    run -125 alice qtether alloc -q absent -- touch started
    assert_matches "$output" '[Uu]nknown queue'
    run -125 alice qtether alloc --x11 "${ALLOC[@]}" -- touch started
    assert_contains "$output" 'DISPLAY is not set'
    queue_is_empty
    [[ ! -e $ALICE/started ]]
}
