#!/usr/bin/env bats
# The launch shims on local hosts: what a command gets, and what is left to the real program.
# shellcheck disable=SC2016

load ../lab/common

setup() {
    export HOME=$BATS_TEST_TMPDIR
    cd "$HOME" || return
    mkdir real
    for name in qrsh ssh rsh; do
        printf '#!/bin/sh\nprintf "real %s"; printf " [%%s]" "$@"; echo; exit 9\n' "$name" >"real/$name"
    done
    chmod +x real/*
    export PATH=$HOME/real:$PATH
}

# in_job SCRIPT: run SCRIPT under bash in a job of three local hosts.
in_job() {
    timeout 120 qtether wrap --local-hosts 3 bash -c "$1" 3>&-
}

@test "each caller's way of asking runs the command on the host named" {
    run -0 in_job 'set -e; say="echo \$QTETHER_HOST"
        qrsh -inherit -nostdin -V -verbose local2 "$say"
        qrsh -inherit -V local2 "\"/bin/sh\"" -c "${say@Q}"
        ssh -q -x LOCAL2 "$say"
        echo "$say" | ssh local2 -l "$(id -un)" -o A=no -o B=no "/bin/bash -f"
        ssh local2 -- "$say"
        ssh -2 -a -x -oConnectTimeout=10 "$(id -un)@local2" "$say"
        rsh local2 -n "$say"
        qtether-rsh local2 "$say"
        qtether-rsh -inherit -V local2 "$say"
        ssh local3 ssh local1 qrsh -inherit local2 printenv QTETHER_HOST'
    assert_equal "$(uniq -c <<<"$output" | xargs)" "10 local2"
}

@test "words go through a shell, except with -noshell" {
    run -0 in_job 'ssh local2 echo "a  b" "\$((1 + 1))"; qrsh -inherit -noshell local2 echo "a  b" "\$x"'
    assert_equal "$output" $'a b 2\na  b $x'
}

@test "the environment is passed by -V, -v and qtether-rsh only" {
    run -0 in_job 'export A=$'\''1\n2'\'' B=b; show="echo \"\${A-none}/\${B-none}/\${C-none}\""
        qrsh -inherit local2 "$show"; ssh local2 "$show"
        qrsh -inherit -v B,C=c=d local2 "$show"
        qrsh -inherit -V -v B=new local2 "$show"; qtether-rsh local2 "$show"'
    assert_equal "$output" $'none/none/none\nnone/none/none\nnone/b/c=d\n1\n2/new/none\n1\n2/b/none'
}

@test "the directory is home, or that of -cwd and -wd" {
    mkdir -p "a b/c"
    run -0 in_job 'cd "a b"; ssh local2 pwd; qrsh -inherit -cwd local2 pwd; qrsh -inherit -wd c local2 pwd'
    assert_equal "$output" "$HOME"$'\n'"$HOME/a b"$'\n'"$HOME/a b/c"
    run ! in_job 'qrsh -inherit -wd /no/such local2 echo ran'
    assert_matches "$output" '^qtether: local2: cwd-missing: .*/no/such'
}

@test "commands, environments and paths are limited by the kernel alone" {
    run -0 in_job 'set -e; word=$(head -c 120000 /dev/zero | tr "\0" x)
        ssh local2 echo $word $word $word $word | wc -c
        qrsh -inherit -noshell local2 /bin/echo $word $word $word $word | wc -c
        for i in {1..8}; do export BIG$i=$word; done
        qtether-rsh local2 "echo \$BIG1\$BIG8" | wc -c
        for i in {1..15}; do mkdir ${word:0:250} && cd ${word:0:250}; done
        [[ $(qrsh -inherit -cwd local2 pwd) == "$PWD" ]]'
    assert_equal "$output" $'480004\n480004\n240001'
}

@test "the exit status is the command's, and 255 comes without a report" {
    run -0 --separate-stderr in_job 'for command in "exit 0" "exit 7" "exit 255" "kill -KILL \$\$"; do
        qtether-rsh local2 "$command"; echo $?; ssh local2 "$command"; echo $?; done'
    assert_equal "$(xargs <<<"$output")" "0 0 7 7 255 255 137 255"
    # shellcheck disable=SC2154
    assert_equal "$stderr" ""
    run -127 in_job 'qrsh -inherit -noshell local2 no-such-program'
    assert_matches "$output" '^qtether: local2: exec-failed: .*no-such-program'
    run -126 in_job 'qrsh -inherit -noshell local2 /etc/passwd'
}

@test "a host that was not granted is refused with the list, or left to the real ssh" {
    for command in 'qrsh -inherit' qtether-rsh; do
        run -255 in_job "$command elsewhere true"
        assert_matches "$output" '^qtether: elsewhere: host-not-granted: .*local1, local2, local3'
    done
    run -9 in_job 'ssh elsewhere git-upload-pack "a b"'
    assert_equal "$output" "real ssh [elsewhere] [git-upload-pack] [a b]"
}

@test "what is not a launch goes to the real command untouched" {
    run -9 in_job 'ssh -D 1080 local2 R; ssh nobody@local2 id; ssh -A local2
        rsh -l nobody local2 id; qrsh -V -N "" julia; qtether-rsh -gL1:a:1 local2 R'
    assert_equal "$output" "real ssh [-D] [1080] [local2] [R]
real ssh [nobody@local2] [id]
real ssh [-A] [local2]
real rsh [-l] [nobody] [local2] [id]
real qrsh [-V] [-N] [] [julia]
real ssh [-gL1:a:1] [local2] [R]"
}

@test "ssh follows what ssh_config says about a host" {
    mkdir -p .ssh/more
    printf '%s\r\n' '# aliases' 'Include more/* config' 'Host worker w?' '  HostName=local2' 'Host local3' \
        '  User nobody' 'Host tunnel' '  HostName local2' '  Port 2222' 'Match exec false' '  User nobody' >.ssh/config
    printf 'Host * !local1\n\tSendEnv LC_* # and no more\n\tsetenv "SET=a b"\n\tForwardAgent yes' >.ssh/more/all
    run -9 in_job 'export LC_MINE=1 MINE=2; say="echo \$QTETHER_HOST \$LC_MINE \$MINE \$SET"
        ssh worker "$say"; ssh local1 "$say"; ssh -F none local3 "$say"; ssh -l $(id -un) local3 "$say"
        ssh local3 id; ssh tunnel id'
    assert_equal "$output" "local2 1 a b
local1
local3
local3 1 a b
real ssh [local3] [id]
real ssh [tunnel] [id]"
}

@test "outside a job the real command runs, past links, copies and wrappers of ours" {
    mkdir link copy wrapper
    ln -s "$SHIMS/ssh" link/ssh
    cp -L "$SHIMS/ssh" copy/ssh
    printf '#!/bin/sh\nexec qtether-rsh "$@"\n' >wrapper/ssh
    chmod +x wrapper/ssh
    PATH=$SHIMS:$HOME/link:$HOME/copy:$HOME/wrapper:$PATH run -9 timeout 60 ssh local2 true
    assert_equal "$output" "real ssh [local2] [true]"
    run -127 env PATH="$SHIMS:$HOME/copy" ssh local2 true
    assert_contains "$output" "the real ssh, and there is none in PATH"
}

@test "qtether-rsh explains itself" {
    run -2 qtether-rsh local2
    assert_contains "$output" "usage: qtether-rsh"
    run -0 qtether-rsh --help
    run -0 qtether-rsh --version
    assert_equal "$output" "$(qtether --version)"
}

@test "qtether run loads no OpenSSL" {
    run -0 ldd "$QTETHER_PREFIX/bin/qtether"
    assert_contains "$output" libc.so
    refute_contains "$output" libcrypto
}

@test "the shims load no library of the agent's" {
    run -0 ldd "$SHIMS/qrsh"
    assert_contains "$output" libc.so
    for library in libssl libcrypto libevent libconfig libjansson; do
        refute_contains "$output" "$library"
    done
}
