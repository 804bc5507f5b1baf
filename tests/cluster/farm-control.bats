#!/usr/bin/env bats
# A farm's control on a real Grid Engine: other hosts, other users, and the manual's recipes.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

bats_require_minimum_version 1.5.0
load ../lab/gridengine
load farm
load farm-blocks

setup_file() {
    LAB_SLOTS=4 ge_start 2 || return 0
    gelab sshd n1
    export TOOLS=$LAB_DIR/home/tools.sh
    "$LAB_TOOLS/workflow_tools" >"$TOOLS"
}

# as USER HOST COMMAND...: in the test's directory, with Snakemake and GNU parallel.
as() {
    # Under CI=true, Snakemake looks for ended jobs every second.
    lab_on "$2" -u "$1" env -C "$dir" CI=true timeout -k 5 180 sh -c '. "$0" && exec "$@"' "$TOOLS" "${@:3}" 3>&-
}

# recipe HEADING: the commands that the manual prints under it.
recipe() {
    awk -v heading="### $1" '$0 == heading { found = 1 } inside && /^```/ { exit } inside
        found && /^```sh/ { inside = 1 }' "$BATS_TEST_DIRNAME/../../docs/farm-control.md" | grep .
}

@test "a detached farm outlives its ssh login, and answers its owner on another host and nobody else" {
    run -0 as alice head ssh -tt n1 "cd $dir && $QTETHER_PREFIX/bin/qtether farm --detach --keep-open --journal journal"
    assert_contains "$output" 'with its output in journal.log'
    run -0 as alice head qtether farm add --journal journal --wait -- hostname
    assert_equal "$output" n1
    run -0 as alice n2 qtether farm add --journal journal --name gate -- sh -c "$GATE"
    assert_equal "$output" 2

    chmod a+x "$LAB_DIR/home/alice"
    chmod a+rx "$dir"
    for host in head n1; do
        run -125 as bob "$host" qtether farm add --journal journal -- touch bob
        assert_contains "$output" 'only its owner can call a farm'
    done
    # A copy of his own gets him as far as the port.
    copy=$LAB_DIR/home/bob/journal
    as bob head cp journal "$copy"
    echo '{"host": "n1", "pid": 1}' >"$copy.qtlock"
    run -125 as bob head qtether farm add --journal "$copy" -- touch bob
    assert_contains "$output" 'n1: auth-failed: the farm has not found our key'

    as alice head qtether farm cancel --journal journal gate
    run -1 as alice n2 qtether farm wait --journal journal
    assert_equal "$output" 'qtether: 1 succeeded, 1 cancelled; the farm is running'
    pid=$(lab_processes n1 | awk '$4 ~ /qtether$/ && $5 == "farm" { print $3 }')
    kill -KILL "$pid"
    await 30 gone "$pid"
    run -125 as alice head qtether farm add --journal journal -- true
    assert_contains "$output" 'is gone: it was killed'
    assert_no_processes
}

@test "the manual's recipe runs a Snakemake pipeline in blocks, with its threads and memory" {
    cat >Snakefile <<'EOF'
rule all:
    input: "sum"
rule part:
    output: "part.{n}"
    threads: 2
    resources: mem_mb=400, runtime=10
    shell: "echo {wildcards.n} $QTETHER_CPUS_PER_TASK >{output}"
rule sum:
    input: expand("part.{n}", n=[3, 4])
    output: "sum"
    shell: "cat {input} >{output}; hostname >host"
EOF
    as alice head bash -ec "$(recipe Snakemake)"
    as alice head qtether farm wait --journal snakemake.*.journal
    assert_equal "$(xargs <sum)" '3 2 4 2'
    assert_matches "$(cat host)" '^n[12]$'
    assert_equal "$(jq -r 'select(.event == "task") | "\(.cpus // 1) \(.memory / 1048576)"' snakemake.*.journal | xargs)" \
        '2 400 2 400 1 1000'
    assert_all_gone
}

write_makefile() {
    printf '%b\n' 'all: a b' '\t@cat $^; echo "it'\''s" $$((6 * 7)) >&2' 'a b:' '\t@hostname >$@' \
        'bad:' '\t@exit 7' >Makefile
}

@test "the manual's recipe runs make's recipes in blocks, and their output and status come back" {
    write_makefile
    run -0 --separate-stderr as alice head bash -ec "$(recipe make)"
    assert_matches "$output" $'^n[12]\nn[12]$'
    assert_contains "$stderr" "it's 42"
    as alice head qtether farm wait --journal make.*.journal
    assert_all_gone
}

@test "in a job, the manual's recipes for make and GNU parallel run, and a detached farm says when it ends" {
    write_makefile
    as alice head mkdir data
    echo one >data/a.csv
    echo two >"data/b 'c.csv"
    ge_job -pe rr 4 <<EOF
#!/bin/bash
set -e
cd $dir
. $TOOLS
$(recipe 'make inside a job')
$(recipe 'make inside a job') bad || echo "make: \$?"
$(recipe 'GNU parallel')
qtether farm --detach --journal journal - <<<'echo detached'
qtether farm wait --journal journal
EOF
    assert_equal "$job_status" 0
    assert_matches "$job_out" $'^n[12]\nn[12]\nmake: 2\ndetached$'
    assert_contains "$job_err" 'Error 7'
    assert_contains "$job_err" 'it ends with job'
    assert_equal "$(zcat a.gz "b 'c.gz" | xargs)" 'one two'
}
