#!/usr/bin/env bats
# qtether run on local hosts: placement, steps side by side, signals and exit statuses.
# shellcheck disable=SC2016,SC2154

load run

@test "each rank has its variables, and the caller's environment, directory and umask" {
    mkdir "a b" && cd "a b"
    umask 027
    export NOTE=$'two\nlines'
    run -0 on 2x4 -c 2 --rule round_robin -l bash -c 'echo $QTETHER_RANK/$QTETHER_SIZE \
        $QTETHER_LOCAL_RANK/$QTETHER_LOCAL_SIZE $QTETHER_HOST $QTETHER_CPUS_PER_TASK $(umask) \
        "${PWD##*/}" $NOTE "$0"' '$word *'
    local same='2 0027 a b two lines $word *'
    assert_equal "$(sorted "$output")" "0: 0/4 0/2 local1 $same,1: 1/4 0/2 local2 $same,2: 2/4 1/2 local1 $same,3: 3/4 1/2 local2 $same"
}

@test "outside a job it runs on this machine and says so" {
    run -0 --separate-stderr timeout 120 qtether run -n 1 echo hello 3>&-
    assert_equal "$output" hello
    assert_equal "$stderr" "qtether: not inside a job: running on this machine"
}

@test "--dry-run prints the map that a run then follows, and starts nothing" {
    run -0 in_job 4x3 'for flags in "-n 5 -N 3" "--per-host 2 -w local[2-4] -x local3" \
        "-n 14 --oversubscribe --rule round_robin"; do
        qtether run --dry-run $flags touch ran | awk "NR > 1 { print \$1, \$2, \$3 }" >map
        qtether run $flags sh -c "echo \$QTETHER_RANK \$QTETHER_HOST \$QTETHER_LOCAL_RANK" | sort -n | diff map -
        cut -d" " -f2 map | tr -d "a-z\n"; echo
    done'
    assert_equal "$output" $'11123\n2244\n12341234123412'
    [[ ! -e ran ]]
}

@test "several programs share one step" {
    run -0 on 2x2 -l -n 1 echo a '\:' : -n 2 sh -c 'echo b $QTETHER_HOST $QTETHER_SIZE' : echo c
    assert_equal "$(sorted "$output")" "0: a :,1: b local1 4,2: b local2 4,3: c"
}

@test "a placement that cannot be met says what was asked and granted, and starts nothing" {
    run -125 on 3x2 -n 7 touch ran
    assert_equal "$output" "qtether: asked for 7 ranks, but the job was granted 6 slots on 3 hosts (local[1-3]: 2 each); --oversubscribe allows more ranks than slots"
    run -125 on 3x2 -n 3 -c 2 -x local1 touch ran
    assert_contains "$output" "3 ranks of 2 slots"
    assert_contains "$output" "-w and -x leave 4 slots on 2 hosts"
    run -125 on 2 -w 'local[2-3]' touch ran
    assert_matches "$output" '^qtether: local3: host-not-granted: .*local'
    [[ ! -e ran ]]
}

@test "a usage error names the option and exits 2" {
    while IFS='|' read -r flags message; do
        # shellcheck disable=SC2086
        run -2 qtether run $flags
        assert_contains "$output" "$message"
    done <<'END'
|no command to run
-n 0 true|-n takes a number from 1
-n|-n needs a value
--fast true|no option '--fast'
--time=5s true|--time takes minutes
--time=1:2:3:4 true|--time takes minutes
--nodes=2 true|give -N H --per-host 1
--export==1 true|--export takes ALL
-u -l true|--unbuffered goes with neither
--rule best true|--rule takes round_robin or fill_up
-w n[3-1 true|-w:
-n 2 -N 3 true|-N 3 needs at least 3 ranks
--timeout soon true|--timeout takes a time
--output o.%t true|only %r
--local-hosts 2x true|--local-hosts takes HOSTS[xSLOTS]
--pty -n 2|--pty runs one rank
true :|no command after ':'
true : -l true|only -n can follow
END
}

@test "a missing program or directory is one report for all its hosts" {
    touch plain
    for flags in "" "--output=out.%r"; do
        run -127 on 3x2 ${flags:+"$flags"} ./absent
        assert_matches "$output" '^qtether: local\[1-3\]: exec-failed: .*\./absent: No such file'
        assert_equal "$(grep -c ^qtether: <<<"$output")" 1
        run -126 on 2 ${flags:+"$flags"} ./plain
    done
    touch nowhere
    run -125 on 3x2 --output nowhere/%r touch ran
    assert_matches "$output" '^qtether: local\[1-3\]: cwd-missing: .*nowhere'
    assert_equal "$(grep -c ^qtether: <<<"$output")" 1
    [[ ! -e ran && ! -e out.0 ]]
}

@test "the first rank to fail gives the status, the others go on, and the summary names each" {
    run -7 on 2x2 bash -c 'case $QTETHER_RANK in
        1) echo $$ >first.new; mv first.new first; exit 7 ;;
        *) until [[ -e first ]] && ! kill -0 $(<first) 2>/dev/null; do sleep 0.05; done ;;&
        0) sleep 0.3; kill -SEGV $$ ;;
        *) echo survived; exit 0 ;;
    esac'
    assert_equal "$output" "survived
survived
qtether: rank 1 on local1: exited with status 7
qtether: rank 0 on local1: killed by signal 11 (Segmentation fault)"
}

@test "--kill-on-fail ends the others, also one that ignores SIGTERM" {
    run -3 on 2x2 --kill-on-fail bash -c 'case $QTETHER_RANK in
        0) trap "" TERM; touch deaf ;;
        2) until [[ -e deaf ]]; do sleep 0.05; done; exit 3 ;;
    esac; exec sleep 600'
    assert_equal "$output" "qtether: rank 2 on local2: exited with status 3
qtether: ranks 0-1,3 on local[1-2]: ended by qtether"
}

@test "--timeout ends the step, and never with 0" {
    run -143 on 2 --timeout 1s bash -c 'trap "exit 0" TERM; sleep 600 & wait'
    assert_contains "$output" "qtether: the step has reached its --timeout of 1 s"
}

@test "signals reach every rank" {
    start 2x2 bash -c 'for s in USR1 USR2 INT HUP; do trap "echo $s" $s; done
        echo $$; while :; do sleep 0.1 & wait; done'
    local count=4 signal
    for signal in USR1 USR2 INT HUP; do
        await 60 has_lines out $count
        kill -$signal "$started"
        count=$((count + 4))
    done
    await 60 has_lines out $count
    assert_equal "$(tail -n 16 out | uniq -c | xargs)" "4 USR1 4 USR2 4 INT 4 HUP"
    stopped() { [[ $(ps -o stat= -p "$started,$(head -n 4 out | paste -sd,)" | grep -c ^T) == "$1" ]]; }
    kill -TSTP "$started"
    await 60 stopped 5
    kill -CONT "$started"
    await 60 stopped 0
    kill -TERM "$started"
    finish
    assert_equal "$status" 143
    assert_contains "$(<err)" "qtether: ranks 0-3 on local[1-2]: killed by signal 15"
}

@test "ranks do not outlive a qtether run that is killed" {
    start 2 sh -c 'echo $$; exec sleep 600'
    await 60 has_lines out 2
    kill -KILL "$started"
    while read -r pid; do
        await 60 gone "$pid"
    done <out
}

@test "steps side by side take different slots, and wait when none is free" {
    run -0 in_job 2x2 'hold() { qtether run -n 2 sh -c "echo \$QTETHER_HOST; until [ -e $1.go ]; do sleep 0.05; done" >$1 2>$1.err; }
        see() { until [[ $(grep -c "$1" "$2" 2>/dev/null) == "$3" ]]; do sleep 0.05; done; }
        hold a & see local a 2
        hold b & see local b 2
        hold c & see "waiting for slots" c.err 1
        qtether run --overlap -n 1 echo overlapped
        [[ ! -s c ]]
        touch b.go; see local c 2
        touch a.go c.go; wait
        cat a b c | xargs'
    assert_equal "$output" $'overlapped\nlocal1 local1 local2 local2 local2 local2'
}

@test "the slots of a step that is killed are free again" {
    run -0 in_job 2 'qtether run sh -c "touch up; exec sleep 600" &
        until [[ -e up ]]; do sleep 0.05; done
        kill -KILL $!; qtether run echo free 2>/dev/null'
    assert_contains "$output" $'free\nfree'
}

@test "--bind slots gives each rank its own granted CPU, unless there are more than the job's" {
    local cpus show=(sh -c 'taskset -cp $$ | sed "s/.* //"')
    read -ra cpus < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2])')
    ((${#cpus[@]} == 2)) || skip "this machine has one CPU"
    taskset -cp "${cpus[0]},${cpus[1]}" "$BASHPID"
    run -0 on 1x2 --bind slots "${show[@]}"
    assert_equal "$(sort -n <<<"$output" | xargs)" "${cpus[*]}"
    for case in "1x1 --bind slots" "1x4 --bind slots" "2x2 --bind slots" "1x2 --bind none" "1x2"; do
        # shellcheck disable=SC2086
        run -0 --separate-stderr on $case "${show[@]}"
        assert_equal "$(sort -u <<<"$output")" "$("${show[@]}")"
    done
}

@test "--bcast runs a private copy on each host, sent down the tree, and removes it" {
    mkdir tmp bin
    echo 'link = { fanout = 2; };' >settings
    { echo '#!/bin/sh'; echo 'echo "$0" $(cksum <"$0") "$1"; exit'; head -c 5000000 /dev/urandom; } >bin/program
    chmod +x bin/program
    PATH=$HOME/bin:$PATH TMPDIR=$HOME/tmp QTETHER_CONFIG=$HOME/settings run -0 in_job 7x2 '
        qtether run --bcast sh -c "ps -o args= --ppid \$PPID" >processes
        qtether run --bcast program word
        find "$TMPDIR" -name program'
    assert_equal "$(cut -d' ' -f2- <<<"$output" | uniq -c | xargs)" "14 $(cksum <bin/program) word"
    assert_equal "$(cut -d' ' -f1 <<<"$output" | sort -u | grep -c "^$HOME/tmp/.*/program$")" 7
    assert_equal "$(grep -o '/qtether-step .*' processes | sort -u | wc -l) $(grep -c /qtether-step processes)" "7 14"
    run -127 on 2 --bcast ./absent
    assert_contains "$output" "exec-failed: read ./absent for --bcast: No such file"
}
