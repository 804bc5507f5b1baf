#!/usr/bin/env bats
# qtether why on the journal of a workflow: what tasks used, what was skipped, and the critical path.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load farm

SAMPLE=$BATS_TEST_DIRNAME/../samples/journal-v1-workflow.qtfarm

# write_run RECORDS: appends a run that begins at 0 to the journal. RECORDS is for jq, in which
# task(ID; FROM; TO) is a success on n1 that has used a whole CPU and 1 MiB.
write_run() {
    jq -nc 'def M: 1048576; def minutes: . * 60000;
        def task($id; $from; $to): {event: "task", time_ms: $to, id: $id, outcome: "succeeded", host: "n1",
            run_ms: ($to - $from), began_ms: $from, cpu_ms: ($to - $from), peak_bytes: M};
        def skipped($id; $by): {event: "task", id: $id, outcome: "skipped", released_by: $by};
        {qtether_journal: 1, event: "start", time_ms: 0, file: "tasks"}, ('"$1"')' >>journal
}

# told FILTER [JOURNAL]: that of the farm in why's JSON.
told() {
    qtether why --json "${2-journal}" | jq -c ".farms[0] | $1"
}

# suggests WANTED RECORDS: the suggestions for a journal of those records.
suggests() {
    rm -f journal
    write_run "$2"
    assert_equal "$(told '[.usage[].suggested // empty | map_values(.value)] | add // {}')" "$1"
}

@test "the journal of a workflow is told whole" {
    run --separate-stderr -0 qtether why "$SAMPLE"
    assert_equal "$stderr" ''
    while read -r line; do assert_contains "$(tr -s ' ' <<<"$output")" "$line"; done <<'EOF'
The farm of case.jsonl: 7 succeeded, 2 failed, 3 skipped, 1 cancelled
2 tasks were skipped, since task 8 (check) failed: 9 (plot), 10 (mail)
1 task was skipped, since task 12 (extra) was cancelled: 13 (after-extra)
1 task was cancelled: 12 (extra)
2 tasks were added: 12 (extra), 13 (after-extra)
The critical path, of 4 tasks, ran for 2.9 s and waited to start for 539 ms; earlier attempts took 312 ms:
5 (fit-4) local1 449 ms 1.4 s 0 ms
fit-* 4 2 CPUs, 1.0 GiB 1.3 s 1.4 s 4.00 ms 0% 2.2 MiB
hog: try "memory": "448M" (observed: one was ended for its memory at 200.6 MiB
local2 2 1 0 0 0 1
EOF
    assert_equal "$(told '[.tasks, .tasks_added, .failed[].name, .cancelled[].id, .added[].outcome]' "$SAMPLE")" \
        '[11,2,"check","hog",12,"cancelled","skipped"]'
    assert_equal "$(told '.skipped | map([.id, .released_by, .caused_by])' "$SAMPLE")" '[[9,8,8],[10,9,8],[13,12,12]]'

    head -n 12 "$SAMPLE" | grep -v '"event":"task"' >journal
    grep -m1 '"running"' "$SAMPLE" >>journal
    run -0 qtether why journal
    assert_contains "$output" '0 succeeded, 1 running when the journal ends, 12 not run'
    assert_contains "$output" 'task 12 (extra) has run on local2 since'
}

@test "the page has a step on each of its hosts, a sign for each failure, and the critical path" {
    qtether why --html page.html "$SAMPLE"
    assert_equal "$(grep -o 'task 6 (sim).*slots here' page.html | sed 's/.*, //')" $'4 slots here\n2 slots here'
    assert_equal "$(grep 'class="sign failed"' page.html | grep -o M | wc -l)" 3
    assert_equal "$(grep 'class="sign cancelled"' page.html | grep -o M | wc -l)" 1
    # Its four tasks, of which the step is on two hosts; and not the attempt that was repeated.
    assert_equal "$(grep -c '^<path class="critical"' page.html)" 5
    # Two tasks that ran at once on local2 are in different lanes.
    assert_equal "$(grep -E 'task (3 \(fit-2\)|12 \(extra\))' page.html | grep -o ' y="[^"]*"' | sort -u | wc -l)" 2
}

@test "the farm records what each task used, and why sums it up by name" {
    jq -nc '{name: "hold-1", command: "dd if=/dev/zero of=/dev/null bs=40M count=4 status=none", memory: "2G"},
        {name: "hold-22", command: "true", memory: "2G", after: ["hold-1"]}' >tasks.jsonl
    run -0 on 1 --journal journal tasks.jsonl
    assert_equal "$(told '.usage | map([.like, .attempts, .asked.memory, .cpu_ms > 0, .peak_bytes > 40 * 1048576])')" \
        '[["hold-*",2,2147483648,true,true]]'
    assert_equal "$(told '.runs[0].critical_path.tasks | map(.name)')" '["hold-1","hold-22"]'

    # The tasks succeed under what is suggested.
    memory=$(told '.usage[0].suggested.memory.value')
    assert_matches "$memory" '^"[0-9]+M"$'
    jq -c ".memory = $memory" tasks.jsonl >smaller.jsonl
    run -0 on 1 smaller.jsonl
}

@test "a request is suggested only where it differs notably from what was asked for" {
    suggests '{}' 'task(1; 0; 5 | minutes) + {memory: (1024 * M), peak_bytes: (600 * M), limit_ms: (15 | minutes)}'
    suggests '{}' 'task(1; 0; 10) + {memory: (200 * M), limit_ms: (5 | minutes), cpus: 8}'
    suggests '{"cpus":1,"memory":"768M","time":"20m"}' \
        'task(1; 0; 5 | minutes) + {cpus: 4, memory: (8192 * M), peak_bytes: (600 * M), limit_ms: (240 | minutes), cpu_ms: 310000}'
    suggests '{"cpus":4,"memory":"1280M","time":"2m"}' \
        'task(1; 0; 58000) + {cpu_ms: 220000, memory: (1024 * M), peak_bytes: (1000 * M), limit_ms: 60000}'
    suggests '{"time":"3h"}' 'task(1; 0; 120 | minutes)'
    # CPUs are for each rank.
    suggests '{"cpus":1}' 'task(1; 0; 10000) + {ranks: 8, cpus: 2, cpu_ms: 80000}'
    run -0 qtether why journal
    assert_contains "$output" 'They are guesses'
    assert_contains "$output" 'tasks of 8 ranks of 2 CPUs: try "cpus": 1 (observed: the busiest kept 1.0 of its 2 CPUs'
}

@test "no request is suggested under which a recorded task would have been ended" {
    local roomy='{name: "a1", memory: (8192 * M), limit_ms: (240 | minutes)}'
    local small="task(1; 0; 1000) + $roomy"
    suggests '{"memory":"64M","time":"1m"}' "$small"
    suggests '{"memory":"2560M","time":"45m"}' \
        "$small, task(2; 0; 30 | minutes) + $roomy + {name: \"a2\", outcome: \"failed\", again: true, peak_bytes: (2048 * M)}"
    # Neither one that still runs nor one that was killed has shown what it needs.
    suggests '{}' "$small, {event: \"running\", id: 2, name: \"a2\", host: \"n1\"}"
    suggests '{}' "($small | del(.name)), {event: \"running\", id: 2, host: \"n1\"}"
    suggests '{"time":"1m"}' "$small, task(2; 0; 9) + $roomy + {outcome: \"failed\", status: 137}"
    # Without a limit, only the largest process was measured.
    suggests '{"time":"1m"}' "$small, (task(2; 0; 9) + $roomy | del(.memory))"
    # Fewer CPUs may take longer.
    suggests '{"cpus":2,"time":"25m"}' 'task(1; 0; 8 | minutes) + {cpus: 8, cpu_ms: (16 | minutes), limit_ms: (12 | minutes)}'
}

@test "a limit that has ended a task is raised, until a later run has got by" {
    suggests '{"time":"20m","memory":"256M"}' '
        task(1; 0; 9) + {name: "a", outcome: "failed", cause_code: "out-of-memory", memory: (100 * M), peak_bytes: (101 * M)},
        task(2; 0; 10 | minutes) + {name: "b", outcome: "timed-out", limit_ms: (10 | minutes)}'
    write_run 'task(1; 0; 9) + {name: "a", memory: (1024 * M), peak_bytes: (700 * M)},
        task(2; 0; 25 | minutes) + {name: "b", limit_ms: (60 | minutes)}'
    assert_equal "$(told '[.usage[].suggested]')" '[null,null]'

    # Without a name, a task that asks for more is in another group.
    suggests '{"memory":"256M"}' '(task(1; 0; 9), task(2; 0; 9) + {outcome: "failed", peak_bytes: (101 * M)}) + {memory: (100 * M)}'
    write_run 'task(2; 0; 9) + {memory: (1024 * M), peak_bytes: (700 * M)}'
    assert_equal "$(told '[.usage[].suggested]')" '[null,null]'
}

@test "the critical path tells waiting from running and from earlier attempts" {
    # The record of 1 comes late, as with --keep-order, and the clock of 3's host is wrong.
    write_run 'task(2; 1500; 2000) + {released_by: 1, outcome: "failed", again: true},
        task(2; 2100; 3000) + {released_by: 1, host: "n2"}, task(4; 100; 3500),
        task(3; 3400; 4000) + {released_by: 2, began_ms: 99000}, task(1; 200; 1000)'
    assert_equal "$(told '.runs[0].critical_path | [.count, .wait_ms, .retried_ms, .run_ms]')" '[3,1200,500,2300]'
    assert_equal "$(told '.runs[0].critical_path.tasks | map([.id, .host, .ms, .wait_ms, .retried_ms, .run_ms])')" \
        '[[1,"n1",200,200,0,800],[2,"n2",2100,600,500,900],[3,"n1",3400,400,0,600]]'

    # It stops at a task of an earlier run, and where a task was added later than it could have run.
    write_run 'task(5; 50; 90) + {released_by: 3}'
    write_run 'task(6; 0; 90), {event: "added", time_ms: 700, id: 7, task: {}}, task(7; 800; 900) + {released_by: 6}'
    assert_equal "$(told '.runs[1:] | map(.critical_path | [.ms, .wait_ms, .tasks[].id])')" '[[0,50,5],[700,100,7]]'
}

@test "a later run decides how a task has ended, and a circle in a damaged journal ends" {
    write_run 'task(1; 0; 5), task(2; 5; 9), skipped(3; 4), skipped(4; 3), task(5; 0; 20) + {released_by: 5}'
    write_run 'skipped(2; 1), task(1; 0; 5) + {outcome: "failed"}'
    assert_equal "$(told '.outcomes | [.succeeded, .failed, .skipped]')" '[1,1,3]'
    assert_equal "$(told '[.skip_causes[0], .runs[0].critical_path.count]')" '[{"id":1,"outcome":"failed","skipped":1},1]'
}

@test "the page of many tasks on many hosts stays small, and shows the one that failed" {
    write_run 'range(1; 6001) | task(.; 10 * .; 10 * . + 5 + (if . == 77 then 4 else 0 end)) +
        {host: "n\(. % 300)", released_by: (. - 1), name: "step-\(.)"} + if . == 6000 then {outcome: "failed"} else {} end'
    assert_equal "$(told '.runs[0] | [has("timeline"), (.critical_path | .count, (.tasks | length, any(.id == 77)))]')" \
        '[false,6000,1000,true]'
    run -0 qtether why journal
    assert_matches "$output" $'Its 20 longest:\n.*\n77 \\(step-77\\) +n77 +5.00 ms +9.00 ms\n'
    qtether why --html page.html journal
    (($(wc -c <page.html) < 200000))
    assert_equal "$(grep -c '<rect' page.html)" 0
    assert_contains "$(<page.html)" 'other hosts</text>'
    assert_matches "$(<page.html)" '<path class="sign failed" d="M10[01][0-9] [0-9]+m[^M]*"/>'
}

@test "names and hosts stay text" {
    local text='"<script>\u001b[2J\n\"&"'
    write_run "task(1; 0; 9000) + {name: $text, host: $text, cpus: 4}, skipped(3; 1) + {name: $text},
        task(2; 9000; 9999) + {released_by: 1}, {event: \"added\", id: 4, task: {name: $text}}"
    run -0 qtether why journal
    assert_contains "$output" '1 task was added: 4 (<script>?[2J?"&)'
    refute_contains "$output" $'\033'
    qtether why --html page.html journal
    assert_contains "$(<page.html)" '<title>task 1 (&#60;script&#62;?[2J?&#34;&#38;): succeeded'
    refute_contains "$(<page.html)" '<script'
    refute_contains "$(<page.html)" $'\033'
}
