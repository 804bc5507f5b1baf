# Helpers for the tests of qtether farm --submit on Grid Engine.
# shellcheck disable=SC2154

teardown_file() { ge_stop; }

setup() {
    need_lab
    enter_directory
}

teardown() {
    local pid
    [[ -z ${BATS_TEST_COMPLETED-}${BATS_TEST_SKIPPED-} ]] || return 0
    cat "$dir/err"
    lab_heal
    ge qstat -u '*'
    for pid in $(farm_pid); do kill -KILL "$pid"; done
    ge qdel -u alice || true
}

# blocks: the numbers of alice's jobs.
blocks() {
    ge qstat -u alice | awk 'NR > 2 { print $1 }'
}

has_blocks() {
    [[ $(blocks) == "$1" ]]
}

has_block_count() {
    (($(blocks | wc -l) == $1))
}

assert_all_gone() {
    await 60 has_blocks ''
    assert_no_processes
    assert_equal "$(ls "$LAB_DIR/home/alice/.local/state/qtether/blocks")" ''
}

# stand_in COMMAND SCRIPT: with the variables in $standing_in, SCRIPT runs before the real COMMAND.
# shellcheck disable=SC2034
stand_in() {
    mkdir bin
    ln -s "$LAB_DIR"/sge/{default,lib,util,utilbin} .
    printf '#!/bin/sh\n%s\nexec /usr/lib/gridengine/%s "$@"\n' "$2" "$1" >"bin/$1"
    chmod +x "bin/$1"
    standing_in=("SGE_ROOT=$dir" "PATH=$dir/bin:/usr/lib/gridengine:$QTETHER_PREFIX/bin:/usr/bin:/bin")
}
