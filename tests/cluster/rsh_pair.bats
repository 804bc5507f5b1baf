# The rsh pair under the real qrsh, on hosts that have no ssh.
# shellcheck disable=SC2016,SC2154

load first_hop

setup_file() {
    LAB_SLOTS=16 start_with_pair 2 || return 0
    openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout "$LAB_DIR/pem" \
        -out "$LAB_DIR/pem" 2>/dev/null
    chmod a+r "$LAB_DIR/pem"
    start_held_job
}

teardown_file() {
    ge_stop
}

setup() {
    need_lab
}

HELD=(user replay-1 replay-2 task junk endless silence)

# A job whose tasks each wait for a connection, since its rsh_command only tells where.
start_held_job() {
    cat >"$LAB_DIR/hold" <<'SCRIPT'
#!/bin/sh
echo "$2 $6" | tr -d "'" >"$HOME/held.$CASE"
SCRIPT
    chmod +x "$LAB_DIR/hold"
    HELD_JOB=$(ge_submit -pe rr 16 -masterq all.q@n1 <<SCRIPT
for CASE in ${HELD[*]}; do
    CASE=\$CASE SGE_RSH_COMMAND=$LAB_DIR/hold qrsh -inherit n2 touch ran &
done
wait
until [ -e release ]; do sleep 0.2; done
qrsh -inherit n2 echo alive
SCRIPT
    )
    export HELD_JOB
}

# held CASE: set port and spool.
held() {
    await 60 test -s "$ALICE/held.$1"
    read -r port spool <"$ALICE/held.$1"
}

# rsh_command USER HOST PORT SPOOL
rsh_command() {
    lab_on n1 -u "$1" "$LIBEXEC/qtether-rsh-command" -n -p "$3" "$2" exec "'starter'" "'$4'"
}

as_alice() {
    lab_on head -u alice bash -c "$1" </dev/null
}

@test "another user is refused" {
    held user
    run -255 rsh_command bob n2 "$port" "$spool"
    assert_matches "$output" "^qtether: n2: auth-failed: rsh_daemon refused: the credential is of uid"
    assert_contains "$output" "task:   not started"
}

@test "a credential for another task is refused" {
    held user
    local other=$spool
    held task
    run -255 rsh_command alice n2 "$port" "$other"
    assert_contains "$output" "auth-failed: rsh_daemon refused: the credential was made for another task"
}

@test "a recorded credential is of no use, to the command or to the daemon" {
    held replay-1
    peer n1 -u bob record 7000 "$LAB_DIR/pem" >"$BATS_TEST_TMPDIR/credential" 3>&- &
    await 30 listening n1 7000
    run -255 rsh_command alice localhost 7000 "$spool"
    assert_contains "$output" "auth-failed: on the sender, n1: the credential was made for the other side"
    wait $!

    run -0 peer n1 -u bob present n2 "$port" <"$BATS_TEST_TMPDIR/credential"
    assert_equal "$output" "refused auth-failed never the credential was made for another connection"
    held replay-2
    run -0 peer n1 -u bob present n2 "$port" <"$BATS_TEST_TMPDIR/credential"
    assert_contains "$output" "MUNGE: Replayed credential"
}

@test "junk, an endless line and silence are hung up on" {
    held junk
    head -c 1000000 /dev/urandom | peer n1 -u bob say n2 "$port"
    held endless
    run -0 peer n1 -u bob present n2 "$port" < <(printf 'MUNGE:%020000d' 0)
    assert_contains "$output" "what was sent is not a credential"
    date +%s >"$LAB_DIR/refused"
    held silence
    peer n1 -u bob say n2 "$port" </dev/null
}

@test "plain qrsh runs as the owner in the job's group, with streams apart and the exit status" {
    run -3 --separate-stderr as_alice 'qrsh "id -un; id -G; echo err >&2; exit 3"'
    assert_matches "$output" $'^alice\n[0-9]+ 5[01][0-9]{3}$'
    assert_equal "$stderr" err
    run -0 as_alice 'qrsh -noshell /bin/echo "a  *"'
    assert_equal "$output" "a  *"
    run -0 as_alice 'echo kept | { qrsh -nostdin cat; cat; }'
    assert_equal "$output" kept
}

@test "50 MB pass both ways to a reader that starts late" {
    run -0 as_alice 'head -c 50000000 /dev/urandom >big; qrsh cat <big | { sleep 2; cmp - big; }'
}

@test "a read error on stdin is a failure, and a stdin that nohup has closed for reading is not" {
    run -255 as_alice 'qrsh cat </'
    assert_contains "$output" "qtether: read the task's input: Is a directory"
    run -0 as_alice 'qrsh "cat; echo ended" 0>/dev/null'
    assert_equal "$output" ended
}

@test "a signal passes stalled input and output" {
    run -7 as_alice '
        mkfifo stall; exec 5<>stall
        yes | qrsh "trap \"touch got; exit 7\" TERM; touch ready; yes & wait" >stall &
        until [ -e ready ]; do sleep 0.1; done
        qrsh=$!; kill $qrsh
        until [ -e got ]; do sleep 0.1; done
        cat <&5 >/dev/null & reader=$!
        wait $qrsh; status=$?; kill $reader; exit $status'
}

@test "what happens to a task's connection never kills the job" {
    local job
    job=$(ge_submit -pe rr 8 -masterq all.q@n1 <<'SCRIPT'
#!/bin/bash
qrsh=$SGE_BINARY_PATH/qrsh
$qrsh -inherit n2 yes | head -n 1
echo "pipe ${PIPESTATUS[0]}"
$qrsh -inherit n2 'touch sleeping; exec sleep 600' &
until [ -e sleeping ]; do sleep 0.1; done
kill $!; wait $!; echo "signal $?"
$qrsh -inherit n2 echo lost >/dev/full; echo "full $?"
$qrsh -inherit n2 'echo waiting; until [ -e cut ]; do sleep 0.1; done; echo lost; touch outlived'
echo "reset $?"
$qrsh -inherit n2 echo alive
SCRIPT
    )
    await 60 ge_printed "$job" waiting
    lab_on n1 ss -K state established dst 10.77.0.2 >/dev/null
    touch "$ALICE/cut"
    ge_wait "$job"
    assert_equal "$job_out" $'y\npipe 141\nsignal 143\nfull 255\nwaiting\nreset 255\nalive'
    assert_contains "$job_err" "write the task's output: No space left on device"
    assert_matches "$job_err" "qtether: n2: connection-reset: .*task:   started"
    [[ -e $ALICE/outlived ]]
}

@test "the root part believes no config that names two owners, or that a user can change" {
    cd "$BATS_TEST_TMPDIR"
    chmod 755 .
    mkdir -m 777 tmp
    printf '%s\n' add_grp_id=0 job_owner=nobody qrsh_tmpdir=tmp >config
    run -0 "$LIBEXEC/qtether-rsh-daemon" < <(:)
    assert_equal "$(stat -c %U tmp/qrsh_exit_code)" nobody
    rm tmp/qrsh_exit_code
    chown nobody config
    run -1 "$LIBEXEC/qtether-rsh-daemon" < <(:)
    chown root config
    echo job_owner=root >>config
    run -1 "$LIBEXEC/qtether-rsh-daemon" < <(:)
    [[ ! -e tmp/qrsh_exit_code ]]
}

@test "a minute after the refusals nothing has run and the job is alive" {
    local left=$(($(<"$LAB_DIR/refused") + 61 - $(date +%s)))
    sleep $((left > 0 ? left : 0))
    touch "$ALICE/release"
    ge_wait "$HELD_JOB"
    assert_equal "$job_out" alive
    assert_equal "$(ge_acct "$HELD_JOB" | grep -c ' 0 255 ')" "${#HELD[@]}"
    [[ ! -e $ALICE/ran ]]
    assert_no_processes
}
