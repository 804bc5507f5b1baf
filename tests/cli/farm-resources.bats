#!/usr/bin/env bats
# What a farm's worker gives each task and holds it to, and the tasks in qtether status.
# shellcheck disable=SC2016,SC2154

load farm

# tasks JQ_OBJECT...: writes them to t.jsonl.
tasks() {
    local IFS=,
    jq -nc --arg gate "$GATE" "$*" >t.jsonl
}

# Writes the script "hold MIB", which holds so much until it is ended.
write_hold() {
    printf '%s\n' '#!/bin/sh' 'dd if=/dev/zero bs="$1M" count=1 2>/dev/null | sleep 600' >hold
    chmod +x hold
}

@test "a task has its own words, variables, name and directory" {
    mkdir -p sub/bin
    printf '%s\n' '#!/bin/sh' 'echo "$1|$A|$PWD|$QTETHER_TASK_NAME|$QTETHER_CPUS_PER_TASK|$OMP_NUM_THREADS"' >sub/bin/show
    chmod +x sub/bin/show
    tasks '{command: ["show", "$A; *"], name: "fit", cpus: 2, cwd: "sub", stdout: "fit.out",
            env: {A: "own", PATH: "bin"}}'
    unset OMP_NUM_THREADS
    A=farm run -0 on 1x2 t.jsonl
    assert_equal "$(<sub/fit.out)" "\$A; *|own|$PWD/sub|fit|2|2"
    OMP_NUM_THREADS=7 run -0 on 1x2 t.jsonl
    assert_equal "$(<sub/fit.out)" "\$A; *|own|$PWD/sub|fit|2|7"
}

@test "a missing program or directory fails its task, and the host goes on" {
    tasks '{command: ["absent"]}' '{command: "true", cwd: "nowhere"}' '{command: "echo fine"}' \
        '{command: "true", cwd: "unmade", stdout: "out"}'
    run -127 on 1x1 --journal j t.jsonl
    assert_contains "$output" 'qtether: cannot run absent: No such file or directory'
    assert_contains "$output" "qtether: cannot enter the task's directory $PWD/nowhere: No such file or directory"
    assert_equal "$(jq -sc 'map(select(.event == "task")) | sort_by(.id) | map(.status // 0)' j)" '[127,1,0,1]'
    [[ ! -e unmade ]]
}

@test "plain tasks that run together on a host have the slot numbers from 0" {
    # The directory is a lock, and no task ends before each number has been seen.
    for _ in {1..24}; do
        echo 's=$QTETHER_HOST.$QTETHER_SLOT; mkdir lock.$s && : >seen.$s &&' \
            'until set -- seen.*; [ $# -ge 6 ]; do sleep 0.05; done && rmdir lock.$s'
    done >t.txt
    run -0 on 2x3 t.txt
    assert_equal "$(echo seen.*)" "$(echo seen.local{1,2}.{0,1,2})"
}

@test "a task whose processes together pass its memory is ended and named, and no other" {
    write_hold
    tasks '{name: "large", memory: "40M", command: "./hold 25 & ./hold 25 & wait"}' \
        '{memory: "40M", command: "dd if=/dev/zero bs=10M | until grep -q out-of-memory j; do sleep 0.1; done"}'
    run -137 on 1x2 --journal j t.jsonl
    assert_matches "$output" 'out-of-memory: the task was killed when it held [45][0-9.]+ MiB of memory; its limit is 40.0 MiB'
    jq -se 'map(select(.event == "task")) | sort_by(.id) | map(.outcome) == ["failed", "succeeded"] and
        (.[0] | .status == 137 and .cause_code == "out-of-memory" and .peak_bytes > 40 * 1048576)' j
}

@test "a rank that passes its memory is ended and named" {
    write_hold
    tasks '{ranks: 2, memory: "40M", command: "./hold $((1 + 49 * QTETHER_RANK))"}'
    run -137 on 2x1 --journal j t.jsonl
    assert_matches "$output" 'local2: out-of-memory: the task was killed when it held [45][0-9.]+ MiB of memory; its limit is 40.0 MiB'
    jq -se 'map(select(.event == "task") | .status) == [137]' j
}

# look JQ_CONDITION: for await, since a loaded machine can miss the command's two seconds.
look() {
    sh in-job qtether status --json >status.json && jq -e "$1" status.json
}

shows() {
    assert_matches "$(sh in-job qtether status)" "$1"
}

@test "status shows the farm's tasks, and the worker only if that does not answer" {
    tasks '{name: "fit", command: "echo $PPID >worker; { export -p; echo \\\"\\$@\\\"; } >part; mv part in-job; \($gate)"}' \
        '{command: ["sh", "-c", $gate]}'
    start 1x2 --shell sh t.jsonl
    await 60 test -e in-job
    await 60 look '.hosts[0] | .task_count == 2 and (.tasks | sort_by(.farm_task) |
        map([.farm_task, .name]) == [[1, "fit"], [2, null]] and
        all(.pid > 0 and .age_ms > 0 and .rss_bytes > 0 and .cpu_ms >= 0 and .state != "unknown"))'
    await 60 shows 'STEP.RANK +TASK +NAME +COMMAND.*local1 +[0-9]+ +[a-z]+ .* 1 +fit +echo \$PPID'
    stopped=$(<worker)
    kill -STOP "$stopped"
    await 60 look '.hosts[0].tasks | length == 1 and (.[0].command | contains("qtether-worker"))'
    kill -CONT "$stopped"
    await 60 look '.hosts[0].task_count == 2'
    touch go
    finish
    assert_equal "$status" 0
}
