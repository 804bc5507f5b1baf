#!/usr/bin/env bats
# qtether farm: task files, tasks, their output and their ends.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load farm

@test "each task runs once, with its number, in the farm's directory and environment" {
    mkdir 'a dir' && cd 'a dir'
    repeat 200 'echo $QTETHER_TASK_ID >>ran' >tasks
    echo 'echo "$PWD $(pwd) $WORD $(umask) $QTETHER_TASK_ID"; cat' >>tasks
    umask 027
    WORD='a  b' QTETHER_TASK_ID=9 run --separate-stderr -0 on 3x2 tasks <<<'not for the tasks'
    assert_equal "$output" "$PWD $PWD a  b 0027 201"
    assert_matches "$stderr" '^qtether: farm ended after .*: 201 succeeded$'
    assert_each_once ran 200
}

@test "every slot is busy at once, and none is used twice" {
    repeat 7 "echo \$QTETHER_HOST >>began; $GATE" >tasks
    start 3x2 --progress 200ms tasks
    await 60 grep -q '^qtether: 1 waiting, 6 running, 0 done, 0 failed, 6/6 slots' err
    await 60 has_lines began 6
    assert_equal "$(sort began | paste -sd' ')" 'local1 local1 local2 local2 local3 local3'
    touch go
    finish
    assert_equal "$status" 0
}

@test "a task may take several slots" {
    repeat 3 "echo \$QTETHER_HOST >>began; $GATE" >tasks
    start 2x3 -c 2 --progress 200ms tasks
    await 60 grep -q '1 waiting, 2 running, 0 done, 0 failed, 4/4 slots' err
    touch go
    finish
    assert_contains "$(<err)" '2 of the slots of job'

    run -125 on 2x3 -c 4 tasks
    assert_contains "$output" 'a task takes 4 slots, and no host of job'
    assert_contains "$output" '0 succeeded, 3 not run'
}

@test "short tasks that were sent ahead do not wait behind long ones while a host is idle" {
    # Every short one must have ended before the long one can.
    { repeat 300 true && echo 'until [ "$(wc -l <ran)" = 600 ]; do sleep 0.1; done' &&
        repeat 600 'echo >>ran'; } >tasks
    : >ran
    run -0 on 2x1 tasks
}

@test "outside a job it uses this machine, and says so" {
    run -0 qtether farm --progress 1h - <<<'echo here' 3>&-
    assert_matches "$output" $'^qtether: not inside a job: running on this machine\nhere\n'
}

@test "inside a job it uses the job's hosts, and leaves them to the job" {
    repeat 2 'echo $QTETHER_HOST >>began; until [ "$(wc -l <began)" = 2 ]; do sleep 0.1; done' >tasks
    run -0 timeout 120 qtether wrap --local-hosts 2 sh -c \
        'qtether farm --quiet tasks && qtether-rsh -n local2 sort "$PWD/began"' 3>&-
    assert_equal "$output" $'local1\nlocal2'
}

@test "tasks from a pipe run as they come" {
    mkfifo pipe
    start 1x2 pipe
    exec 8>pipe
    echo 'echo one' >&8
    await 60 grep -q one out
    printf 'echo two' >&8
    exec 8>&-
    finish
    assert_equal "$status $(<out)" $'0 one\ntwo'
}

@test "CRLF, CR, a BOM, blank lines, comments and a missing last newline read as a clean file" {
    for text in 'echo "a$QTETHER_TASK_ID"\necho "b$QTETHER_TASK_ID #"\n' \
        '\xef\xbb\xbf# list\r\n\r\necho "a$QTETHER_TASK_ID"\r\n \t\r\n  # no\r\n\techo "b$QTETHER_TASK_ID #"' \
        'echo "a$QTETHER_TASK_ID"\r\recho "b$QTETHER_TASK_ID #"\r'; do
        printf '%b' "$text" >tasks
        assert_equal "$(on 1 --quiet tasks)" $'a1\nb2 #'
        assert_equal "$(printf '%b' "$text" | on 1 --quiet -)" $'a1\nb2 #'
    done
}

@test "a file with no task says so, also under --quiet" {
    printf '# nothing\n\n' >tasks
    run -0 on 1 --quiet tasks
    assert_equal "$output" 'qtether: tasks has no task, only comments and blank lines'
    run -0 on 1 --quiet - < <(:)
    assert_equal "$output" 'qtether: stdin has no task: it is empty'
}

@test "a line that would not do what it does in its own kind of file is refused before any task runs" {
    while IFS='|' read -r line message; do
        printf 'touch ran\n%b\ntouch ran\n' "$line" >tasks
        run -125 on 1 tasks
        assert_contains "$output" "qtether: tasks:2: $message"
        [[ ! -e ran ]]
    done <<'END'
prog 1 &|the line ends in &, which hides whether it fails; remove the &
prog >log 2>&1& \t\r|the line ends in &
nohup prog "it's" '#' a#b $# ${x// #/} & # first|the line ends in &
(a; b) & c "$(d "e #")" \\\\&|the line ends in &
setsid daemon; prog &|the line ends in &
wait|wait has nothing to wait for
  wait $first # for it|wait has nothing to wait for
cd sub|the line does nothing for those after it
export N=5 M="a b"|the line does nothing for those after it
D="my out" # for all|the line does nothing for those after it
set -e|the line does nothing for those after it
module load gcc|the line does nothing for those after it
prog --first \\|the line ends in \
#DISBATCH REPEAT 5 echo x|the farm has no #DISBATCH directives
#disbatch  prefix cd sub ;|the farm has no #DISBATCH directives
# list\recho a\recho b\r|the line holds a CR outside quotes
echo "a"\recho "b"|the line holds a CR outside quotes
END
    printf '# list\rtouch ran\rtouch ran\r\n' >tasks
    run -125 on 1 tasks
    assert_contains "$output" 'tasks:1: the line holds a CR outside quotes'
    run -125 on 1 - < <(printf 'touch ran &\nwait\n')
    assert_contains "$output" 'stdin:1: the line ends in &'
    [[ ! -e ran ]]
}

@test "lines that only look so run as bash runs them" {
    cat >tasks <<'END'
echo a >one & echo b >two & wait; cat one two
echo \&
true && echo and
echo 'c &' "d &" $'\'&'
echo e # &
echo "$(echo "f & #")"
echo g \\
echo h # \
waiting=1; echo i
# disBatch ran this list before
setsid true >/dev/null 2>&1 &
X=1 nice setsid true >/dev/null 2>&1 &
X="a b" printenv X
X=$(true)
cd . && echo cd
END
    printf 'echo "j\rk" l\\\rm\n' >>tasks
    assert_equal "$(on 1 --quiet tasks)" "$(bash tasks)"
    assert_equal "$(on 1 --quiet --shell echo - <<<'wait &')" '-c wait &'
}

@test "bytes that are not UTF-8 pass through unchanged" {
    printf 'printf %%s \xe9\xff\xfe; exit 1\n' >tasks
    LC_ALL=C run -1 on 1 --journal journal --joblog log tasks
    assert_equal "$(on 1 tasks 2>/dev/null | od -An -tx1)" ' e9 ff fe'
    assert_equal "$(tail -1 log | cut -f9 | cksum)" "$(cksum <tasks)"
    jq -e . journal >/dev/null
}

@test "UTF-16 and NUL bytes are named, and no task of such a file runs" {
    for encoding in UTF-16 UTF-16LE UTF-16BE; do
        echo 'touch ran' | iconv -t "$encoding" >tasks
        run -125 on 1 tasks
        assert_contains "$output" 'qtether: tasks:1: the file is in UTF-16'
    done
    printf 'touch ran\n\necho a\0b\n' >tasks
    run -125 on 1 tasks
    assert_contains "$output" 'qtether: tasks:3: byte 7 of the line is a NUL'
    [[ ! -e ran ]]

    # A pipe cannot be checked ahead.
    run -125 on 1 <(cat tasks)
    assert_contains "$output" ':3: byte 7 of the line is a NUL'
    [[ -e ran ]]

    run -125 on 1 missing
    assert_equal "$output" 'qtether: open the task file missing: No such file or directory'
    run -125 on 1 .
    assert_equal "$output" 'qtether: read .: Is a directory'
}

@test "a command may be as long as the kernel allows" {
    { printf 'printf %%s ' && head -c 400000 /dev/zero | tr '\0' x && echo ' | wc -c'; } >tasks
    assert_equal "$(on 1 --quiet tasks)" 400000
    head -c 7000000 /dev/zero | tr '\0' x >tasks
    run -125 on 1 tasks
    assert_contains "$output" 'tasks:1: the line has over 6291456 bytes'
}

@test "a command that the kernel finds too long fails alone, and costs no host" {
    ulimit -Ss 4096 # a quarter of which is for arguments
    words=$(repeat 15000 "$(printf '%099d' 0)" | paste -sd' ')
    printf '%s\n' "true $words" "true $words;" 'echo next' >tasks
    run -126 on 1 tasks
    assert_equal "$(grep -c '^qtether: cannot run /bin/.*sh: Argument list too long$' <<<"$output")" 2
    assert_matches "$output" $'\nnext\n.*: 1 succeeded, 2 failed$'
}

@test "an edit of the task file does not reach a running farm" {
    { echo "touch began; $GATE" && repeat 30000 "# $(printf '%0100d' 0)" && echo 'echo old'; } >tasks
    start 1 tasks
    await 60 test -e began
    sed 's/old/new/' tasks >edited
    cat edited >tasks
    touch go
    finish
    assert_equal "$status $(<out)" '0 old'
}

@test "a plain command needs no shell, and means what it would to one" {
    printf '[[ $1 == x ]] && echo no-shebang\n' >script
    printf '#!/bin/sh\nps -o comm= -p $PPID\n' >parent
    chmod +x script parent
    # shellcheck disable=SC2317
    sleep() { echo "function $1"; }
    export -f sleep
    printf '%s\n' './script x' ./parent 'sleep 60' 'A=1 printenv A' 'cd /' 'type cd' 'exit 0' >tasks
    run -0 on 1 --quiet tasks
    assert_equal "$output" $'no-shebang\nqtether-worker\nfunction 60\n1\ncd is a shell builtin'

    run -127 on 1 - <<<'no-such-program x'
    assert_contains "$output" 'no-such-program: command not found'
    run -0 on 1 --quiet --shell echo - <<<'true x'
    assert_equal "$output" '-c true x'
}

@test "skipping the shell changes no result" {
    mkdir first second
    for name in true false cd help exec; do printf '#!/bin/sh\necho imposter\n' >"first/$name"; done
    printf '#!/no/such/shell\n' >first/twice
    printf '#!/bin/sh\necho second\n' >second/twice
    chmod +x first/* second/*
    echo 'export FOO=from-the-file' >start
    printf '%s\n' 'printenv FOO' 'printenv _ SHLVL PS1' true 'false --version' 'cd /' 'help :' exec twice >tasks
    for setting in A=1 BASH_ENV=start SHELLOPTS=noexec 'PS1=$ ' "PATH=~/second:$PATH"; do
        for shell in '' --shell=/bin/bash; do
            env PATH="$PWD/first:$PWD/second:$PATH" "$setting" timeout 120 qtether "${VERB[@]}" --local-hosts 1 $shell tasks \
                2>&1 3>&- | sed 's/ended after.*://' >"said${shell:+.shell}"
        done
        assert_contains "$(<said)" succeeded
        assert_equal "$(<said)" "$(<said.shell)"
    done
    assert_equal "$(BASH_ENV=start on 1 --quiet - <<<'printenv FOO')" from-the-file
}

@test "the caller's soft limits reach every task, also where the job is older than they are" {
    repeat 2 'echo $QTETHER_HOST $(ulimit -Ss) $(ulimit -Sn); touch $QTETHER_HOST; until [ -e local1 -a -e local2 ]; do sleep 0.1; done' >tasks
    run -0 timeout 120 qtether wrap --local-hosts 2 bash -c \
        'qtether run true; ulimit -Ss 5000 -Sn 200; qtether farm --quiet tasks | sort' 3>&-
    assert_equal "$output" $'local1 5000 200\nlocal2 5000 200'
}

@test "too few descriptors are named as a limit, and cost no task" {
    repeat 60 "$GATE; echo \$QTETHER_TASK_ID" >tasks
    ulimit -n 64
    start 1x60 -o 'out.%t' tasks
    await 60 grep -q 'local1: limit-reached: .*Too many open files' err
    touch go
    finish
    assert_equal "$status" 0
    refute_contains "$(<err)" unknown
    assert_each_once <(cat out.*) 60
}

@test "each task's output stays together, however large, and stdout apart from stderr" {
    repeat 6 'for i in 1 2 3; do yes $QTETHER_TASK_ID | head -c 3000000; echo e$QTETHER_TASK_ID >&2; done' >tasks
    on 3x2 --quiet tasks 2>err | { sleep 1 && uniq -c; } | awk '{ print $1, $2 }' | sort >counts
    assert_equal "$(<counts)" "$(seq -f '4500000 %g' 6)"
    assert_equal "$(uniq -c err | awk '{ print $1, $2 }' | sort)" "$(seq -f '3 e%g' 6)"
}

@test "output goes to files, in directories that are made as needed" {
    repeat 2 'echo out$QTETHER_TASK_ID; echo err >&2' >tasks
    run -0 on 1 --quiet -o 'logs/%3t/%h.out' -e 'err.%t' tasks
    assert_equal "$output" ''
    assert_equal "$(cat logs/001/local1.out logs/002/local1.out err.2)" $'out1\nout2\nerr'
    run -0 on 1 --quiet -o 'both.%t' -e 'both.%t' tasks
    assert_equal "$(<both.2)" $'out2\nerr'

    mkdir taken.1
    run -1 on 1 -o 'taken.%t' -e /dev/null tasks
    assert_contains "$output" 'qtether: cannot write taken.1: Is a directory'
    assert_contains "$output" ': 1 succeeded, 1 failed'
}

@test "a reader that goes away ends the farm as it would any filter" {
    repeat 100000 'echo line' >tasks
    run -0 bash -c 'timeout 120 qtether farm --progress 1h --local-hosts 2 tasks | head -1; echo "${PIPESTATUS[0]}"' 3>&-
    assert_equal "$output" $'line\n141'
}

@test "the exit status is that of the first task to fail, and each failure is named" {
    printf '%s\n' true '# comment' $'exit 7 # \e[1m' 'kill -SEGV $$' >tasks
    run -7 on 1 tasks
    assert_equal "${lines[0]}" 'qtether: task 2 (line 3) exited with status 7 on local1: exit 7 # ?[1m'
    assert_contains "${lines[1]}" 'task 3 (line 4) was killed by signal 11'
    assert_contains "${lines[2]}" ': 1 succeeded, 2 failed'
}

@test "a failed task is tried again as often as asked, and only its last output counts" {
    printf '%s\n' 'echo $QTETHER_TASK_ATTEMPT; [ $QTETHER_TASK_ATTEMPT = 3 ]' 'echo >>ran; exit 4' >tasks
    run --separate-stderr -4 on 2 --retries 2 tasks
    assert_equal "$output $(wc -l <ran)" '3 3'
    assert_contains "$stderr" 'and is tried again'
    assert_contains "$stderr" ': 1 succeeded, 1 failed'
}

@test "--halt starts no task after that many failures, and lets the running ones end" {
    { echo "$GATE; echo ended" && repeat 100 'echo >>ran; exit 5'; } >tasks
    start 1x2 --halt 3 tasks
    await 60 grep -q -- '--halt 3 is reached' err
    touch go
    finish
    assert_equal "$status $(wc -l <ran) $(<out)" '5 3 ended'
    assert_contains "$(<err)" '1 succeeded, 3 failed, 97 not run'
}

@test "Ctrl-C ends the tasks, and keeps what they have printed" {
    repeat 5 'echo begun; sleep 600 & echo $! >>pids; wait' >tasks
    start 2 tasks
    await 60 has_lines pids 2
    kill -INT "$started"
    finish
    assert_equal "$status $(<out)" $'130 begun\nbegun'
    assert_contains "$(<err)" '0 succeeded, 2 interrupted, 3 not run'
    none_runs pids
}

@test "a terminal gets one line of progress, which output and the summary replace" {
    need_commands script
    { repeat 4 'sleep 0.3; echo line' && echo "$GATE"; } >tasks
    TERM=xterm script -qefc 'stty cols 100; qtether farm --local-hosts 2 tasks' screen </dev/null >/dev/null 3>&- &
    await 60 grep -qE '0 waiting, 1 running, 4 done, 0 failed, 1/2 slots, [0-9.]+/(s|min), [0-9.]+ s left' screen
    touch go
    wait $!
    # What is left on each row of the screen.
    assert_matches "$(sed 's/.*\r\x1b\[K//; s/\r//' screen | grep -v '^Script\|^$')" \
        $'^line\nline\nline\nline\nqtether: farm ended after [^\n]*: 5 succeeded$'
}

@test "usage errors name the option" {
    while IFS='|' read -r args message; do
        # shellcheck disable=SC2086
        run -2 qtether farm $args
        assert_contains "$output" "$message"
    done <<'END'
|expected a task file
a b|is 'b' for qsub
--resume t|--resume needs --journal
--timeout 5x t|--timeout takes
--timeout 0 t|--timeout takes a time above 0
--time=5 t|no option '--time'
--res --journal j t|no option '--res'
--accept-move t|--accept-move needs --resume
--retries -1 t|--retries takes a number
--halt 0 t|--halt takes a number from 1
--min-free lots t|--min-free takes a size
-o out t|the name needs %t
-o %r t|only %t, %4t, %h
--pe mpi t|--pe needs --submit
--submit -q short t|arguments for qsub go after --
t -- -q short|'-q' would be for qsub
--submit -c 4 --block-slots 2 t|a block of 2 slots cannot hold a task of 4
--local-hosts 2y t|--local-hosts
t --journal|--journal needs a value
END
}

@test "output for a stdout that is closed is a failure" {
    closed() { on 1 - <<<'echo a' >&-; }
    run -125 closed
    assert_contains "$output" 'Bad file descriptor'
}
