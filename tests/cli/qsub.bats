#!/usr/bin/env bats
# The qsub shim in front of stand-ins for qsub and qconf. tests/cluster/qsub.bats has the real ones.
# shellcheck disable=SC2016,SC2154

load ../lab/common

setup() {
    export HOME=$BATS_TEST_TMPDIR SGE_ROOT=$BATS_TEST_TMPDIR/sge SGE_CELL=default
    cd "$HOME" || return
    mkdir -p bin sge/default/common
    printf '%s\n' '#!/bin/sh' 'printf "[%s]" "$@"; cat >stdin; exit ${STATUS:-0}' >bin/qsub
    printf '%s\n' '#!/bin/sh' 'echo "$*" >>asked; [ "$1" = -sconf ] || cat cluster' >bin/qconf
    chmod +x bin/*
    printf '%s\n' mpi '#name shortcut' 'h_rt h_rt TIME <= YES NO 0 0' 'qname short.q' 'hostlist n1 n2' \
        'pe_list mpi' 'slots 4' 'h_rt 1:00:00' 'pe_name mpi' 'slots 99' 'allocation_rule $fill_up' \
        'control_slaves TRUE' >cluster
    echo 'qsub = { timeout = "100s"; };' >patient.conf
    export PATH=$SHIMS:$HOME/bin:$PATH QTETHER_CONFIG=patient.conf
    rsh=$QTETHER_PREFIX/bin/qtether-rsh
}

@test "a serial job goes to the real qsub as it is, and the scheduler is not asked" {
    echo true >job.sh
    STATUS=7 run -7 qsub -N 'a b' -l h_rt=9:0:0 job.sh '' '$(x)' -pe mpi 2 <<<input
    assert_equal "$output" '[-N][a b][-l][h_rt=9:0:0][job.sh][][$(x)][-pe][mpi][2]'
    assert_equal "$(<stdin)" input
    [[ ! -e asked ]]
}

@test "a script on a pipe or in a file on stdin arrives whole, whatever its size" {
    { echo '#$ -pe mpi 2' && head -c 300000 /dev/urandom; } >job.sh
    assert_contains "$(qsub < <(cat job.sh))" "[-v][HYDRA_LAUNCHER_EXEC=$rsh]"
    cmp job.sh stdin
    { read -r _ && qsub -pe mpi 2 >/dev/null; } <job.sh
    tail -n +2 job.sh | cmp - stdin
    head -c 17M /dev/zero | qsub -pe mpi 2 >arguments
    assert_equal "$(<arguments) $(wc -c <stdin)" "[-pe][mpi][2] $((17 << 20))"
}

@test "the variables go after the options and before the script" {
    run -0 qtether qsub -pe mpi 2 -clear -pe mpi 2 -b y solver -v 1 </dev/null
    assert_matches "$output" '^\[-pe\]\[mpi\]\[2\]\[-clear\].*\[-b\]\[y\]\[-v\].*\]\[solver\]\[-v\]\[1\]$'
    assert_contains "$output" "[OMPI_MCA_plm_rsh_agent=$rsh -inherit -nostdin -V : qrsh "
}

@test "a launcher that the user has chosen is left alone, wherever it is chosen" {
    echo '#$ -v A=1,HYDRA_LAUNCHER=ssh' >job.sh
    echo '-v PRTE_MCA_plm_ssh_agent' >.sge_request
    OMPI_MCA_plm_rsh_agent=ssh run -0 qsub -V -pe mpi 2 job.sh </dev/null
    assert_equal "$output" "[-V][-pe][mpi][2][-v][I_MPI_HYDRA_BOOTSTRAP_EXEC=$rsh][job.sh]"
}

@test "Open Cluster Scheduler's options are known, and count in the check" {
    printf '%s\n' '#$ -dept d -bamount 2 -btype slot -bunit C -binstance set' \
        '#$ -bfilter SCc -bsort S -bstart S -bstop s -bstrategy packed' >job.sh
    while read -r expected words; do
        read -ra arguments <<<"$words"
        run "-$expected" qtether qsub "${arguments[@]}" job.sh </dev/null
        refute_contains "$output" warning
        ((expected)) || assert_contains "$output" "[HYDRA_LAUNCHER_EXEC=$rsh]"
    done <<'END'
0 -pe mpi 8
1 -pe mpi 9
1 -pe mpi 8 -par $pe_slots
1 -pe mpi 3 -par 2
0 -pe mpi 5 -scope master -par 1 -scope slave -par 4
0 -pe mpi 2 -scope master -q short.q@n1 -scope slave -q short.q@n2
1 -pe mpi 2 -scope master -l a=b -scope global -l h_rt=2:0:0
END
}

@test "an option that is not known skips the check, and not the launcher" {
    printf '%s\n' '#$ -novel a b -pe mpi 99' >job.sh
    run -0 qsub -N x job.sh </dev/null
    assert_matches "$output" '^\[-N\]\[x\]\[-v\].*HYDRA_LAUNCHER_EXEC.*\]\[job.sh\]$'
    echo '#$ -pe mpi 99' >job.sh
    for words in '-jc big job.sh' '-flag job.sh -v 1' '-mods l_hard h_rt 10 -pe mpi 99 -b y x' '-jc big'; do
        read -ra arguments <<<"$words"
        run -0 qsub -N x "${arguments[@]}" <job.sh
        assert_matches "$output" '^\[-N\]\[x\]\[-v\].*HYDRA_LAUNCHER_EXEC'
        assert_equal "[${output##*qtether-rsh\]\[}" "$(printf '[%s]' "${arguments[@]}")"
    done
    [[ ! -e asked ]]
    run -0 qtether qsub -jc big job.sh </dev/null
    assert_contains "$output" 'not checked: qtether does not know the option -jc'
}

@test "a mistyped option reaches the real qsub without a wait for input" {
    mkfifo idle
    printf '%s\n' '#!/bin/sh' 'echo "invalid option $1"' >bin/qsub
    for words in --version '-typo missing.sh'; do
        read -ra arguments <<<"$words"
        run -0 timeout 60 qsub "${arguments[@]}" <>idle
        assert_equal "$output" "invalid option ${arguments[0]}"
    done
}

@test "what cannot be read, and a mere trial, go unchecked and unchanged" {
    for words in '-pe mpi' '-help' '-verify -pe mpi 99 -b y x' \
        '-w v -pe mpi 99 -b y x' '-pe mpi 99 absent.sh' '-pe mpi 99 /dev/stdin'; do
        read -ra arguments <<<"$words"
        run -0 qsub "${arguments[@]}" < <(echo true)
        assert_equal "$output $(<stdin)" "$(printf '[%s]' "${arguments[@]}") true"
    done
}

@test "a setting and a variable turn a refusal into a warning, or the check off" {
    job=(-pe mpi 2 -l h_rt=2:00:00 -b y x)
    run -1 --separate-stderr qsub "${job[@]}" </dev/null
    assert_equal "$output" ''
    assert_contains "$stderr" 'refused: h_rt=2:00:00 is over the limit of every queue with PE mpi (short.q 1:00:00)'
    QTETHER_QSUB_CHECK=warn run -0 qsub "${job[@]}" </dev/null
    assert_matches "$output" '^qtether: warning: h_rt=2:00:00 is over.*HYDRA_LAUNCHER'
    echo 'overrides = ({ pe = "mpi"; qsub = { check = "off"; }; });' >>patient.conf
    rm asked
    run -0 qsub "${job[@]}" </dev/null
    assert_matches "$output" '^\[-pe\].*HYDRA_LAUNCHER'
    [[ ! -e asked ]]
    QTETHER_QSUB_CHECK=refuse run -1 qsub "${job[@]}" </dev/null
}

@test "a broken settings file stops no job" {
    mkdir -p .config/qtether
    echo 'qsub = { timeout = "100s"; };' >.config/qtether/qtether.conf
    echo 'qsub = { chek = "off"; };' >patient.conf
    run -0 qsub -b y x </dev/null
    assert_equal "$output" '[-b][y][x]'
    run -0 qsub -pe mpi 99 -b y x </dev/null
    assert_matches "$output" 'warning: patient.conf:1: unknown key.*warning: -pe mpi 99 is more.*\[x\]$'
}

@test "a scheduler that fails leaves the job unchecked" {
    printf '%s\n' '#!/bin/sh' 'head -n 1 cluster; echo unable to contact qmaster >&2; exit 1' >bin/qconf
    run -0 qsub -pe other 99 -b y x </dev/null
    assert_matches "$output" 'not checked: qconf -spl: unable to contact qmaster.*\[x\]$'
}

@test "a job's own text is shown as plain text and never run" {
    sed -i '/^pe_name/,$d' cluster
    run -1 qsub -pe $'$(touch ran)\e[2J\n' 2 -b y x </dev/null
    assert_contains "$output" 'there is no PE $(touch ran)?[2J?;'
    [[ ! -e ran ]]
}

@test "CRLF is pointed out with its line, also in a serial job" {
    printf '#!/bin/sh\ntrue\nhostname\r\n' >job.sh
    run -0 qsub job.sh </dev/null
    assert_matches "$output" 'warning: line 3 of job.sh ends in CRLF.*dos2unix.\[job.sh\]$'
}

@test "so are a byte-order mark and lines that end in CR alone" {
    printf '\xef\xbb\xbf#!/bin/sh\ntrue\n' >job.sh
    run -0 qsub job.sh </dev/null
    assert_matches "$output" '^qtether: warning: job.sh begins with a byte-order mark.*\[job.sh\]$'
    printf '#!/bin/sh\r#$ -pe mpi 2\rtrue\r' >job.sh
    run -0 qsub job.sh </dev/null
    assert_matches "$output" '^qtether: warning: the lines of job.sh end in CR alone.*\[job.sh\]$'
}

@test "other host groups are asked about only if the job may need them" {
    printf '%s\n' 'qname big.q' 'hostlist @big' 'pe_list mpi' 'slots 4' >>cluster
    printf '%s\n' '#!/bin/sh' 'echo "$1" >>asked; case $1 in -spl) cat cluster ;;' \
        '-shgrp) printf "group_name @big\nhostlist n3\nn3\n" ;; esac' >bin/qconf
    # asked STATUS QSUB_ARGS...: the first option of each qconf.
    asked() {
        rm -f asked
        run "-$1" qsub "${@:2}" -b y x </dev/null || return
        xargs <asked
    }
    assert_equal "$(asked 0 -pe mpi 8)" -spl
    assert_equal "$(asked 0 -pe mpi 12)" '-spl -shgrp'
    assert_equal "$(asked 1 -pe mpi 13)" '-spl -shgrp -sconf'
    assert_equal "$(asked 1 -pe mpi 5 -q '*@@big')" '-spl -shgrp -sconf'
}

@test "without a real qsub the shim says so" {
    PATH=$SHIMS run -127 "$SHIMS/qsub" -b y x
    assert_contains "$output" 'real qsub'
}
