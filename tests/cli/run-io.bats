#!/usr/bin/env bats
# qtether run on local hosts: input and output.
# shellcheck disable=SC2016,SC2094,SC2154

load run

# Each rank writes 200 lines of 3000 times its own digit, in pieces that do not end with a line.
CHOPPED=(sh -c 'yes $(printf "%03000d" 0 | tr 0 $QTETHER_RANK) | head -n 200 | dd obs=701 status=none')

# assert_whole FILE... : they hold those lines of four ranks, labelled, and nothing else.
assert_whole() {
    assert_equal "$(cat "$@" | awk '{ n = length($2); print $1, n, gsub(substr($1, 1, 1), "", $2) }' |
        sort | uniq -c | xargs)" "$(printf '200 %d: 3000 3000\n' 0 1 2 3 | xargs)"
}

@test "lines are never mixed, and stdout and stderr stay apart" {
    on 2x2 -l "${CHOPPED[@]}" >out
    assert_whole out
    run -0 --separate-stderr on 2 sh -c 'printf out$QTETHER_RANK; echo err$QTETHER_RANK >&2'
    assert_equal "$(sorted "$output") $(sorted "$stderr")" "out0,out1 err0,err1"
}

# ./long MEGABYTES: two lines of the rank's digit. No rank ends a line before all have written theirs.
long_lines() {
    cat >long <<'END'
for line in 1 2; do
    head -c "$1"000000 /dev/zero | tr '\0' "$QTETHER_RANK"
    touch "$2.$line.$QTETHER_RANK"
    until [ "$(ls "$2.$line".* | wc -l)" = "$QTETHER_SIZE" ]; do sleep 0.05; done
    echo
done
END
}

# squeezed FILE: the length of each line and its runs of digits, in order.
squeezed() {
    paste <(tr -s 0-9 <"$1") <(python3 -c 'for l in open(0, "rb"): print(len(l) - 1)' <"$1") | sort | uniq -c | xargs
}

@test "long lines stay whole, also with labels and in a shared file" {
    long_lines
    on 3 sh long 3 a >plain
    assert_equal "$(squeezed plain)" "2 0 3000000 2 1 3000000 2 2 3000000"
    on 3 -l sh long 3 b >labelled
    assert_equal "$(squeezed labelled)" "2 0: 0 3000003 2 1: 1 3000003 2 2: 2 3000003"
    on 1x3 -l -o new/directory/shared sh long 3 c
    assert_equal "$(squeezed new/directory/shared)" "$(squeezed labelled)"
}

@test "held lines take bounded memory, and a line that cannot be held is a failure" {
    long_lines
    echo 'grep VmHWM "/proc/$(cat pid)/status" >peak' >>long
    mkfifo out
    tr -s 0-9 <out >short &
    start 4 sh long "$([[ -n ${ASAN_OPTIONS-} ]] && echo 12 || echo 60)" a
    echo "$started" >pid
    finish
    wait
    assert_equal "$status $(sorted "$(<short)")" "0 0,0,1,1,2,2,3,3"
    [[ -n ${ASAN_OPTIONS-} ]] || (($(tr -dc 0-9 <peak) < 160000))
    TMPDIR=$PWD/missing run -125 on 1x2 -o file sh long 3 b
    assert_contains "$output" "was split: hold it in $PWD/missing"
    unheld() { TMPDIR=$PWD/missing on 2 sh long 40 c >/dev/null; }
    run -125 unheld
    assert_contains "$output" "a long line was split, since it could not be held in $PWD/missing"
}

@test "--timeout leaves out the time for which our reader holds the ranks up" {
    local size
    for size in 9000000 200000; do
        { on 2 --timeout 4s sh -c "yes | head -c $size; touch $size.\$QTETHER_RANK"; echo $? >"status.$size"; } |
            { sleep 9; wc -c >"count.$size"; } &
    done
    wait
    assert_equal "$(cat status.* count.* | xargs)" "0 0 400000 18000000"
}

@test "--timeout runs on for a rank that is not held up, beside one that is" {
    local files
    for files in "" "-o fifo"; do
        rm -f fifo ended
        mkfifo fifo
        { await 60 test -e ended; cat >/dev/null; } <fifo 3>&- &
        # shellcheck disable=SC2086
        on 1x2 --timeout 2s $files sh -c '[ $QTETHER_RANK = 0 ] && exec yes
            trap "touch ended; exit" TERM; sleep 600 & wait' >fifo 2>err || echo $? >>statuses
        wait $!
        assert_contains "$(<err)" "the step has reached its --timeout"
    done
    assert_equal "$(xargs <statuses)" "143 143"
}

@test "--timeout leaves out the time for which a FIFO of --output holds the ranks up" {
    local size steps=()
    for size in 9000000 200000; do
        mkfifo "fifo.$size"
        { sleep 7; wc -c >"count.$size"; } <"fifo.$size" 3>&- &
        on 1x2 --timeout 4s -o "fifo.$size" sh -c "yes | head -c $size" &
        steps+=($!)
    done
    wait "${steps[0]}"
    wait "${steps[1]}"
    wait
    assert_equal "$(cat count.* | xargs)" "400000 18000000"
}

@test "--timeout ends a step whose file hangs, and a long wait for a FIFO is named" {
    mkfifo fifo
    on 1 --timeout 1s -o fifo echo late 2>waited &
    # A terminal that is stopped stands in for a file system that hangs.
    cat >hung.py <<'END'
import os, subprocess, sys, termios
_, terminal = os.openpty()
termios.tcflow(terminal, termios.TCOOFF)
run = ["qtether", "run", "--local-hosts", "1", "--timeout", "1s", "-o", os.ttyname(terminal)]
steps = [subprocess.Popen(run + [command]) for command in sys.argv[1:]]
print(*(step.wait() for step in steps))
END
    run -0 --separate-stderr timeout 60 python3 hung.py yes pwd 3>&-
    assert_equal "$output $(grep -c 'reached its --timeout' <<<"$stderr")" "143 143 2"
    await 60 grep -q 'rank 0 on local1: exited, .* waiting for the reader of a FIFO' waited
    assert_equal "$(<fifo)" late
    wait $!
}

@test "one rank's bytes pass unchanged both ways, to a slow reader" {
    head -c 20000000 /dev/urandom >data
    on 2 -n 1 -w local2 cat <data | { sleep 1; cmp - data; }
}

@test "one rank's prompt is seen before its line ends" {
    start 1 sh -c 'printf "name? "; until [ -e go ]; do sleep 0.05; done'
    await 60 grep -q 'name? ' out
    touch go
    finish
}

@test "stdin goes to rank 0, another rank, all or none" {
    seq 400000 >data
    local all none
    all=$(cksum <data) none=$(cksum </dev/null)
    run -0 in_job 3 'for who in "" "-i 2" "--stdin all" "--stdin none"; do
        qtether run $who -l cksum <data | sort | cut -c4- | paste -sd,; done
        { qtether run --stdin none true; head -n 1; } <data
        qtether run --stdin all sh -c "[ \$QTETHER_RANK = 0 ] || cksum" <data'
    assert_equal "$output" "$all,$none,$none
$none,$none,$all
$all,$all,$all
$none,$none,$none
1
$all
$all"
}

@test "--collapse prints identical output once, under its hosts" {
    run -0 --separate-stderr on 4x2 --collapse sh -c 'echo same
        case $QTETHER_HOST in local2) printf odd; echo warning >&2; esac'
    assert_equal "$output" "--- local[1,3-4] (ranks 0-1,4-7) ---
same
--- local2 (ranks 2-3) ---
same
odd"
    assert_equal "$stderr" $'--- local2 (ranks 2-3) ---\nwarning'
}

@test "--output and --error write files by rank and host, afresh" {
    echo stale | tee out.01 >err.local2
    run -5 on 2x2 --output out.%2r --error err.%h \
        sh -c 'printf out$QTETHER_RANK; printf err$QTETHER_RANK >&2; env | grep RANK_; exit 5'
    assert_equal "$output" "qtether: ranks 0-3 on local[1-2]: exited with status 5"
    assert_equal "$(cat out.0[0-3])" out0out1out2out3
    assert_equal "$(sorted "$(<err.local2)")" err2,err3
    on 2x2 -l -o shared.%h -e shared.%h "${CHOPPED[@]}"
    assert_whole shared.local[12]
    run -139 on 1 -o out sh -c 'echo last; kill -SEGV $$'
    assert_equal "$output $(<out)" "qtether: rank 0 on local1: killed by signal 11 (Segmentation fault) last"
    run -2 on 2 -o out true
    assert_contains "$output" "needs %r or %h"
}

@test "an output path that cannot be used is the user's matter, and not the host's" {
    mkdir folder
    touch file
    for path in file/out folder; do
        run -125 on 1 -o $path touch started
        assert_contains "$output" 'cwd-missing: create'
    done
    [[ ! -e started ]]
}

@test "an output file may be the step's own stdout, and is under the caller's ulimit -f" {
    run -0 --separate-stderr on 1x2 -o out -e /dev/stdout sh -c 'echo out; echo err$QTETHER_RANK >&2'
    assert_equal "$(sorted "$output") $(xargs <out) $stderr" "err0,err1 out out "
    run -125 in_job 1 'ulimit -f 100; qtether run -o big head -c 200000 /dev/zero'
    assert_contains "$output" "big: File too large"
}

@test "a step whose helper is killed does not succeed" {
    run -125 on 1 -o out sh -c 'trap "" PIPE; helper=$(pgrep -P $PPID qtether-step); kill -KILL $helper
        while kill -0 $helper; do sleep 0.05; done 2>/dev/null; echo lost; true'
    assert_contains "$output" "qtether's helper for this step"
}

@test "the loss of a helper cuts no output file of the hosts below it" {
    echo 'link = { fanout = 2; };' >settings
    cat >rank <<'END'
echo first
pgrep -P "$PPID" qtether-step >"helper.$QTETHER_HOST"
until test -e go; do sleep 0.05; done
echo last
END
    QTETHER_CONFIG=$HOME/settings run -0 in_job 7 'qtether run true
        inner=$(qtether status --json | jq -r "[.hosts[].link.parent | strings | select(test(\"^local[2-7]\"))][0]")
        qtether run -o out.%h sh rank 2>err & step=$!
        until test "$(cat helper.* 2>/dev/null | wc -l)" = 7; do sleep 0.05; done
        kill -KILL "$(<"helper.$inner")"; until grep -q "$inner" err; do sleep 0.05; done
        touch go; wait $step || echo $?
        while ps -p "$(paste -sd, <(cat helper.*))" >/dev/null; do sleep 0.05; done
        rm "out.$inner"'
    assert_equal "$output $(sort out.* | uniq -c | xargs)" "125 6 first 6 last"
}

@test "output that cannot be written is never a success" {
    run -125 on 1 -o /dev/full echo lost
    assert_contains "$output" "local1: limit-reached: write /dev/full: No space left on device"
    to_full() { on 2 echo lost >/dev/full; }
    run -125 to_full
    assert_contains "$output" "write the ranks' output: No space left on device"
    to_head() { on 2 yes | head -n 1; return "${PIPESTATUS[0]}"; }
    run -141 to_head
    assert_equal "$output" y
}

@test "a file that is full also stops the ranks that start after it has failed" {
    run -125 on 1x70 -o /dev/full yes
    assert_contains "$output" "ranks 0-69 on local1: not all output is in its file"
}

@test "files that need too many descriptors are refused before any rank starts" {
    few() { ulimit -n 256 && on "$@" sh -c 'echo out; sleep 0.5; echo err >&2; touch ran'; }
    run -125 few 1x45 -o 'out.%r' -e 'err.%r'
    assert_contains "$output" "local1: limit-reached: the ranks' output files need 376 descriptors"
    [[ ! -e ran ]]
    run -0 few 1x45 -o out -e err
    assert_equal "$(sort out err | uniq -c | xargs)" "45 err 45 out"
    run -0 few 1x30 -o 'out.%r' -e 'err.%r'
    assert_equal "$(sort out.* err.* | uniq -c | xargs)" "30 err 30 out"
}

@test "a helper that cannot take its ranks' descriptors fails the step, which ends" {
    cat >script <<'END'
near=$(ssh local1 'echo $PPID') far=$(ssh local2 'echo $PPID')
for limit in 20 21 22 23; do
    kill -STOP "$far"
    qtether run -o 'out.%h' -e 'err.%h' sh -c 'sleep 0.3; echo said' 2>>said & step=$!
    until helper=$(pgrep -P "$near" qtether-step) && grep -q 'Threads:.3' "/proc/$helper/status"; do sleep 0.05; done
    prlimit --pid "$helper" --nofile=$limit
    kill -CONT "$far"
    wait $step || echo $?
done
END
    run -0 in_job 2x12 '. ./script'
    assert_equal "$(xargs <<<"$output")" "125 125 125 125"
    assert_equal "$(grep -c "local1: limit-reached: take over the ranks' descriptors" said)" 4
}

@test "a reader that has stalled holds up no signal" {
    mkfifo out
    exec 4<>out
    start 2 sh -c 'trap "touch told.$QTETHER_RANK" USR1; touch up.$QTETHER_RANK
        (trap "" USR1; exec yes) & while :; do wait; done'
    await 60 test -e up.0 -a -e up.1
    kill -USR1 "$started"
    await 60 test -e told.0 -a -e told.1
    kill -TERM "$started"
    finish
    assert_equal "$status" 143
}

@test "--pty gives a shell on a terminal that follows the window" {
    run -0 timeout 120 python3 "$BATS_TEST_DIRNAME/terminal.py" \
        qtether run --local-hosts 2 -w local2 --pty 3>&-
}

@test "one rank's file gets no byte of ours, and a closed stdout is a failure" {
    on 1 -o both -e both printf 'a\nb'
    assert_equal "$(od -c both)" "$(printf 'a\nb' | od -c)"
    on 1 -o both -e both sh -c 'printf a; printf b >&2'
    assert_equal "$(od -c both)" "$(printf 'a\nb' | od -c)"
    closed() { on 1 echo a >&-; }
    run -125 closed
    assert_contains "$output" 'Bad file descriptor'
}
