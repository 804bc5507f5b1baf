#!/usr/bin/env bats
# The qsub shim in front of a stand-in PBS. Its four hosts have 4 CPUs and 8gb each. The server
# allows 20 CPUs, workq an hour and 64gb, and short ten minutes and no fewer than 2 CPUs.

load ../lab/common

setup() {
    export PBS_EXEC=$BATS_TEST_DIRNAME/../lab/pbs-standin PBS_HOME=$BATS_TEST_TMPDIR
    export HOME=$BATS_TEST_TMPDIR PATH=$SHIMS:$PBS_EXEC/bin:$PATH
    cp "$BATS_TEST_DIRNAME"/../samples/pbs/*.json "$PBS_HOME"
    export QTETHER_CONFIG=$HOME/patient.conf
    echo 'qsub = { timeout = "60s"; };' >"$QTETHER_CONFIG"
    rsh=$QTETHER_PREFIX/bin/qtether-rsh
}

refused() {
    run -1 qsub "${@:2}" <<<true
    assert_contains "$output" "qtether: refused: the job could never run: $1"
    refute_contains "$output" $'submitted\n'
}

warned() {
    run -0 qsub "${@:2}" <<<true
    assert_contains "$output" "qtether: warning: $1"
    assert_contains "$output" submitted
}

passes() {
    run -0 qsub "$@" <<<true
    assert_equal "${lines[0]}" submitted
}

@test "a select that can never be met is refused, with the reason" {
    refused "no host can hold the chunk 2:ncpus=5; the largest has ncpus=4" -l select=2:ncpus=5
    refused "no host can hold the chunk mem=9gb; the largest has mem=8192mb" -lselect=mem=9gb
    refused "no host can hold the chunk 1:host=n9" -l select=1+1:host=n9
    refused "5:ncpus=1 needs 5 chunks, and the hosts can hold 4 with one on each" -l select=5:ncpus=1,place=scatter:excl
    refused "5:ncpus=3 needs 5 chunks, and the hosts can hold 4;" -l select=5:ncpus=3
    refused "place=scatter needs 5 hosts, and there are 4" -l select=3:ncpus=1+2:ncpus=2 -l place=scatter
    refused "place=pack needs one host with ncpus=6, and the largest has ncpus=4" -l select=3:ncpus=2,place=pack
    refused "the chunks add up to ncpus=17" -l select=4:ncpus=4+1:ncpus=1
    refused "no host can hold the chunk 2:ppn=16:native" -l nodes=2:ppn=16:native
}

@test "what can be met, or is not understood, goes to the real qsub" {
    passes -l select=4:ncpus=4:mem=8gb -l place=scatter
    passes -l select=16:ncpus=1 -l place=vscatter
    passes -l select=1:host=N2.example.org:ngpus=7
    passes -l nodes=4:ppn=4 -J 1-20
    passes -l select=2:ncpus=99 -Y
    passes -l 'select=2:ncpus=99:x="a+b"'
    QTETHER_QSUB_CHECK=warn warned "the job could never run" -l select=2:ncpus=5
    warned "the job could never run" -l ncpus=8
}

@test "the vnodes of a host count together, and a host of unknown size refuses nothing" {
    jq '.nodes.n2.resources_available.host = "n1"' "$BATS_TEST_DIRNAME/../samples/pbs/nodes.json" >"$PBS_HOME/nodes.json"
    passes -l select=1:ncpus=8
    jq 'del(.nodes.n2.resources_available.mem)' "$BATS_TEST_DIRNAME/../samples/pbs/nodes.json" >"$PBS_HOME/nodes.json"
    passes -l select=1:mem=60gb
}

@test "a breached limit is named with its resource" {
    warned "walltime=1:00:01 is more than queue workq allows (resources_max.walltime=01:00:00)" -l select=2,walltime=1:00:01
    warned "ncpus=1 over all chunks is less than queue short allows (resources_min.ncpus=2)" -q short -l select=1:ncpus=1
    warned "walltime=7200 is more than queue short allows" -q route -l select=2,walltime=7200
    passes -q route -l select=2,walltime=3600
    echo 'qsub = { timeout = "60s"; site_rewrites = false; };' >"$QTETHER_CONFIG"
    run -1 qsub -l select=2,walltime=1:00:01 <<<true
    assert_contains "$output" "qtether: refused: walltime=1:00:01"
    run -1 qsub -l select=24:ncpus=1:mem=3gb <<<true
    assert_contains "$output" "ncpus=24 over all chunks is more than the server allows (resources_max.ncpus=20)"
    assert_contains "$output" "mem=73728mb over all chunks is more than queue workq allows (resources_max.mem=64gb)"
}

@test "directives are read as PBS reads them" {
    script=$'#!/bin/csh\n#PBS\n##PBS -l walltime=9:0:0\n  #PBS -N x \\\n -lselect=1:ncpus=5 ## too many\n#PBS -l select=1\ntrue\n#PBS -q short'
    run -1 qsub <<<"$script"
    assert_equal "$(grep -c qtether: <<<"$output")" 2
    assert_contains "$output" "the chunk 1:ncpus=5"
    printf '%s' "$script" >"$HOME/job"
    run -0 qsub -l select=1:ncpus=9 -l select=1 "$HOME/job"
    assert_equal "${lines[0]}" submitted
    run -1 qsub <<<$'#PBS -l select=1:ncpus=5\r\ntrue\r'
    assert_contains "$output" "line 1 of the script on standard input ends in CRLF"
    assert_contains "$output" "the chunk 1:ncpus=5;"
    run -0 qsub <<<$'\xef\xbb\xbf#!/bin/sh\n#PBS -l select=1:ncpus=5\ntrue'
    assert_contains "$output" "begins with a byte-order mark"
}

@test "without the hook the variables join the user's -v, and Open MPI gets a warning" {
    run -0 --separate-stderr qsub -l select=2 <<<$'#PBS -v A=1,HYDRA_LAUNCHER=ssh\nmpirun a.out'
    assert_equal "${lines[*]:0:4}" "submitted -l select=2 -v"
    assert_matches "${lines[4]}" "^OMPI_MCA_plm_rsh_agent=$rsh:ssh:rsh,.*OMPI_MCA_plm=rsh,.*A=1,HYDRA_LAUNCHER=ssh\$"
    refute_contains "${lines[4]}" HYDRA_LAUNCHER_EXEC
    # shellcheck disable=SC2154
    assert_contains "$stderr" "will run on the first host only"
    run -0 qsub -l select=2 <<<'qtether wrap mpirun a.out'
    refute_contains "$output" warning
    run -0 qsub -l select=2 -- mpirun a.out
    assert_equal "${lines[*]: -3}" "-- mpirun a.out"
}

@test "chunks that all name one host get no variables" {
    run -0 qsub -l select=1:host=n1+1:host=n1 <<<'mpirun a.out'
    assert_equal "$output" $'submitted\n-l\nselect=1:host=n1+1:host=n1'
    run -0 qsub -l select=1:host=n1+1 <<<'mpirun a.out'
    assert_contains "$output" OMPI_MCA_plm_rsh_agent
}

@test "with the hook the submission is left as it is" {
    qtether install pbs --force
    run -0 qsub -l select=2 <<<'mpirun a.out'
    assert_equal "$output" $'submitted\n-l\nselect=2'
    run -0 qsub -l select=1:ncpus=4 <<<'mpirun a.out'
    assert_contains "$output" "add mpiprocs=N"
}

@test "a server that does not answer costs only the check" {
    rm "$PBS_HOME/server.json"
    warned "the request was not checked" -l select=2:ncpus=5
}
