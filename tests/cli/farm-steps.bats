#!/usr/bin/env bats
# qtether farm: tasks that hold slots and GPUs of the job, and tasks with ranks.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load mpi
load farm

FARM="qtether ${VERB[*]}"

# task COMMAND [KEYS]: one line of a task file.
task() {
    jq -cn --arg command "$1" "{\$command, ${2-}}"
}

@test "no two tasks share a GPU, and none gets one that a qtether run holds" {
    cat >hold <<'END'
mkdir "gpu$CUDA_VISIBLE_DEVICES" && echo "$CUDA_VISIBLE_DEVICES" >>"$1" || exit
until [ -e "go.$1" ]; do sleep 0.05; done
rmdir "gpu$CUDA_VISIBLE_DEVICES"
END
    repeat 12 "$(task 'sh hold farm' 'gpus: 1')" >tasks.jsonl
    CUDA_VISIBLE_DEVICES=4,5,6 run -0 in_job 1x8 '
        qtether run -n 1 --gpus-per-task 1 sh hold step &
        until [ -s step ]; do sleep 0.05; done
        '"$FARM"' tasks.jsonl & farm=$!
        until [ -e gpu5 ] && [ -e gpu6 ]; do sleep 0.05; done
        qtether status --json >status
        touch go.farm; wait $farm; touch go.step; wait; qtether steps --json >steps'
    assert_equal "$(<step) $(sort -u farm | xargs) $(wc -l <farm)" '4 5 6 12'
    assert_equal "$(jq -c '[.. | .steps? // empty | .[] | select(.state == "running") | .farm_task]' status)" \
        '[null,true,true]'
    assert_equal "$(jq -c '[.farm_tasks, .steps[].command]' steps)" '[true,"sh hold step"]'
}

@test "a task waits for the slots of a qtether run, and its own qtether run has the task's" {
    task '[ ! -e busy ] && qtether run --gpus-per-task 1 printenv CUDA_VISIBLE_DEVICES && qtether run echo rank' \
        'cpus: 3, gpus: 2' >tasks.jsonl
    CUDA_VISIBLE_DEVICES=4,5,6 run -0 --separate-stderr in_job 1x4 '
        qtether run -n 1 -c 2 sh -c "touch busy; '"$GATE"'; rm busy" &
        until [ -e busy ]; do sleep 0.05; done
        '"$FARM"' tasks.jsonl & farm=$!
        until qtether status | grep -q "farm task 1.*slots that step 1 holds"; do sleep 0.1; done
        touch go; wait $farm'
    assert_equal "$(sorted "$output")" 4,5,rank,rank,rank
}

@test "a farm inside a rank has that rank's slots" {
    task 'echo done' 'cpus: 2' >tasks.jsonl
    run -0 --separate-stderr in_job 1x2 "qtether run -n 1 -c 2 $FARM tasks.jsonl"
    assert_equal "$output" 'done'
}

@test "each rank has the task's words, variables and directory, and GPUs of its own" {
    mkdir there
    jq -cn '{ranks: 4, gpus: 1, cwd: "there", env: {WORD: "a b"}, command: ["sh", "-c",
        "cat; echo $QTETHER_HOST $CUDA_VISIBLE_DEVICES $QTETHER_TASK_ID $WORD ${PWD##*/} $* $QTETHER_RESERVED",
        "sh", ":", "\\:"]}' >tasks.jsonl
    CUDA_VISIBLE_DEVICES=4,5 run -0 --separate-stderr on 2x2 tasks.jsonl <<<'not for the ranks'
    assert_equal "$(sort <<<"$output")" "$(printf '%s 1 a b there : \\:\n' 'local'{1,2}' '{4,5})"
}

@test "a step's usage is that of its ranks, and one that is over its memory is named" {
    big='dd if=/dev/zero bs=60M count=1 status=none'
    {
        task "[ \$QTETHER_RANK = 0 ] || $big of=/dev/null" 'ranks: 2'
        task "{ [ \$QTETHER_RANK = 0 ] || $big; } | sleep 600" 'ranks: 2, memory: "40M"'
    } >tasks.jsonl
    run -137 on 2 --journal journal tasks.jsonl
    assert_equal "$(jq -c 'select(.event == "task") | [.id, .outcome, .peak_bytes > 40e6, .cause_code]' journal | sort | xargs)" \
        '[1,succeeded,true,null] [2,failed,true,out-of-memory]'
}

@test "MPI programs run across hosts" {
    need_pmix
    need_commands mpicc.openmpi mpicc.mpich
    mpicc.openmpi -o openmpi "$BATS_TEST_DIRNAME/../mpi/collectives.c"
    mpicc.mpich -o mpich "$BATS_TEST_DIRNAME/../mpi/hello.c" # Debian's can hang after messages
    { task ./openmpi 'ranks: 2' && task ./mpich 'ranks: 2'; } >tasks.jsonl
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 run -0 on 2 tasks.jsonl
    assert_equal "$(grep -Ec '^(sum 3 errors 0|rank [01] of 2) ' <<<"$output")" 3
}

@test "after a time limit, the next task has the slots only once all ranks have ended" {
    {
        task 'trap "" TERM; echo $$ >>pids; exec sleep 600' 'ranks: 2, time: "1s", priority: 1'
        task 'for pid in $(cat pids); do ! kill -0 $pid || exit; done' 'ranks: 2'
    } >tasks.jsonl
    : >pids
    run -143 on 2 tasks.jsonl
    assert_contains "$output" '1 succeeded, 1 timed out'
}

@test "a step that loses its second host is lost, and runs again" {
    task 'echo $QTETHER_HOST $PPID >rank.tmp$QTETHER_RANK; mv rank.tmp$QTETHER_RANK rank$QTETHER_RANK; '"$GATE" \
        'ranks: 2' >tasks.jsonl
    start 3 --journal journal tasks.jsonl
    await 60 test -e rank0 -a -e rank1
    await 60 grep -q '"event":"running"' journal
    first=$(jq -r 'select(.event == "running") | .host' journal)
    read -r _ agent < <(grep -hv "^$first " rank0 rank1)
    kill -KILL "$agent"
    await 60 grep -q '"outcome":"lost"' journal
    touch go
    finish
    assert_equal "$status $(jq -r 'select(.event == "task") | .outcome' journal | xargs)" '0 lost succeeded'
}

@test "plain tasks with GPUs or ranks never wait for the slots of the step that feeds them" {
    echo 'echo "touch $1"; until [ -e "$1" ]; do sleep 0.05; done' >produce
    CUDA_VISIBLE_DEVICES=4 run -0 in_job 1x2 "set -o pipefail
        qtether run -n 1 -c 2 sh produce a | $FARM -
        qtether run -n 1 -c 2 sh produce b | $FARM --ranks 2 -
        qtether run -n 1 -c 2 sh produce c | $FARM --gpus-per-task 1 -"
    assert_equal "$(grep -c ': 1 succeeded' <<<"$output")" 3
}
