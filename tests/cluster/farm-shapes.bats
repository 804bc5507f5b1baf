#!/usr/bin/env bats
# qtether farm --submit on a real Grid Engine: blocks that are shaped for their tasks.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/gridengine
load farm
load farm-blocks

setup_file() {
    export LAB_SLOTS=2
    ge_start 4 || return 0
    gelab pe pairs 2
    gelab gpus 2 n4
    ge qconf -mattr queue h_rt 4:0:0 all.q gpu.q
}

# REQUEST is a command that prints what its block has asked for.
REQUEST='qstat -j $JOB_ID | sed -n \"s/^\\(hard.resource_list\\|parallel.environment\\): *//p\" | tr , \"\\n\" | sort | xargs'

@test "a pipeline of MPI, GPU and small tasks is right after a qdel and a SIGKILL of the farm" {
    command -v mpicc.openmpi || skip_or_fail "Open MPI is not installed"
    python3 "$LAB_TOOLS/pipeline.py" gelab "$dir" 40 1 --block-slots 4 --idle-timeout 2s
    await 60 has_blocks ''
    rm -f "$LAB_DIR/home/alice/.local/state/qtether/blocks"/* # the killed farm's
    assert_no_processes
}

@test "with one block at a time, each need gets a block of its own shape" {
    ge qconf -sc | sed 's/^\(h_vmem .*YES *\)NO *0/\1YES 1G/' >complexes
    ge qconf -Mc "$dir/complexes"
    cat >tasks.jsonl <<END
{"command": "$REQUEST; printenv CUDA_VISIBLE_DEVICES", "cpus": 2, "gpus": 1, "priority": 2}
{"command": "$REQUEST", "memory": "5G", "time": "2h", "priority": 1}
{"command": "echo \$QTETHER_RANK >>ranks", "ranks": 3, "cpus": 2}
END
    submit -- --max-blocks 1 --quiet tasks.jsonl
    finish
    assert_equal "$status $(sort ranks | xargs)" '0 0 1 2'
    assert_equal "$(<out)" 'gpu=0.5 h_rt=3600 pairs range: 2
0
h_rt=7320 h_vmem=10240M mem_total=5120M'
    assert_all_gone
}

@test "a task that no block can hold is refused before anything runs, with its line and the limit" {
    while IFS='|' read -r need args message; do
        printf '{"command": "true"%s}\n' '' ", $need" >tasks.jsonl
        # shellcheck disable=SC2086
        run -125 lab_on head -u alice env -C "$dir" qtether farm --submit tasks.jsonl $args
        [[ $output =~ ^"qtether: tasks.jsonl:2: it needs "$message ]] || fail "$output"
    done <<'END'
"ranks": 50||50 ranks of 1 slot, .*more than the 10 slots that PE rr
"cpus": 5||5 slots, .*no host has more than 4 slots
"cpus": 2|--block-slots 1|2 slots, .*--block-slots is 1
"gpus": 3||1 slot and 3 GPUs, .*no queue has more than gpu=2
"memory": "15T"||1 slot and 15.0 TiB, .*offers only hl:mem_total=
"time": "5h"||1 slot for 5h00m, .*its queues allow 4h00m
"time": "5h", "cpus": 2||2 slots for 5h00m, .*over the limit of every queue
"time": "2h"|--block-time 1h|1 slot for 2h00m, .*--block-time is 1h00m
END
    has_blocks ''
}

@test "an added task that no block can hold fails with the cause, or is not taken if it is over --block-slots" {
    call() { lab_on head -u alice env -C "$dir" qtether farm "$1" --journal journal "${@:2}"; }
    submit -- --keep-open --block-slots 6
    await 60 call list
    run -125 call add --ranks 7 -- true
    assert_contains "$output" '--block-slots is 6'
    call add --cpus 5 -- true
    await 60 says 'cannot run'
    call drain
    finish
    assert_equal "$status" 125
    says 'task 1 .*it needs 5 slots, .*no host has more than 4 slots'
    assert_all_gone
}

@test "tasks whose blocks come out split fail with the cause after three, and the others go on" {
    printf '%s\n' '{"name": "wide", "command": "true", "cpus": 2}' '{"command": "true", "after": ["wide"]}' \
        '{"command": "echo small"}' >tasks.jsonl
    submit -- --pe rr --block-slots 2 --max-blocks 1 tasks.jsonl -- -q all.q
    finish
    assert_equal "$status $(<out) $(grep -c 'cannot hold the tasks' err)" '125 small 3'
    says 'wide.*it needs 2 slots, .*3 blocks in a row did not fit; block [0-9]+ got 2 hosts with at most 1 slot'
    says ': 1 succeeded, 1 failed, 1 skipped'
    assert_all_gone
}
