#!/usr/bin/env bats
# qtether farm --submit on a real OpenPBS. Needs PBS_EXEC.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/pbs
load farm

setup_file() { LAB_SLOTS=2 pbs_start 4; }
teardown_file() { pbs_stop; }

setup() {
    need_pbs
    enter_directory
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED-}${BATS_TEST_SKIPPED-} ]] || cat "$dir/err"
}

blocks() {
    lab_on head qselect -u alice
}

no_blocks() {
    [[ -z $(blocks) ]]
}

@test "blocks fit the queue, use every slot, and are replaced when one is deleted" {
    queue=$(lab_on head qstat -Bf | sed -n 's/^ *default_queue = //p')
    lab_on head qmgr -c "set queue $queue resources_max.walltime=00:10:00"
    { repeat 8 "$GATE; echo \$QTETHER_TASK_ID" && repeat 1992 'printenv QTETHER_TASK_ID'; } >tasks
    submit -- --scheduler pbs --max-blocks 2 --block-slots 4 tasks
    await 120 has_slots 8 8
    says 'blocks ask for 10m00s'
    first=$(blocks | head -1)
    assert_equal "$(pbs_attribute "$first" .Resource_List.walltime)" 00:10:00
    pbs_delete "$first"
    await 120 says "block $first has ended"
    await 120 has_slots 8 8
    touch go
    finish
    assert_equal "$status" 0
    assert_each_once out 2000
    assert_equal "$(journal 'select(.outcome == "succeeded") | .host' | sort -u | paste -sd' ')" 'n1 n2 n3 n4'
    assert_equal "$(journal 'select(.outcome == "failed")')" ''
    await 60 no_blocks
    assert_no_processes
}

@test "a block links back without a shared directory, a queued one has PBS's reason, and Ctrl-C removes both" {
    repeat 20 'sleep 600' >tasks
    submit HOME=/tmp/alice -- --scheduler pbs --max-blocks 2 --block-slots 6 --stall 1s tasks
    await 120 has_slots 6 6
    await 60 says '^  block [0-9]+\.head is still queued: Not Running: Insufficient'
    kill -INT "$(farm_pid)"
    finish
    assert_equal "$status" 130
    await 60 no_blocks
    assert_no_processes
}

@test "a task that passes its block's walltime or a resource is not started again, and the limit is named" {
    printf '%s\n' 'echo >>began; sleep 600' >tasks
    submit -- --scheduler pbs --block-slots 1 --block-time 10 tasks
    finish
    assert_equal "$status $(wc -l <began)" '143 1'
    says "by its block's time limit of 10.0 s; give a longer --block-time"

    rm journal began
    # MoM enforces memory only where its configuration says so, and then ends the job in the same way.
    echo 'echo >>began; for i in 1 2 3 4 5; do (ulimit -t 1; while :; do :; done); done; sleep 600' >tasks
    submit -- --scheduler pbs --block-slots 1 tasks -- -l cput=2
    finish
    assert_equal "$status $(wc -l <began)" '137 1'
    says 'by a limit of its block \(PBS killed it for exceeding cput\); ask for more'
}

@test "a block that PBS refuses, or can never run, stops the farm with PBS's words" {
    echo true >tasks
    submit -- --scheduler pbs tasks -- -q nowhere
    finish
    assert_equal "$status" 125
    says '5 blocks in a row have failed; the last: submit a block: .*Unknown queue'
    submit -- --scheduler pbs --resume --block-slots 100 tasks
    finish
    assert_equal "$status" 125
    says '5 blocks in a row have failed; the last: block .* cannot start: Can Never Run'
    no_blocks
}

@test "blocks get chunks that fit their tasks, and what no host or queue allows is refused at once" {
    pbslab gpus 2 n4
    lab_on head qmgr -c 'set queue workq resources_max.walltime=04:00:00'
    request='qstat -fw $PBS_JOBID | sed -n \"s/.*Resource_List.\\(select\\|walltime\\) = //p\" | xargs'
    cat >tasks.jsonl <<END
{"command": "$request; printenv CUDA_VISIBLE_DEVICES", "cpus": 2, "gpus": 1}
{"command": "$request", "memory": "5G", "time": "2h"}
END
    submit -- --scheduler pbs --max-blocks 1 tasks.jsonl
    finish
    assert_equal "$status $(<out)" '0 1:ncpus=2:mpiprocs=2:ngpus=1 01:00:00
0
1:ncpus=1:mpiprocs=1:mem=5440mb 02:02:00'
    while IFS='|' read -r need message; do
        printf '{"command": "true"%s}\n' '' ", $need" >tasks.jsonl
        run -125 lab_on head -u alice env -C "$dir" qtether farm --submit --scheduler pbs tasks.jsonl
        [[ $output =~ ^"qtether: tasks.jsonl:2: it needs ".*$message ]] || fail "$output"
    done <<'END'
"ranks": 50|needs 50 chunks, and the hosts can hold 8
"cpus": 3|the largest has ncpus=2
"gpus": 3|the largest has ngpus=2
"memory": "15T"|the largest has mem=
"time": "5h"|queue workq allows 4h00m
END
    await 60 no_blocks
}
