#!/usr/bin/env bats
# The hook that qtether install pbs imports, under a stand-in for pbs_mom and pbs_python.
# Needs no sanitizer: it tests Python.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/pbs_server

setup() {
    standin_server
    qtether install pbs
}

@test "the hook routes the MPIs and gives Open MPI the job's node file" {
    printf '%s\n' n1 n1 n2 n2 >"$nodefile"
    run -0 hook KEPT=1 "OMPI_MCA_orte_default_hostfile=$PBS_HOME/aux/6.head"
    for line in KEPT=1 OMPI_MCA_plm=rsh "OMPI_MCA_plm_rsh_agent=$rsh" HYDRA_LAUNCHER=rsh \
        "HYDRA_LAUNCHER_EXEC=$rsh" "OMPI_MCA_orte_default_hostfile=$nodefile"; do
        grep -qxF "$line" <<<"$output" || fail "no line $line in:" "$output"
    done
}

@test "the hook never overrides a user's choice" {
    run -0 hook OMPI_MCA_plm_rsh_agent=ssh HYDRA_BOOTSTRAP=pbs
    assert_equal "$(grep -E '^(OMPI|HYDRA)' <<<"$output")" $'HYDRA_BOOTSTRAP=pbs\nOMPI_MCA_plm_rsh_agent=ssh'
    run -0 hook OMPI_MCA_plm=tm OMPI_MCA_orte_default_hostfile=/home/u/hosts
    assert_contains "$output" $'OMPI_MCA_orte_default_hostfile=/home/u/hosts\nOMPI_MCA_plm=tm\n'
}

# A slot file is shown by what it holds.
mpi_variables() {
    local line
    sed -nE '/^(OMPI|PRTE|HYDRA|I_MPI)_/p' | sort | while read -r line; do
        if [[ $line == */7.head.qthosts ]]; then cat "${line#*=}"; else echo "$line"; fi
    done
}

wrapped() {
    env -i HOME="$HOME" PBS_JOBID=7.head PBS_JOBCOOKIE=1 PBS_NODEFILE="$nodefile" "$@" \
        "$QTETHER_PREFIX/bin/qtether" wrap env
}

# wrap_agrees NAME=VALUE
wrap_agrees() {
    assert_equal "$(hook "$1" | mpi_variables)" "$(wrapped "$1" | mpi_variables)"
}

@test "the hook and wrap set the same variables" {
    for given in A=1 OMPI_MCA_plm=tm "$(hook | grep ^OMPI_MCA_plm_rsh_agent=)" PRTE_MCA_plm_ssh_agent=ssh \
        OMPI_MCA_orte_set_default_slots=cores OMPI_MCA_rmaps_base_oversubscribe=0 \
        OMPI_MCA_orte_default_hostfile={/other/aux/6.head,/other/6.head.qthosts,/h,/aux/hosts}; do
        wrap_agrees "$given"
    done
    for hosts in "n1 n1 n2" "$HOSTNAME $HOSTNAME" "n1 n1 n2 n2"; do
        tr ' ' '\n' <<<"$hosts" >"$nodefile"
        wrap_agrees A=1
    done
}

@test "a job that qtether qsub queued before the hook came is like any other" {
    assert_equal "$(hook "OMPI_MCA_plm_rsh_agent=$rsh:ssh:rsh" | mpi_variables)" "$(hook | mpi_variables)"
    printf '%s\n' n1 n1 >"$nodefile"
    assert_equal "$(hook KEPT=1 "OMPI_MCA_plm_rsh_agent=$rsh:ssh:rsh" OMPI_MCA_plm=rsh)" KEPT=1
}

@test "Open MPI is told the slots only where a host has one line, and then more ranks fit" {
    printf '%s\n' n1 n1 n2 >"$nodefile"
    slots=$PBS_HOME/qtether/7.head.qthosts
    mapfile -t earlier < <(umask 077 && hook)
    assert_matches "${earlier[*]}" "hostfile=$slots .*oversubscribe=1"
    refute_contains "${earlier[*]}" set_default_slots
    assert_equal "$(<"$slots")" $'n1 slots=2\nn2 slots=1'
    assert_equal "$(stat -c %a "${slots%/*}" "$slots")" $'755\n644'
    assert_equal "$(wrapped "${earlier[@]}" | grep hostfile)" "OMPI_MCA_orte_default_hostfile=$slots"
    [[ ! -e $HOME/.local ]]
    printf '%s\n' n1 n1 n2 n2 >"$nodefile"
    run -0 hook "${earlier[@]}"
    assert_equal "$output" "$(hook)"
    refute_contains "$output" oversubscribe
}

@test "wrap with no home to write in says so, and gives Open MPI the node file" {
    run -0 --separate-stderr wrapped HOME=/dev/null
    assert_contains "$output" "OMPI_MCA_orte_default_hostfile=$nodefile"
    assert_contains "$stderr" "a slot for each core"
}

@test "a hook that cannot write the slot file says so, and still gives Open MPI this job's hosts" {
    touch "$PBS_HOME/qtether"
    run -0 --separate-stderr hook "OMPI_MCA_orte_default_hostfile=/home/u/6.head.qthosts"
    assert_contains "$stderr" "a slot for each core"
    assert_equal "$(mpi_variables <<<"$output")" "$(wrapped HOME=/dev/null | mpi_variables)"
}

@test "the hook removes the slot files of jobs that have ended" {
    mkdir "$PBS_HOME/qtether"
    touch -d yesterday "$PBS_HOME"/qtether/{ended,running}.qthosts "$PBS_HOME/aux/running"
    touch "$PBS_HOME/qtether/starting.qthosts"
    echo n1 >"$nodefile"
    hook
    assert_equal "$(ls "$PBS_HOME/qtether")" $'running.qthosts\nstarting.qthosts'
}

@test "the node file is under the MoM's own home, whatever its name and the job's earlier one" {
    mapfile -t earlier < <(hook)
    nodefile="$PBS_HOME/a mom's, \"own\"/aux/8[2].head"
    mkdir -p "${nodefile%/*}"
    printf '%s\n' n1 n1 n2 n2 >"$nodefile"
    assert_equal "$(hook "${earlier[@]}" | grep hostfile)" "OMPI_MCA_orte_default_hostfile=$nodefile"
    assert_equal "$(NO_FILES=1 PBS_MOM_HOME=${nodefile%/aux/*} hook "${earlier[@]}")" "$(hook)"
}

@test "a job of one host gets nothing, and loses what qsub -V brought from another job" {
    mapfile -t earlier < <(hook KEPT=1)
    printf '%s\n' n1 n1 >"$nodefile"
    assert_equal "$(hook KEPT=1)" KEPT=1
    assert_equal "$(hook "${earlier[@]}")" KEPT=1
    assert_equal "$(NO_FILES=1 hook "${earlier[@]}")" KEPT=1
    assert_equal "$(hook "HYDRA_LAUNCHER_EXEC=$rsh" HYDRA_LAUNCHER=rsh | wc -l)" 2
}

@test "any names and values stay as they are, byte for byte, and the job is routed" {
    pieces=(a "\\" ',' '"' '"""' "'" '=' ' ' $'\n' $'\r' $'\xe9' $'\xff\xfe' $'\2\2' $'\3\3' é '%s' '{0}'
        '$(touch marker)' $'\npbs.event().job.Variable_List="""' $'"""\n')
    routed=$(hook)
    cd "$HOME"
    RANDOM=13
    for round in {1..6}; do
        given=()
        for i in {10..49}; do
            word=z$i${pieces[RANDOM % 6]}=
            for _ in 1 2 3 4; do word+=${pieces[RANDOM % ${#pieces[@]}]}; done
            given+=("$word")
        done
        echo "round $round"
        cmp <(hook "${given[@]}") <(printf '%s\n' "$routed" "${given[@]}")
    done
    assert_equal "$(ACCOUNT=$'"""caf\xe9\nx=' hook)" "$routed"
    [[ ! -e marker ]]
}

@test "a fault in the hook, another event or a forged attribute leaves the job as it was" {
    for part in event "event logmsg" json threading; do
        BREAK=$part run -0 --separate-stderr hook KEPT=1
        assert_equal "$output" KEPT=1
    done
    assert_equal "$(BREAK=get_pbs_conf NO_FILES=1 hook KEPT=1)" KEPT=1
    assert_equal "$(EVENT=1 hook KEPT=1)" KEPT=1
    assert_equal "$(ACCOUNT=$'x\npbs.event().job.id=../8' hook KEPT=$'\2\2')" KEPT=$'\2\2'
}

@test "on a host without qtether, a job has none of its variables" {
    sed -i "s|$QTETHER_PREFIX|/nowhere|g" "$PBS_HOME/hook/script"
    run -0 hook KEPT=1 HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=/nowhere/bin/qtether-rsh
    assert_equal "$(sort <<<"$output")" $'KEPT=1\nqtether: /nowhere/bin/qtether-rsh is missing; the job runs without it'
}
