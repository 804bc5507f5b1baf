#!/usr/bin/env bats
# qtether farm: the journal, --resume, the job log, and qtether why on a journal.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load farm

SAMPLES=$BATS_TEST_DIRNAME/../samples

# successes JOURNAL: the numbers of the tasks that it has as done.
successes() {
    jq -R 'fromjson? | select(.outcome == "succeeded") | .id' "$1"
}

@test "--resume runs what has not succeeded, and nothing else" {
    repeat 6 'echo $QTETHER_TASK_ID >>ran; [ -e mended ] || [ $((QTETHER_TASK_ID % 3)) != 0 ]' >tasks
    run -1 on 1 --journal journal --resume --joblog log tasks
    touch mended
    cp journal before
    run -0 on 1 --journal journal --resume --joblog log tasks
    assert_contains "$output" ': 2 succeeded, 4 done before'
    run -0 on 1 --journal journal --resume --joblog log tasks
    assert_equal "$(paste -sd' ' ran)" '1 2 3 4 5 6 3 6'
    assert_equal "$(cut -f1,7 log | paste -sd' ' | tr '\t' :)" 'Seq:Exitval 1:0 2:0 3:1 4:0 5:0 6:1 3:0 6:0'
    cmp -n "$(wc -c <before)" before journal
}

@test "after kill -9 the tasks end by themselves, and a resume loses none" {
    { echo "echo \$\$ >pids; $GATE; echo 1" && repeat 999 'echo $QTETHER_TASK_ID >>ran; echo $QTETHER_TASK_ID'; } >tasks
    start 2x2 --journal journal tasks
    await 60 test -s pids
    await 60 has_lines journal 300
    kill -KILL "$started"
    finish
    await 60 none_runs pids
    successes journal | sort >"done"
    assert_equal "$(sort out | comm -13 - "done")" '' # none is on record without its output
    : >ran
    touch go
    on 2x2 --journal journal --resume tasks >>out
    assert_equal "$(sort -nu out | cksum)" "$(seq 1000 | cksum)"
    assert_equal "$(sort ran | comm -12 - "done")" ''
    assert_each_once <(successes journal) 1000
}

@test "a journal that is cut at any byte resumes" {
    repeat 3 'echo $QTETHER_TASK_ID >>ran' >tasks
    on 1 --journal whole tasks
    for size in 1 9 40 $(grep -b '"id":[23]' whole | awk -F: '{ print $1, $1 + 50, $1 + length($0) - length($1) - 1 }'); do
        head -c "$size" whole >journal
        successes journal >ran
        run -0 on 1 --journal journal --resume tasks
        assert_each_once ran 3
        assert_each_once <(successes journal) 3
        run -0 qtether why journal
    done
    # A crash of the host can leave zeros.
    { grep -m1 -B9 '"id":1,"hash":' whole && head -c 300 /dev/zero; } >journal
    run -0 on 1 --journal journal --resume tasks
    assert_matches "$output" 'journal:[0-9]: a torn record is left out.*2 succeeded, 1 done before'
    # An edit can spoil a record too.
    sed 's/"id":2/"id":"2"/' whole >journal
    run -0 on 1 --journal journal --resume tasks
    assert_matches "$output" 'a torn record is left out.*1 succeeded, 2 done before'
    # Zeros can be in place of the first record.
    for size in 0 9; do
        { head -c "$size" whole && head -c 300 /dev/zero; } >journal
        run -0 on 1 --journal journal --resume tasks
        assert_matches "$output" 'journal:1: a torn record is left out.*: 3 succeeded'
        run -0 on 1 --journal journal --resume tasks
        assert_contains "$output" '0 succeeded, 3 done before'
    done
}

@test "a journal that cannot grow stops the farm, and a resume finishes it" {
    # The last tasks keep the farm from ending before it has tried to write.
    { repeat 990 true && repeat 10 'until grep -q "File too large" err; do sleep 0.1; done'; } >tasks
    run -125 bash -c 'ulimit -f 8; exec timeout 120 qtether farm --local-hosts 2 --journal journal tasks 2>err' 3>&-
    assert_contains "$(<err)" 'write to the journal journal: File too large; no more tasks are started'
    assert_contains "$(<err)" 'not run'
    run -0 on 2 --journal journal --resume tasks
    assert_each_once <(successes journal) 1000
}

@test "a journal is refused in another directory or array task, and resumes where it belongs" {
    echo 'echo >>ran; [ -e mended ]' >tasks
    mkdir a b $'\xe9' $'\xe8' && ln -s a current
    resume() { (cd "$1" && on 1 --journal ../journal --resume "${@:2}" ../tasks); }
    SGE_TASK_ID=1 run -1 resume current
    cp journal before
    SGE_TASK_ID=2 run -125 resume a
    assert_contains "$output" 'it was written by array task 1, and this is array task 2; give each'
    PBS_ARRAY_INDEX=2 run -125 resume a
    SGE_TASK_ID=undefined run -125 resume a
    assert_contains "$output" 'by array task 1, and this is no array task'
    SGE_TASK_ID=1 run -125 resume b
    assert_contains "$output" "in the directory $PWD/current, and this is $PWD/b; give each"
    ln -sfn b current
    SGE_TASK_ID=1 run -125 resume current
    assert_contains "$output" '/a, and this is '
    cmp before journal

    SGE_TASK_ID=1 JOB_ID=8 RESTARTED=1 run -1 resume a
    touch a/mended
    mv a/* $'\xe9'
    run -0 resume $'\xe9' --accept-move
    run -0 resume $'\xe9'
    assert_contains "$output" '0 succeeded, 1 done before'
    run -125 resume $'\xe8'
    assert_equal "$(cat ./*/ran | wc -l)" 3
}

@test "a journal that names its place is read in any spelling" {
    for spelling in '' 's/$/\r/'; do
        sed "$spelling" "$SAMPLES/journal-v1-placed.qtfarm" >journal
        SGE_TASK_ID=7 run -125 on 1 --journal journal --resume "$SAMPLES/journal-v1.tasks"
        assert_contains "$output" 'it was written in the directory /home/alice/café, and this is'
        touch mended
        run --separate-stderr -0 on 1 --journal journal --resume --accept-move "$SAMPLES/journal-v1.tasks"
        assert_equal "$output" $'3\n5'
    done
}

@test "a task file that has changed is noticed, and another spelling of it is not" {
    printf '%s\n' 'echo a' 'exit 1' 'echo c' >tasks
    run -1 on 1 --journal journal tasks
    cp journal before
    while IFS='|' read -r edit message; do
        sed "$edit" tasks >edited
        run -125 on 1 --journal journal --resume edited
        assert_contains "$output" 'edited is not the task file of the journal'
        assert_contains "$output" "$message"
        cmp journal before
    done <<'END'
s/c$/d/|task 3 on line 3 has changed
s/exit 1/true/|a task that has not succeeded has changed
$a echo d|it has 4 tasks, and had 3
$d|it has 2 tasks, and had 3
END
    run -125 on 1 --journal journal --resume <(sed 's/a$/b/' tasks)
    assert_contains "$output" 'task 1 on line 1 has changed'

    { echo '# new' && sed 's/$/\r/' tasks; } >edited
    run -1 on 1 --journal journal --resume edited
    assert_contains "$output" '1 failed, 2 done before'

    printf '%s\n' 'echo a' 'echo b' 'echo C' 'echo d' >edited
    assert_equal "$(on 1 --quiet --journal journal --resume --accept-changes edited)" $'b\nC\nd'
    assert_equal "$(on 1 --quiet --journal journal --resume edited)" ''
}

@test "a second farm on a journal is refused, and harms nothing" {
    printf '%s\n' true "$GATE" >tasks
    start 1 --journal journal --joblog log tasks
    await 60 has_lines log 2
    for more in --resume --quiet; do
        run -125 on 1 --journal journal "$more" --joblog log tasks
        assert_contains "$output" "another farm is running on this journal (pid $started on "
    done
    touch go
    finish
    assert_equal "$status $(wc -l <log) $(grep -c '"start"' journal)" '0 3 1'
}

# Puts a qtether in PATH whose file systems have no locks.
lose_locks() {
    mkdir bin
    cc -D_GNU_SOURCE -o no_locks "$BATS_TEST_DIRNAME/no_locks.c"
    printf '#!/bin/sh\nexec "%s" "%s" "$@"\n' "$PWD/no_locks" "$(command -v qtether)" >bin/qtether
    chmod +x bin/qtether
    PATH=$PWD/bin:$PATH
}

@test "without locks a second farm is refused too, and one of several follows a killed one" {
    local with_locks=$PATH pids=() i
    lose_locks
    echo "echo \$\$ >>pids; $GATE" >tasks
    start 1 --journal journal tasks
    await 60 test -s pids
    ln -s journal link
    run -125 on 1 --journal link --resume tasks
    assert_contains "$output" "another farm is running on this journal (pid $started on "
    PATH=$with_locks run -125 on 1 --journal journal --resume tasks
    assert_contains "$output" "another farm is running on this journal"
    kill -KILL "$started"
    finish
    await 60 none_runs pids

    for i in 1 2 3 4; do
        { on 1 --journal journal --resume tasks 2>/dev/null && echo 0 || echo $?; } >>statuses 3>&- &
        pids[i]=$!
    done
    await 60 has_lines statuses 3
    touch go
    wait "${pids[@]}"
    assert_equal "$(xargs <statuses), $(wc -l <pids), $(echo journal*)" '125 125 125 0, 2, journal'
}

@test "from another host, a lock file is taken over only once its farm has stopped touching it" {
    ((EUID == 0)) || skip_or_fail 'another host name needs root'
    elsewhere() { unshare -u sh -c 'hostname other && exec "$@"' - qtether farm --local-hosts 1 "$@"; }
    lose_locks
    echo "echo \$\$ >>pids; [ \$(hostname) = other ] || { $GATE; }" >tasks
    start 1 --journal journal tasks
    await 60 test -s pids
    run -125 elsewhere --journal journal --resume tasks
    assert_contains "$output" "another farm is running on this journal (pid $started on "

    kill -STOP "$started"
    run elsewhere --journal journal --resume tasks
    kill -KILL "$started"
    finish
    assert_contains "$output" "waiting up to 10 s to see whether the farm that made $PWD/journal.qtlock"
    assert_contains "$output" "1 succeeded"
    assert_equal "$(wc -l <pids), $(echo journal*)" '2, journal'
}

@test "a farm whose lock file was taken over stops, and leaves the file" {
    lose_locks
    echo "jq '.pid = 1' journal.qtlock >other; mv other journal.qtlock; $GATE" >tasks
    run -143 on 1 --journal journal tasks
    assert_contains "$output" "another farm has taken over $PWD/journal.qtlock; stopping"
    assert_equal "$(jq .pid journal.qtlock)" 1
}

@test "without locks a farm runs under a lock file of the user's own" {
    lose_locks
    echo true >tasks
    flock journal.lock qtether farm --local-hosts 1 --journal journal tasks
    assert_equal "$(echo journal*)" 'journal journal.lock'
}

@test "no file is written over by mistake" {
    echo true >tasks
    on 1 --journal journal tasks
    echo '{"qtether_journal":2,"event":"start"}' >later
    printf '{\n  "mine": 1\n}\n' >other.json
    head -c 100000 /dev/zero >image
    before=$(cksum tasks journal later other.json image)
    run -125 on 1 --journal image --resume tasks
    run -125 on 1 --journal other.json --resume tasks
    run -125 on 1 --journal journal tasks
    assert_contains "$output" 'journal holds an earlier run: add --resume'
    run -125 on 1 --journal tasks --resume journal
    assert_contains "$output" "tasks is not a farm's journal"
    run -125 on 1 --journal later --resume tasks
    assert_contains "$output" 'a later release of qtether wrote it, in format 2'
    run -125 on 1 --joblog tasks tasks
    run -125 on 1 --journal journal --resume --joblog journal tasks
    run -2 qtether why --html journal
    assert_equal "$(cksum tasks journal later other.json image)" "$before"
}

@test "the job log has GNU parallel's columns" {
    printf '%s\n' 'echo four' 'exit 3' 'kill -USR1 $$' >tasks
    run -3 on 1 --joblog log tasks
    run -143 on 1 --timeout 1s --joblog late - <<<'sleep 600'
    tail -n +2 late >>log
    assert_equal "$(head -1 log)" $'Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand'
    assert_equal "$(tail -n +2 log | cut -f1,2,5- | tr '\t' '|')" '1|local1|0|5|0|0|echo four
2|local1|0|0|3|0|exit 3
3|local1|0|0|0|10|kill -USR1 $$
1|local1|0|0|-1|15|sleep 600'
    assert_matches "$(tail -1 log | cut -f3,4)" $'^[0-9]{10}\\.[0-9]{3}\t +[0-9]+\\.[0-9]{3}$'
}

@test "a journal of format 1 resumes and is told whole" {
    for spelling in '' 's/$/\r/'; do
        sed "$spelling" "$SAMPLES/journal-v1.qtfarm" >journal
        run --separate-stderr -0 qtether why --json journal
        assert_equal "$(jq -S '.farms | del(.[] | .failed, .running)' <<<"$output")" "$(jq -S . "$SAMPLES/journal-v1.why.json")"
    assert_equal "$(jq -c '.farms[0] | [(.failed[] | [.id, .host, .status]), .running]' <<<"$output")" \
        '[[3,"local2",1],[5,"local2",143],[]]'
        touch mended
        run --separate-stderr -0 on 1 --journal journal --resume "$SAMPLES/journal-v1.tasks"
        assert_equal "$output" $'3\n5'
    done
}

@test "why plots busy and available slots, and keeps text as text" {
    printf '%s\n' "$GATE" true >'<script>.txt'
    start 2x2 --journal journal '<script>.txt'
    await 60 grep -q '"busy":1,"available":4' journal
    await 60 grep -q '"event":"running".*"id":1,' journal
    await 60 grep -q '"outcome":"succeeded"' journal
    run -0 qtether why journal
    assert_matches "$output" '1 succeeded, 1 running.*still running, or killed'
    touch go
    finish
    run -0 qtether why --html page.html journal
    # One busy slot of four is a quarter of the plot's height.
    assert_matches "$(<page.html)" '<path class="available" d="[^"]*V10\.0H.*<path class="busy" d="[^"]*V190\.0H'
    assert_contains "$(<page.html)" 'The farm of &#60;script&#62;.txt: 2 succeeded'
    refute_contains "$(<page.html)" '<script'
}
