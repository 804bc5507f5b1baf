#!/usr/bin/env bats
# qtether farm --submit on a real Grid Engine: time limits, and blocks that do not start.
# Starts first.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/gridengine
load farm
load farm-blocks

setup_file() {
    LAB_SLOTS=2 ge_start 3 || return 0
    gelab queue short n1,n2 h_rt 0:0:30
    gelab queue soft n3 s_rt 0:10:0 h_rt 0:20:0
}

requested() {
    ge qstat -j "$(blocks | head -1)" | sed -n 's/^hard.resource_list: *//p' | tr , '\n' | sort | paste -sd,
}

@test "a queue with a short h_rt gets blocks that fit, and no task starts that would be cut off" {
    # Of 30 s, 3 are kept spare. So a task may start in a block's first 12 s, and two never can.
    repeat 2 'sleep 13; echo $JOB_ID' >tasks
    submit -- --pe rr --block-slots 1 --max-blocks 1 --task-time 15s tasks -- -q short
    await 60 has_block_count 1
    assert_equal "$(requested)" h_rt=30,s_rt=30
    finish
    assert_equal "$status $(sort -u out | wc -l)" '0 2'
    says 'blocks ask for 30.0 s, which is the queue.s limit'
    assert_equal "$(journal 'select(.outcome == "lost")')" ''
    assert_all_gone
}

@test "the time is the longest that the request can get, and a queued block has the scheduler's reason" {
    echo true >tasks
    holder=$(ge_submit -u bob -pe rr 2 -q soft -b y sleep 600)
    await 60 is_running "$holder"
    submit -- --pe rr --block-slots 2 --stall 1s tasks -- -q soft -l mem_free=1M
    await 90 says '^  block [0-9]+ is still queued: .*only offers 0 slots'
    assert_equal "$(requested)" h_rt=600,mem_free=1M,s_rt=600
    ge qdel "$holder"
    finish
    assert_equal "$status" 0
}

@test "no sge_qstat file hides a block, its key or the reason why it waits" {
    for options in '-xml -g c' '-f -s z -u bob -q short -l h_rt=1'; do
        echo "$options" >"$LAB_DIR/home/alice/.sge_qstat"
        echo 'echo done' >tasks
        holder=$(ge_submit -u bob -pe rr 2 -q soft -b y sleep 600)
        await 60 is_running "$holder"
        submit HOME=/tmp/alice -- --pe rr --block-slots 2 --stall 1s tasks -- -q soft
        await 90 says '^  block [0-9]+ is still queued: .*only offers 0 slots'
        ge qdel "$holder"
        finish
        assert_equal "$status $(<out) $(grep -c 'has ended' err)" '0 done 0'
        rm journal "$LAB_DIR/home/alice/.sge_qstat"
        assert_all_gone
    done
}

is_running() {
    ge qstat -u '*' -s r | awk -v job="$1" '$1 == job { found = 1 } END { exit !found }'
}

@test "a block that can never run is not submitted" {
    echo true >tasks
    while IFS='|' read -r args message; do
        # shellcheck disable=SC2086
        submit -- --resume $args
        finish
        assert_equal "$status" 125
        says "$message"
        has_blocks ''
    done <<'END'
--pe rr --block-slots 100 tasks|no block of 100 slots can run: qsub[^:]*: .* only offers
--pe nil tasks|parallel environment "nil" does not exist
--pe rr --block-slots 2 tasks -- -l colour=red|unknown resource "colour"
--pe rr --block-slots 2 --task-time 1m tasks -- -q short|a block of 30.0 s, the queue's limit, is too short for a task of 60.0 s
--pe rr tasks -- -l h_rt=60|give the time with --block-time
--pe rr tasks -- -t 1-5|a block cannot be an array
END
}

@test "repeated failures to submit or to start stop the farm with the scheduler's words" {
    echo true >tasks
    mkdir refused && chmod 777 refused && cp tasks refused
    stand_in qsub 'case $* in *"-w v"*) ;; *) echo "Unable to run job: job rejected: only 0 jobs are allowed per user" >&2; exit 1 ;; esac'
    dir=$dir/refused submit "${standing_in[@]}" -- --block-slots 1 tasks
    submit -- --block-slots 1 tasks -- -wd /nonexistent
    finish
    assert_equal "$status" 125
    says "5 blocks in a row have failed; the last: block [0-9]+ cannot start: .*can't chdir to /nonexistent"
    dir=$dir/refused
    finish
    assert_equal "$status" 125
    says '5 blocks in a row have failed; the last: submit a block: qsub[^:]*: .*only 0 jobs are allowed'
    assert_all_gone
}

@test "refusals while another block works do not stop the farm" {
    # As under a limit of one job for each user. The first block is lost after five refusals.
    stand_in qsub 'case $* in *"-w v"*) ;; *) [ -z "$(qstat)" ] || { echo >>refusals; echo "only 1 job is allowed" >&2; exit 1; } ;; esac'
    lab_on head -u alice touch "$dir/refusals"
    repeat 3 "$GATE" | sed '1s/.*/true/' >tasks
    submit "${standing_in[@]}" -- --block-slots 1 --timeout 1h tasks -- -q all.q
    await 90 grep -q succeeded journal
    before=$(wc -l <refusals)
    await 300 awk -v wanted=$((before + 5)) 'END { exit NR < wanted }' refusals
    ge qdel "$(blocks)"
    await 60 says 'has ended; 1 tasks are run again'
    touch go
    finish
    assert_equal "$status $(grep -c 'only 1 job' err)" '0 1'
}

@test "a block links back without a shared directory, and another user's cannot" {
    repeat 2 "echo \$WORD; $GATE" >tasks
    # A directory that others can write to is as good as none.
    lab_on head -u alice mkdir -p -m 777 "$dir/.local/state/qtether/blocks"
    submit HOME="$dir" WORD=secret -- --pe rr --block-slots 2 tasks -- -q all.q -h
    await 60 has_block_count 1
    block=$(blocks)
    call=$(find "$LAB_DIR" -path '*/job_scripts/*' -name "$block" -exec sed -n 's/^exec //p' {} + | head -1)
    assert_contains "$call" 'qtether-gateway block 1 '

    # bob can read the script, and runs it in a job of his own.
    echo 'launch = { timeout = "1s"; };' >bob.conf
    ge_job -u bob -q all.q -v "QTETHER_CONFIG=$dir/bob.conf" <<<"$call"
    assert_contains "$job_err" 'auth-failed: the farm turned this block away'
    has_slots 0 0

    ge qalter -h U "$block"
    await 90 has_slots 2 2
    refute_contains "$(ge qstat -j "$block")" secret
    assert_equal "$(ls -A .local/state/qtether/blocks)" ''
    touch go
    finish
    assert_equal "$status $(paste -sd' ' out)" '0 secret secret'
}

@test "a home directory that hangs does not keep a second Ctrl-C from ending the farm" {
    echo true >tasks
    submit HOME=/tmp/alice -- --block-slots 1 tasks -- -h
    await 60 has_block_count 1
    hang_filesystem head /tmp/alice/.local/state/qtether/blocks
    kill -INT "$(farm_pid)"
    await 60 says 'Interrupt: ending the tasks'
    kill -INT "$(farm_pid)"
    finish
    assert_equal "$status" 130
    says '0 succeeded, 1 not run'
    ge qdel -u alice || true
}
