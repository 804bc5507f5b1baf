#!/usr/bin/env bats
# qtether farm: --keep-order and --tag.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load farm

# waits_for FILE: a command that does.
waits_for() {
    echo "until [ -e $1 ]; do sleep 0.05; done"
}

# backwards COUNT: tasks of which each can end only after the next has printed.
backwards() {
    local i
    for ((i = 1; i < $1; i++)); do
        echo "$(waits_for "ended$((i + 1))"); echo out $i; echo err $i >&2; printf more; touch ended$i"
    done
    echo "echo last; touch ended$1"
}

# ids_on_record: the tasks that have succeeded, in the journal's order.
ids_on_record() {
    jq -r 'select(.outcome == "succeeded") | .id' journal | xargs
}

# A farm whose first task waits, while the second and third have printed and ended. They share the
# one other slot with the fourth, which prints nothing, so its record follows their ends.
start_held() {
    printf '%s\n' "echo one; $GATE" 'echo two' 'echo three' true >tasks
    start 1x2 -k --journal journal tasks
    await 60 grep -qs '"id":4,.*"succeeded"' journal
}

@test "output comes in the order of the file, whatever the order of the ends" {
    backwards 4 >tasks
    run --separate-stderr -0 on 1x4 --quiet --keep-order tasks
    assert_equal "$output" $'out 1\nmoreout 2\nmoreout 3\nmorelast'
    assert_equal "$stderr" $'err 1\nerr 2\nerr 3'
}

@test "both streams are as GNU parallel's with -k, also where tasks fail" {
    local prefix
    prefix=$("$BATS_TEST_DIRNAME/../../scripts/install-prefix" workflow) || skip_or_fail "GNU parallel cannot be had"
    {
        backwards 3
        printf '%s\n' 'echo fails; exit 3' true 'seq 30000' 'printf "no end"' 'echo only >&2'
    } >tasks
    "$prefix/usr/bin/parallel" --will-cite -j4 -k <tasks >wanted 2>wanted.err || assert_equal $? 1
    rm ended*
    on 1x4 --quiet -k - <tasks >out 2>err || assert_equal $? 3
    cmp wanted out
    grep -v '^qtether: ' err | diff wanted.err -
}

@test "failed, repeated, skipped and silent tasks keep the order" {
    jq -nc --arg wait "$(waits_for ended)" '
        {name: "late", command: "echo late", after: ["root"]},
        {name: "skipped", command: "echo never", after: ["bad"]},
        {name: "again", command: "\($wait); mkdir first && { echo dropped; exit 1; }; echo again", retries: 1},
        {name: "bad", command: "echo bad; exit 7"},
        {name: "silent", command: "true"},
        {name: "root", command: "echo root; touch ended"}' >tasks.jsonl
    run --separate-stderr -7 on 1x3 -k tasks.jsonl
    assert_equal "$output" $'late\nagain\nbad\nroot'
    assert_contains "$stderr" '4 succeeded, 1 failed, 1 skipped'
}

@test "a task is not on record while its output is held, and Ctrl-C prints what is held" {
    start_held
    assert_equal "$(<out)" ''
    assert_equal "$(ids_on_record)" 4
    kill -INT "$started"
    finish
    assert_equal "$status" 130
    assert_equal "$(grep -v one out)" $'two\nthree'
    assert_equal "$(ids_on_record)" '4 2 3'
}

@test "output that is held when the farm is killed comes with --resume" {
    start_held
    kill -KILL "$started"
    finish
    assert_equal "$(<out)" ''
    touch go
    run --separate-stderr -0 on 1x2 -k --journal journal --resume tasks
    assert_equal "$output" $'one\ntwo\nthree'
    assert_equal "$(ids_on_record)" '4 1 2 3'
}

@test "what is held is printed when --halt leaves an earlier task unstarted" {
    jq -nc '{name: "a", command: "echo a", after: ["b", "c"]},
        {name: "b", command: "echo b", priority: 2},
        {name: "bad", command: "exit 1", priority: 1},
        {name: "c", command: "echo c", after: ["d"]},
        {name: "d", command: "true", after: ["e"]},
        {name: "e", command: "true"}' >tasks.jsonl
    run --separate-stderr -1 on 1x1 -k --halt 1 tasks.jsonl
    assert_equal "$output" b
}

@test "a tag is the task's name or number, on each line of both streams" {
    jq -nc '{name: "a %s", command: "printf \"one\\n\\ntwo\"; printf oh >&2"},
        {command: "seq 30000"}, {name: "silent", command: "true"}, {name: "z", command: "echo end"}' >tasks.jsonl
    on 2x2 --quiet -k --tag tasks.jsonl >out 2>err
    {
        printf 'a %%s\t%s\n' one '' two
        seq -f $'2\t%g' 30000
        printf 'z\tend\n'
    } | cmp - out
    assert_equal "$(<err)" $'a %s\toh'
    on 1 --quiet --tag - <<<'echo plain' >out
    assert_equal "$(<out)" $'1\tplain'
}
