#!/usr/bin/env bats
# qtether farm: hosts that are lost, broken, silent or short of memory.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load farm

# Writes the pids of the host's task and agent, and waits.
NOTE="echo \$\$ \$(ps -o ppid= -p \$PPID) >\$QTETHER_HOST.tmp; mv \$QTETHER_HOST.tmp \$QTETHER_HOST; $GATE"

@test "the tasks of a lost host run elsewhere, and the summary does not blame them" {
    repeat 6 "echo begun; $NOTE; echo \$QTETHER_TASK_ID >>ran" >tasks
    start 3 --journal journal tasks
    await 60 test -e local3
    read -r task agent <local3
    kill -KILL "$agent"
    await 60 gone "$task"
    await 60 grep -q 'qtether: local3: agent-died' err
    touch go
    finish
    assert_equal "$status $(wc -l <out)" '0 6'
    assert_each_once ran 6
    assert_matches "$(<err)" ': 6 succeeded.qtether: lost hosts cut short 1 attempt,'
    assert_equal "$(jq -c 'select(.outcome == "lost") | [.host, .again]' journal)" '["local3",true]'
}

@test "an attempt that lives on cannot write in the file of the next" {
    echo '[ -e again ] && echo second' >tasks
    run -1 on 1 --journal journal -o 'out.%t' -e 'out.%t' tasks
    exec 8<>out.1
    touch again
    run -0 on 1 --journal journal --resume -o 'out.%t' -e 'out.%t' tasks
    echo first >&8
    assert_equal "$(<out.1)" second
}

@test "a worker that is killed is started again, and only the task that kills it each time is given up" {
    { repeat 200 true && echo 'echo >>ran; kill -KILL $PPID; exec sleep 600' && repeat 200 true; } >tasks
    run -125 on 1x4 tasks
    assert_contains "$output" "agent-died: the farm's worker was killed by signal 9"
    assert_contains "$output" 'task 201 (line 201) was lost with its host 4 times'
    assert_contains "$output" '400 succeeded, 1 given up after lost hosts'
    assert_equal "$(wc -l <ran)" 4
}

@test "the farm stops when its last host is lost" {
    repeat 3 "$NOTE" >tasks
    start 1 tasks
    await 60 test -e local1
    read -r _ agent <local1
    kill -KILL "$agent"
    finish
    assert_equal "$status" 125
    assert_matches "$(<err)" 'local1: agent-died.*no host is left to run tasks on.*0 succeeded, 3 not run'
}

@test "a host that fails every task at once is set aside and named; a retry saves its tasks" {
    # The good hosts end nothing until the bad one has had its chance to swallow every task.
    repeat 600 'if [ $QTETHER_HOST = local2 ]; then echo $QTETHER_TASK_ID >>eaten; exit 1; fi
        until [ -e eaten ] && [ "$(wc -l <eaten)" -ge 5 ]; do sleep 0.1; done; echo $QTETHER_TASK_ID' | paste -d';' - - >tasks
    run --separate-stderr -1 on 3x2 tasks
    assert_each_once <(cat - eaten <<<"$output") 300
    assert_matches "$stderr" 'local2 is set aside: it failed [0-9]+ tasks in a row at once'
    assert_matches "$stderr" " succeeded, $(wc -l <eaten) failed.qtether: set aside: local2\$"
    (($(wc -l <eaten) < 30))

    rm eaten
    run --separate-stderr -0 on 3x2 --retries 1 tasks
    assert_each_once - 300 <<<"$output"
}

@test "tasks that fail once stay failed, and their host is not blamed" {
    # One host is busy with the first task while the other meets the next five.
    echo 'until [ -e out.6 ]; do sleep 0.1; done' >tasks
    for n in {2..6}; do echo "[ -e out.$n ] || (echo $n >>ran; exit 3) >out.$n"; done >>tasks
    for later in 0 90; do
        rm -f out.* ran
        run -3 on 2x1 <(cat tasks && repeat "$later" 'sleep 0.01')
        assert_contains "$output" ": $((1 + later)) succeeded, 5 failed"
        refute_contains "$output" 'set aside'
        assert_equal "$(sort ran | paste -sd' ')" '2 3 4 5 6'
    done
}

@test "tasks that fail everywhere cost no host" {
    repeat 200 'echo $QTETHER_TASK_ID >>ran; exit 1' >tasks
    run -1 on 3x2 tasks
    refute_contains "$output" 'set aside'
    assert_each_once ran 200

    { repeat 50 true && repeat 100 false && repeat 50 true; } >tasks
    run -1 on 3x2 tasks
    refute_contains "$output" 'set aside'
    assert_contains "$output" ': 100 succeeded, 100 failed'
}

@test "a host without enough free memory gets no task, and the farm says why it waits" {
    echo 'touch ran' >tasks
    start 2 --min-free 100000G --stall 1s tasks
    await 60 grep -q '^  local2 takes no tasks: out-of-memory: .* are wanted' err
    await 60 grep -q 'local1 gets no new tasks while it is short of memory' err
    [[ ! -e ran ]]
}

@test "a task that the kernel kills for memory is named with its peak and the limit, and no host is blamed" {
    ((EUID == 0)) || skip_or_fail 'making a control group needs root'
    limit_memory 64M
    printf '%s\n' true "echo \$\$ >$cgroup/cgroup.procs; exec python3 -c 'b\"x\" * (256 << 20)'" >tasks
    run -137 on 1x2 --journal journal tasks
    run -0 qtether why journal
    assert_matches "$output" 'task 2 \(line 2\) .* on local1.*out-of-memory: .*[0-9.]+ MiB'
    refute_contains "$output" 'Look at that node'
}

@test "why lists a task that still runs as running" {
    printf '%s\n' true "$GATE" >tasks
    start 1x2 --journal journal tasks
    await 60 grep -q '"event":"running"' journal
    assert_equal "$(qtether why --json journal | jq -c '.farms[0].running | map([.id, .line, .host])')" '[[2,2,"local1"]]'
    touch go
    finish
    assert_equal "$(qtether why --json journal | jq -c '.farms[0].running')" '[]'
}

@test "a job near its cgroup's limit starts no task until memory is free again" {
    ((EUID == 0)) || skip_or_fail 'making a control group needs root'
    limit_memory 600M
    mkdir bin
    printf '#!/bin/sh\necho $$ >%s/cgroup.procs\nexec %s "$@"\n' "$cgroup" "$(command -v qtether)" >bin/qtether
    chmod +x bin/qtether
    cat >eat.py <<'END'
import os, time
held = b"x" * (300 << 20)
open("eaten", "w").close()
while not os.path.exists("go"):
    time.sleep(0.05)
END
    printf '%s\n' 'python3 eat.py' 'until [ -e eaten ]; do sleep 0.1; done' >tasks
    repeat 10 'sleep 0.3' >>tasks
    PATH=$PWD/bin:$PATH start 1x2 --min-free 300M --stall 1s tasks
    await 60 grep -q "local1 takes no tasks: out-of-memory: .* of 600 MiB are available in the job's cgroup" err
    touch go
    finish
    assert_contains "$(<err)" ': 12 succeeded'

    echo true >tasks
    for size in 599M 600M; do
        PATH=$PWD/bin:$PATH start 1 --min-free $size tasks
        finish
        assert_contains "$(<err)" ': 1 succeeded'
    done
}

@test "a silent agent, a stopped task and tasks that are merely long are told apart" {
    { repeat 3 "$NOTE" && echo true; } >tasks
    start 3 --stall 1s tasks
    await 60 test -e local1 -a -e local2 -a -e local3
    await 60 grep -q '^  3 running and not blocked; task [1-3] on local[1-3] began' err
    assert_contains "$(<err)" '; 1 waiting, 3 running'

    read -r task _ <local2
    kill -STOP "$task"
    await 60 grep -q '^  local2: 1 of 1 tasks stopped by a signal; task [1-3] began .* ago: echo' err
    kill -CONT "$task"
    read -r _ stopped <local3
    kill -STOP "$stopped"
    await 60 grep -q '^  local3: the agent is silent' err
    kill -CONT "$stopped"
    touch go
    finish
    assert_equal "$status" 0
    refute_contains "$(<err)" 'lost hosts'
}

@test "a reader that takes nothing holds up the tasks, is named, and does not hold up Ctrl-C" {
    repeat 1000 'echo >>ran; head -c 1000000 /dev/zero' >tasks
    mkfifo out
    exec 8<>out
    start 1x2 --stall 1s tasks
    await 60 grep -q '^  the farm is stuck writing to stdout' err
    (($(wc -l <ran) < 40))
    kill -INT "$started"
    finish
    assert_equal "$status" 130
}
