#!/usr/bin/env bats
# qtether farm: .jsonl task files, dependencies, and resuming a file that has changed.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load farm

# task NAME [AFTER...]: one that notes its name and id in "ran", and fails if NAME.bad exists.
task() {
    jq -cn --args '$ARGS.positional | {name: .[0], after: .[1:],
        command: "echo $QTETHER_TASK_NAME:$QTETHER_TASK_ID >>ran; [ ! -e $QTETHER_TASK_NAME.bad ]"}' "$@"
}

# ran: what has run since the last call.
ran() {
    paste -sd' ' ran
    : >ran
}

resume() {
    on 1 --journal journal --resume "$@"
}

@test "a task starts after its parents, and those below a failure are skipped while the rest go on" {
    { task join left right && task left top && task right top && task top && task other && task last join; } >tasks.jsonl
    touch left.bad
    run -1 resume tasks.jsonl
    assert_contains "$output" 'task 2 (left, line 2) exited with status 1'
    assert_contains "$output" '3 succeeded, 1 failed, 2 skipped'
    assert_equal "$(ran)" 'top:4 left:2 right:3 other:5'
    assert_equal "$(jq -c 'select(.outcome == "skipped") | [.name, .released_by]' journal | paste -sd' ')" \
        '["join",2] ["last",1]'
    rm left.bad
    run -0 resume tasks.jsonl
    assert_equal "$(ran)" 'left:2 join:1 last:6'
}

@test "a task that runs again makes those after it run again, also if the farm stops in between" {
    { task a && task b a && task c b && task d; } >tasks.jsonl
    resume tasks.jsonl
    : >ran
    sed -i '4s/{/{"memory":"1G","priority":3,"retries":2,/' tasks.jsonl
    run -0 resume tasks.jsonl
    assert_contains "$output" '0 succeeded, 4 done before'

    sed -i '1s/{/{"env":{"NEW":"1"},/' tasks.jsonl
    run -125 resume tasks.jsonl
    assert_contains "$output" 'task 1 on line 1 has changed'
    cp journal before
    resume --accept-changes tasks.jsonl
    assert_equal "$(ran)" 'a:1 b:2 c:3'
    { cat before && tail -n +$(($(wc -l <before) + 1)) journal | sed '/"name":"a"/q'; } >shortened
    mv shortened journal
    run -125 qtether farm wait --journal journal c
    resume tasks.jsonl
    assert_equal "$(ran)" 'b:2 c:3'
}

@test "a success does not come back when a change is undone" {
    version() { task p | sed "s/{/{\"env\":{\"V\":\"$1\"},/"; }
    { version 1 && task x && task c p; } >first.jsonl
    { task x && task c p && version 2; } >moved.jsonl
    resume first.jsonl
    resume --accept-changes moved.jsonl
    resume --accept-changes first.jsonl
    assert_equal "$(ran)" 'p:1 x:2 c:3 p:4 c:3 p:1 c:3'

    echo 'echo 1 >>ran' >tasks
    rm journal
    resume tasks
    start 1 --journal journal --resume --accept-changes <(echo 'echo $$ >pids; sleep 600')
    await 60 test -s pids
    kill -KILL "$started"
    finish
    await 60 none_runs pids
    resume --accept-changes tasks
    assert_equal "$(ran)" '1 1'
}

@test "with --accept-changes, lines may come, go and move, and each task keeps its number" {
    line() { echo "echo $1:\$QTETHER_TASK_ID >>ran; [ ! -e $1.bad ]"; }
    { line a && line b && line same && line same && line c; } >tasks
    touch b.bad
    run -1 resume --halt 1 tasks
    assert_equal "$(ran)" 'a:1 b:2'
    { line new && line a && line mended && line c && line same && line same; } >tasks
    touch c.bad
    run -1 resume --accept-changes - < <(cat tasks)
    assert_equal "$(ran)" 'new:6 mended:2 c:5 same:3 same:4'
    rm c.bad
    run -0 resume <(cat tasks)
    assert_equal "$(ran)" 'c:5'
    qtether farm wait --journal journal 1 2 3 4 5 6
    run -125 resume <(tac tasks)
    assert_contains "$output" 'is not the task file of the journal'
}

@test "a journal of the first release resumes with a line inserted" {
    cp "$BATS_TEST_DIRNAME/../samples/journal-v1.qtfarm" journal
    touch mended
    run --separate-stderr -0 resume --accept-changes <(echo 'echo new' && cat "$BATS_TEST_DIRNAME/../samples/journal-v1.tasks")
    assert_equal "$output" $'new\n3\n5'
}

@test "a task's own keys go before the options, which serve plain files too" {
    cat >tasks <<'END'
{"name": "low", "command": "echo low $QTETHER_CPUS_PER_TASK", "priority": -1}
{"command": "echo $QTETHER_TASK_ATTEMPT; [ $QTETHER_TASK_ATTEMPT = 3 ]", "retries": 2, "priority": 1}
{"command": "cd /\necho $PWD $QTETHER_CPUS_PER_TASK", "cpus": 2.0, "memory": null}
END
    assert_equal "$(on 1x3 --quiet --format jsonl -c 3 --joblog log - < <(cat tasks) 2>/dev/null | sort | paste -sd,)" '/ 2,3,low 3'
    assert_equal "$(wc -l <log)" 4
    run -143 on 1 --format jsonl --timeout 1h - <<<'{"command": "sleep 600", "time": 0.2}'
    assert_contains "$output" 'timed out after 200 ms'
    echo 'echo $QTETHER_RANK $QTETHER_CPUS_PER_TASK' >plain.jsonl
    assert_equal "$(on 2x2 --quiet --format plain --ranks 2 -c 2 plain.jsonl | sort | paste -sd,)" '0 2,1 2'
}

@test "a task's files count from its directory, which is not made for them" {
    mkdir there
    printf '%s\n' '{"command": "pwd; echo e >&2", "cwd": "there", "stdout": "o/%t", "stderr": "e"}' \
        '{"command": "pwd", "cwd": "missing", "stdout": "o/%t"}' >tasks.jsonl
    run -1 on 1 tasks.jsonl
    assert_equal "$(cat there/o/1 there/e)" "$PWD/there"$'\ne'
    assert_matches "$output" 'missing: No such file'
    [[ ! -e missing ]]
}

@test "a large task gets its turn among small ones that never run out" {
    {
        echo '{"name": "gate", "command": "sleep 0.3", "priority": 1}'
        repeat 5000 '{"command": "[ -e go ] || sleep 0.0$((RANDOM % 9 + 1))"}'
        echo '{"command": "exit 7", "cpus": 4, "after": "gate"}'
    } >tasks.jsonl
    run -7 on 1x4 --halt 1 tasks.jsonl
    assert_matches "$output" '1 failed, [0-9]{4} not run'
}

@test "a task that the job can never hold is refused before anything runs" {
    while IFS='|' read -r keys message; do
        printf '%s\n' '{"name": "a", "command": "touch ran"}' "{\"command\": \"true\", \"after\": \"a\", $keys}" >tasks.jsonl
        run -125 on 2x4 tasks.jsonl
        assert_contains "$output" "tasks.jsonl:2: it needs $message"
        [[ ! -e ran ]]
    done <<'END'
"cpus": 5|5 slots, but the job has 2 hosts with 8 slots (at most 4 on one)
"ranks": 3, "cpus": 3|3 ranks of 3 slots, but
"gpus": 1|1 slot and 1 GPU, but the job has 2 hosts with 8 slots (at most 4 on one), and no GPU
"memory": "15T"|1 slot and 15
END
}

@test "a bad line is refused with its number and the cure" {
    while IFS='|' read -r line message; do
        printf '%s\n' '{"name": "first", "command": "touch ran", "stdout": "log"}' '' "$line" >tasks.jsonl
        run -125 on 1 tasks.jsonl
        assert_contains "$output" "tasks.jsonl:3: $message"
        [[ ! -e ran ]]
    done <<'END'
{"comand": "x"}|no key "comand"; the nearest is "command"
{"command": "x", "threads": 2}|no key "threads"; the nearest is "cpus"
{"command": "x", "\u001b": 2}|no key "?"
{"name": "x"}|the task has no "command"
{"command": " "}|"command" takes a shell command, or an array of strings
{"command": ["sleep", 1]}|"command" takes a shell command, or an array of strings: a program and its words, not ["sleep", 1]
{"command": "sleep 1 &"}|the line ends in
{"command": "x", "cpus": "2"}|"cpus" takes a whole number from 1 to 1048576, not "2"
{"command": "x", "ranks": 0}|"ranks" takes a whole number from 1
{"command": "x", "gpus": 0.5}|"gpus" takes a whole number from 0
{"command": "x", "memory": 4000}|"memory" takes a size from "1M" to "16T" (a bare number is bytes), not 4000
{"command": "x", "time": "1:30"}|"time" takes a time such as
{"command": "x", "env": {"N": 1}}|"env" takes an object of variables' names and strings
{"command": "x", "stderr": "100%"}|"stderr" takes a path in which % begins only
{"command": "x", "name": "12"}|"name" takes more than digits
{"command": "x", "stderr": ".//log"}|the output file ".//log" is also that of line 1
{"command": "x", "name": "first"}|the name "first" is also that of line 1
{"command": "x", "after": [1]}|"after" takes a task's name, or an array of names
{"command": "x", "after": ["frist"]}|"after" has "frist", which is no task's name; the nearest is "first"
{"command": "x", "name": "me", "after": "me"}|a cycle: me (line 3) comes after me
{"command": "x", "command": "y"}|not JSON at byte 26: duplicate object key
{"command": "x",}|not JSON at byte
{|not JSON at byte 1: string or '}' expected near end of file; each task must stand on one line
[{"command": "x"}]|expected one object on each line
echo x|expected one object on each line
END
    { task a c && task free && task b a && task c b; } >tasks.jsonl
    run -125 on 1 tasks.jsonl
    assert_contains "$output" 'a cycle: a (line 1) comes after c (line 4), which comes after b (line 3), which comes after a'
}

@test "line ends, a byte-order mark, blank lines and comments make no difference" {
    { task b a && task a; } >tasks.jsonl
    resume tasks.jsonl
    { printf '\xef\xbb\xbf' && sed 's/$/\r\n\r\n# note\r/' tasks.jsonl | head -n 4 | head -c -2; } >saved.jsonl
    run -0 resume saved.jsonl
    assert_contains "$output" '0 succeeded, 2 done before'
}

@test "a graph past the limit is refused before it is parsed" {
    run -125 on 1 --format jsonl - < <(yes '{')
    assert_contains "$output" 'stdin:2000001: a .jsonl file can have 2000000 tasks and 1 GiB'
}

@test "--dry-run lists what would run, in an order that could, and changes nothing" {
    printf '%s\n' '{"name": "b", "after": "a", "command": ["touch", "x y"], "ranks": 2, "memory": "1G"}' \
        '{"name": "a", "command": "true"}' >tasks.jsonl
    run --separate-stderr -0 resume --dry-run --joblog log tasks.jsonl
    assert_equal "$output" $'2\ta\t1 slot\ttrue\n1\tb\t2 ranks of 1 slot and 1.0 GiB\ttouch \'x y\''
    [[ ! -e journal && ! -e log && ! -e "x y" ]]
    printf '%s\n' true false >tasks
    run -1 resume tasks
    cp journal before
    run -0 resume --dry-run - < <(cat tasks)
    assert_equal "$output" $'2\t-\t1 slot\tfalse\nqtether: 1 would run, 1 done before'
    cmp journal before
}

@test "a task says so when it waits for slots that another step holds, and starts when they are free" {
    echo '{"name": "wide", "command": "[ -e go ]", "cpus": 2}' >tasks.jsonl
    export GATE
    timeout 100 qtether wrap --local-hosts 1x2 bash -c '
        qtether run -n 1 bash -c "touch held; $GATE" &
        until [ -e held ]; do sleep 0.05; done
        exec qtether farm --min-free 0 tasks.jsonl' 2>err 3>&- &
    started=$!
    await 60 grep -q 'task 1 (wide, line 1) waits for slots that other steps of the job hold' err
    touch go
    finish
    assert_equal "$status" 0
}

@test "an added task stays cancelled after a kill, and one that is done outlives its parent's name" {
    task p >tasks.jsonl
    start 1 --journal journal --keep-open tasks.jsonl
    await 60 grep -q '"event":"input"' journal
    qtether farm add --journal journal --after p --wait -- true
    qtether farm add --journal journal --name deaf -- sh -c 'trap "" TERM; echo $$ >>pids; sleep 600'
    qtether farm add --journal journal --after deaf -- touch never
    await 60 test -s pids
    qtether farm cancel --journal journal deaf
    kill -KILL "$started"
    finish
    task renamed >tasks.jsonl
    run -143 resume --accept-changes tasks.jsonl
    assert_contains "$output" '1 succeeded, 1 cancelled, 1 skipped, 1 done before'
    assert_equal "$(wc -l <pids)" 1
    await 60 none_runs pids
}

@test "small tasks that are added do not starve the wide lines of a plain file" {
    { echo "$GATE" && repeat 2 'echo wide >>ran'; } >tasks
    start 1x4 -c 4 --journal journal tasks
    await 60 grep -q '"event":"input"' journal
    repeat 5 'echo small >>ran' | qtether farm add --journal journal --cpus 1 -
    touch go
    finish
    assert_equal "$status $(ran)" '0 wide wide small small small small small'
}
