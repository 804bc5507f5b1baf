#!/usr/bin/env bats
# qtether run --gpus-per-task and binding, on local hosts. The GPUs are names in a variable, and
# devices in a made-up topology.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load mpi

SHOW=(sh -c 'echo $QTETHER_HOST:$CUDA_VISIBLE_DEVICES')
CPUS=(sh -c 'echo $CUDA_VISIBLE_DEVICES@$(taskset -cp $$ | sed "s/.* //")')

use_topology() {
    taskset -cp 0,1 "$BASHPID" || true
    [[ $(taskset -cp "$BASHPID") == *' 0,1' ]] || skip "CPUs 0 and 1 are not both ours"
    export HWLOC_XMLFILE=$BATS_TEST_DIRNAME/topology.xml
}

@test "each rank gets its own devices of the caller's list, in every vendor's variable" {
    export CUDA_VISIBLE_DEVICES=7,GPU-a1,2
    run -0 on 2x4 --gpus-per-task 1 "${SHOW[@]}"
    assert_equal "$(sort <<<"$output" | xargs)" 'local1:2 local1:7 local1:GPU-a1 local2:2 local2:7 local2:GPU-a1'
    run -0 on 1x4 --gpus-per-task 2 printenv {CUDA,ROCR,HIP}_VISIBLE_DEVICES ZE_AFFINITY_MASK
    assert_equal "$(xargs <<<"$output")" '7,GPU-a1 7,GPU-a1 0,1 7,GPU-a1'
    assert_equal "$(on 1x4 -n 1 "${SHOW[@]}")" local1:7,GPU-a1,2
    unset CUDA_VISIBLE_DEVICES
    assert_equal "$(ROCR_VISIBLE_DEVICES=3 on 1x4 --gpus-per-task 1 "${SHOW[@]}")" local1:3
}

@test "steps side by side share no device, unless they overlap" {
    cat >hold <<'END'
echo "$CUDA_VISIBLE_DEVICES" >"$1"; until [ -e "go.$1" ]; do sleep 0.05; done
END
    CUDA_VISIBLE_DEVICES=4,5 run -0 in_job 1x8 'gpu() { qtether run -n 1 --gpus-per-task 1 "$@"; }
        gpu sh hold a & until [ -s a ]; do sleep 0.05; done
        gpu sh hold b & until [ -s b ]; do sleep 0.05; done
        gpu --overlap printenv CUDA_VISIBLE_DEVICES >overlap
        gpu --job "${QTETHER_LOCAL_JOB%%/*}" printenv CUDA_VISIBLE_DEVICES >c 2>err & last=$!
        until grep -q "waiting for slots or GPUs" err; do sleep 0.05; done
        touch go.b; wait $last; touch go.a; wait'
    assert_equal "$(cat a b overlap c | xargs)" '4 5 4 5'
}

@test "spawned ranks get devices that no other rank has" {
    need_pmix
    need_commands mpicc.openmpi
    cat >parent.c <<'END'
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(*argv, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
    puts(getenv("CUDA_VISIBLE_DEVICES"));
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
END
    mpicc.openmpi -o parent parent.c
    CUDA_VISIBLE_DEVICES=4,5,6 run -0 --separate-stderr on 1x2 -n 1 --oversubscribe --gpus-per-task 1 ./parent
    assert_equal "$(sorted "$output")" 4,5,6
    CUDA_VISIBLE_DEVICES=4,5 run ! on 1x4 -n 1 --gpus-per-task 1 ./parent
    assert_contains "$output" "no free slots with GPUs for 2 more ranks: the job has room for 2 in all, and the step's own"
}

@test "too many GPUs, or none, start nothing" {
    CUDA_VISIBLE_DEVICES=0,1 run -125 on 2x4 -n 5 --gpus-per-task 1 --oversubscribe touch started
    assert_equal "$output" 'qtether: asked for 5 ranks with 1 GPU each, but the job was granted 8 slots on 2 hosts (local[1-2]: 4 each) and 4 GPUs (local1: 2, local2: 2)'
    CUDA_VISIBLE_DEVICES=0,1 run -125 on 2x4 --gpus-per-task 3 --overlap touch started
    assert_contains "$output" 'asked for 1 rank with 3 GPUs, but'
    for none in '' NoDevFiles -1; do
        CUDA_VISIBLE_DEVICES=$none run -125 on 1 --gpus-per-task 1 touch started
        assert_contains "$output" "find the job's GPUs: the job has none"
    done
    [[ ! -e started ]]
}

@test "a rank's cores lie beside its device" {
    use_topology
    export CUDA_VISIBLE_DEVICES=0,1
    assert_equal "$(on 1x2 --gpus-per-task 1 --bind slots "${CPUS[@]}" | sort | xargs)" '0@1 1@0'
    assert_equal "$(on 1x8 --gpus-per-task 1 "${CPUS[@]}" | sort | xargs)" '0@1 1@0'
    assert_equal "$(on 1x8 --gpus-per-task 2 "${CPUS[@]}")" '0,1@0,1'
    assert_equal "$(on 1x8 --gpus-per-task 1 --bind none "${CPUS[@]}" | sort | xargs)" '0@0,1 1@0,1'
    assert_equal "$(CUDA_VISIBLE_DEVICES=GPU-bb on 1x8 --gpus-per-task 1 "${CPUS[@]}")" 'GPU-bb@0'
}

@test "a step inside a rank has that rank's devices and cores" {
    use_topology
    CUDA_VISIBLE_DEVICES=0,1 run -0 on 1x2 --gpus-per-task 1 --bind slots qtether run --gpus-per-task 1 "${CPUS[@]}"
    assert_equal "$(sort <<<"$output" | xargs)" '0@1 1@0'
    run -0 on 1x2 --bind slots sh -c 'echo $QTETHER_RANK$(qtether run "$@")' - "${CPUS[@]}"
    assert_equal "$(sort <<<"$output" | xargs)" '0@0 1@1'
}

@test "--bind slots says when it cannot bind, and the step runs" {
    use_topology
    run -0 on 1x4 -n 2 --bind slots true
    assert_equal "$output" 'qtether: local1: limit-reached: --bind slots binds nothing here: the job has 4 slots, and 2 CPUs that are not one core or thread for each'
    run -0 on 1x2 --bind slots --overlap true
    assert_contains "$output" 'cannot bind, since the step has no slots of its own'
    run -0 on 1x2 -n 3 --bind slots --oversubscribe true
    assert_contains "$output" 'cannot bind, since there are more ranks than slots'
    run -0 on 2x2 --bind slots true
    assert_contains "$output" 'cannot bind, since the local hosts share one machine'
}
