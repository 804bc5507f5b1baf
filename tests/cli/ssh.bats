#!/usr/bin/env bats
# ssh beyond a plain command, on local hosts. tests/cluster/twin-nosshd.bats compares it with sshd.
# shellcheck disable=SC2016,SC2154

load job

SAID='qtether: this call went to the real ssh, because'

# with_real SCRIPT: the next ssh in PATH is this sh script.
with_real() {
    mkdir -p real
    printf '#!/bin/sh\n%s\n' "$1" >real/ssh
    chmod +x real/ssh
    PATH=$SHIMS:$HOME/real:$PATH
}

traffic() {
    exec python3 "$BATS_TEST_DIRNAME/../lab/traffic.py" "$@" 3>&-
}

# in_job SCRIPT
in_job() {
    timeout 120 qtether wrap --local-hosts 2 bash -c "$1" 3>&-
}

# start_forward SSH_ARGS...: sets port, which leads to an echo, and the shim's pid.
start_forward() {
    traffic serve echo.port &
    server=$!
    await 60 test -e echo.port
    QTETHER_LOCAL_JOB=$(<job) "$SHIMS/ssh" -R "0:localhost:$(<echo.port)" "$@" 2>said 3>&- &
    shim=$!
    await 60 grep -q Allocated said
    port=$(awk '{ print $3 }' said)
}

teardown() {
    [[ -z ${server-} ]] || kill "$server"
    [[ -z ${job-} ]] || end_job
}

is_free() {
    [[ -z $(ss -Hltn "sport = $1") ]]
}

status_of() {
    status=0
    wait "$1" || status=$?
}

@test "a bare ssh on a terminal is a login shell, with its size, Ctrl-C and status" {
    echo "PS1='prompt>'" >.profile
    timeout 120 python3 "$BATS_TEST_DIRNAME/terminal.py" qtether wrap --local-hosts 2 ssh local2 3>&-
}

@test "the real ssh's own failure gets one line that says why the call was not ours" {
    with_real 'echo out; echo error >&2; exit 255'
    mkdir .ssh
    printf 'Host jump\n ProxyJump gate\n' >.ssh/config
    start_job 2
    while IFS='|' read -r call why; do
        read -ra words <<<"$call"
        run -255 --separate-stderr inside ssh "${words[@]}" </dev/null
        assert_equal "$output" out
        assert_equal "$stderr" "error${why:+$'\n'$SAID $why}"
    done <<'END'
elsewhere true|elsewhere is not a host of this job
nobody@local2|nobody is not the job's owner
-A local2 true|qtether does not serve -A
-L 0.0.0.0:1:a:2 local2|qtether does not serve -L 0.0.0.0:1:a:2
-gL 1:a:2 local2|qtether's forwards listen on loopback only
-s local2 netconf|sftp is the only subsystem that qtether serves
jump true|qtether does not serve the ProxyJump in ~/.ssh/config
-A -q local2 true|
-O check local2|
END
    run -255 ssh elsewhere true
    assert_equal "$output" $'out\nerror'
}

@test "the real ssh keeps its streams, its status and its signals" {
    with_real 'case $2 in
        copy) cat; exit 7 ;;
        die) kill -USR1 $$ ;;
        wait) trap "exit 255" TERM; echo $$ >pid; while :; do sleep 0.1; done ;;
        esac'
    start_job 2
    run -7 inside ssh elsewhere copy <<<words
    assert_equal "$output" words
    run -138 inside ssh elsewhere die
    for signal in TERM:255 KILL:137; do
        rm -f pid
        QTETHER_LOCAL_JOB=$(<job) ssh elsewhere wait 2>said 3>&- &
        await 60 test -s pid
        kill "-${signal%:*}" $!
        status_of $!
        assert_equal "$status $(<said)" "${signal#*:} "
        await 60 gone "$(<pid)"
    done
}

@test "scp and sftp keep their own ssh for a host outside the job, and the caller's -S" {
    need_commands scp sftp
    with_real 'echo "the next in PATH" >&2; exit 255'
    mkdir own
    cp "$(PATH=/usr/bin:/bin command -v scp)" "$(PATH=/usr/bin:/bin command -v sftp)" own
    printf '#!/bin/sh\necho "their own ${QTETHER_SSH_DIRECTORY-ssh}" >&2; exit 255\n' >own/ssh
    chmod +x own/ssh
    PATH=$SHIMS:$HOME/real:$HOME/own:$PATH
    for call in 'scp elsewhere:a .' 'sftp -b /dev/null elsewhere'; do
        run ! in_job "$call"
        assert_contains "$output" "their own ssh"$'\n'"$SAID elsewhere is not a host of this job"
    done
    run ! in_job 'scp -S real/ssh local2:a .'
    assert_contains "$output" "the next in PATH"
}

@test "forwards of ssh_config are served, but not for scp; qtether-rsh serves them as ssh" {
    need_commands scp
    with_real 'exit 9'
    mkdir .ssh
    printf 'Host worker\n HostName local2\n RemoteForward 0 localhost:1\nHost local1\n DynamicForward 1\n' >.ssh/config
    run -0 in_job 'set -e; ssh worker printenv QTETHER_HOST; qtether-rsh -R 0:localhost:2 local1 -F none true
        scp worker:.ssh/config one; scp local1:one two; cmp two .ssh/config'
    assert_matches "$output" '^Allocated port [0-9]+ [a-z ]*:1.'$'\nlocal2\n''Allocated port [0-9]+ [a-z ]*:2.$'
    run -9 in_job 'ssh local1 true'
}

@test "with forwards off, or settings that cannot be read, the real ssh gets the call" {
    with_real 'echo "$@"; exit 255'
    start_job 2
    echo 'launch = { forwards = false; };' >off
    QTETHER_CONFIG=off run -255 inside ssh -fR 0:a:1 local2 true
    assert_equal "$output" "-fR 0:a:1 local2 true"$'\n'"$SAID launch.forwards is off on this host"
    QTETHER_CONFIG=off run -0 inside ssh -fN local2
    echo 'launch = {' >bad
    QTETHER_CONFIG=bad run -255 inside ssh -R 0:a:1 local2 true
    assert_contains "$output" "$SAID the settings cannot be read: bad:"
}

@test "what a command wrote to a forward as it ended has been delivered when ssh exits" {
    run -0 in_job 'python3 -c "if 1:
        import socket, subprocess
        server = socket.create_server((\"127.0.0.1\", 0))
        ssh = subprocess.Popen([\"ssh\", \"-R\", \"0:127.0.0.1:%d\" % server.getsockname()[1], \"local2\",
            \"read port; for i in 1 2 3; do bash -c \x27echo last >/dev/tcp/127.0.0.1/\x27\$port; done\"],
            stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        ssh.stdin.write(ssh.stderr.readline().split()[2] + b\"\\n\")
        ssh.stdin.flush()
        for _ in range(3):
            with server.accept()[0] as peer:
                print(peer.makefile().read(), end=\"\")
        exit(ssh.wait())"'
    assert_equal "$output" $'last\nlast\nlast'
}

@test "a forward outlasts more connections than it has numbers, and ends with a killed shim" {
    start_job 2
    start_forward -N local2
    (traffic call "$port" 1100 10)
    children=$(pgrep -P "$shim")
    kill -KILL "$shim"
    # shellcheck disable=SC2086
    await 60 gone $children
    await 60 is_free "$port"
}

@test "ssh ends after a stalled connection was reset" {
    start_job 2
    start_forward local2 'until [ -e go ]; do sleep 0.1; done'
    for _ in 1 2 3; do (traffic abandon "$port"); done
    touch go
    await 60 gone "$shim"
    wait "$shim"
}

@test "ssh fails if its forwards die, though its command succeeds" {
    start_job 2
    start_forward local2 'until [ -e go ]; do sleep 0.1; done'
    kill -KILL "$(pgrep -P "$(agent local2)" -x qtether-forward)"
    await 60 is_free "$port"
    touch go
    status_of "$shim"
    assert_equal "$status $(tail -n +2 said)" "255 qtether: local2: the forwards broke off"
}

@test "ssh -N reports the loss of its host" {
    start_job 2
    start_forward -N local2
    kill -KILL "$(agent local2)"
    status_of "$shim"
    assert_equal "$status" 255
    assert_contains "$(<said)" "qtether: local2: agent-died"
}

@test "ssh -fN holds none of its caller's descriptors, and ends with the job" {
    start_job 2
    inside "$SHIMS/ssh" -fN -R 0:localhost:1 local2 2>&1 7>&1 | timeout 60 cat >said
    port=$(awk '{ print $3 }' said)
    run ! is_free "$port"
    mapfile -t left < <(grep -lsz "^QTETHER_LOCAL_JOB=$id/" /proc/[0-9]*/environ | cut -d/ -f3)
    ((${#left[@]} >= 4))
    end_job
    await 60 gone "${left[@]}"
}
