#!/usr/bin/env bats
# qtether run --job, --attach and --signal, from outside a job of local hosts.
# shellcheck disable=SC2016,SC2154

load job

enter() { timeout 120 qtether run --job "$id" "$@" 3>&-; }
step_runs() { [[ $(qtether status --json "$id" | jq "[.hosts[].tasks[]? | select(.step == $1)] | length") == "$2" ]]; }

@test "one rank runs beside steps that hold every slot, with the caller's variables and the job's own" {
    CUDA_VISIBLE_DEVICES=4 start_job 3x2
    inside qtether run sleep 600 2>/dev/null &
    await 60 step_runs 1 6
    MINE=1 CUDA_VISIBLE_DEVICES=0 run -0 enter sh -c 'echo $QTETHER_HOST $QTETHER_SIZE $MINE $CUDA_VISIBLE_DEVICES'
    assert_equal "$output" 'local1 1 1 4'
    assert_equal "$(enter -w 'local[2-3]' printenv QTETHER_HOST | sort | xargs)" 'local2 local3'
    assert_equal "$(head -c 20000000 /dev/zero | enter -w local3 cat | { sleep 1 && wc -c; })" 20000000
    run -7 enter sh -c 'exit 7'
    run -127 enter absent-program
    assert_equal "$(compgen -G '.local/state/qtether/*.qtguest')" ''
    # A guest's failures are not the job's.
    run -0 qtether why "$id"
    assert_contains "${lines[0]}" 'is running'
    refute_contains "$output" 'status 7'
}

@test "without a command it is a shell, on a terminal if it has one" {
    start_job 2
    run -3 --separate-stderr enter -w local2 <<<'echo $QTETHER_HOST; sh -c "exit 3"'
    assert_equal "$output" local2
    run -0 timeout 120 python3 "$BATS_TEST_DIRNAME/terminal.py" qtether run --job "$id" -w local2 3>&-
}

@test "a guest that is killed leaves nothing, and one whose job ends is told so" {
    start_job 2
    qtether run --job "$id" -w local2 sh -c 'echo $$ >pid; exec sleep 600' 3>&- &
    await 60 test -s pid
    kill -KILL $!
    await 60 gone "$(<pid)"
    enter -w local2 sh -c 'touch up; exec sleep 600' 2>err &
    local guest=$! status=0
    await 60 test -e up
    end_job
    wait $guest || status=$?
    assert_equal "$status" 125
    assert_contains "$(<err)" 'the job has ended'
}

@test "a guest outlasts a killall for long enough to end its rank, and does not blame the job for a kill" {
    start_job 1
    for signal in TERM KILL; do
        rm -f pid
        qtether run --job "$id" sh -c 'echo $$ >pid; exec sleep 600' 2>err 3>&- &
        local guest=$! status=0
        await 60 test -s pid
        kill -$signal "$(pgrep -P $guest)"
        [[ $signal == KILL ]] || kill $guest
        wait $guest || status=$?
        echo "$status" >>statuses
        [[ $signal == KILL ]] || await 60 gone "$(<pid)"
    done
    assert_equal "$(xargs <statuses)" '143 125'
    assert_contains "$(<err)" 'link-lost: the process on this host that holds the connection'
}

@test "a job that is unknown, has ended or is closed to guests starts nothing" {
    run -125 qtether run --job local-1-1 touch started
    assert_contains "$output" 'job local-1-1 is not running'
    start_job 1 'launch = { enter = false; };'
    run -125 enter touch started
    assert_contains "$output" 'launch.enter is off'
    end_job
    run -125 enter touch started
    assert_contains "$output" "job $id is not running"
    [[ ! -e started ]]
}

@test "a copy of the ticket shows the status, and does not let its holder in" {
    start_job 1
    mkdir -p other/.local/state/qtether
    cp ".local/state/qtether/$id.qtrun" other/.local/state/qtether
    HOME=$PWD/other run -0 qtether status "$id"
    HOME=$PWD/other run -125 enter touch started
    assert_contains "$output" 'auth-failed'
    assert_contains "$output" 'Only the owner can enter a job'
    [[ ! -e started ]]
}

@test "--attach follows a step to its end, and --signal reaches each of its ranks" {
    start_job 2x2
    inside qtether run -n 3 sh -c 'trap "echo got \$QTETHER_RANK; echo err >&2; exit 4" USR1
        while :; do echo tick; sleep 0.1 & wait; done' >own 2>own.err &
    await 60 step_runs 1 3
    enter --attach 1 -l >seen 2>seen.err &
    local follower=$! status=0
    for rank in 0 1 2; do await 60 grep -qx "$rank: tick" seen; done
    run -0 enter --attach 1 --signal usr1
    wait $follower || status=$?
    assert_equal "$status" 4
    assert_equal "$(grep got seen | sort | xargs)" '0: got 0 1: got 1 2: got 2'
    assert_equal "$(sort seen.err | xargs)" '0: err 1: err 2: err'
    assert_equal "$(grep -c got own)" 3

    run -125 enter --attach 1
    assert_contains "$output" "step 1 of job $id has ended"
    run -125 inside qtether run --attach 9 --signal TERM
    assert_contains "$output" "step 9 of job $id has not been started"
    run -2 enter --attach 1 --signal NOPE
    run -2 enter --signal TERM
    run -2 enter --attach 1 --signal KILL --dry-run
    run -2 enter --attach 1 true
}

@test "a follower that does not read holds no rank up, and says what it missed" {
    start_job 1
    inside qtether run sh -c 'until [ -e go ]; do echo tick; sleep 0.1; done; head -c 50000000 /dev/zero' >own &
    local step=$!
    await 60 step_runs 1 1
    { enter --attach 1 2>err || echo $? >status; } | { read -r && touch go && await 90 gone $step && cat >/dev/null; }
    wait $step
    assert_equal "$(tr -dc '\0' <own | wc -c) $(<status)" '50000000 125'
    assert_matches "$(<err)" '[0-9]+ bytes came faster than they were read'
}
