# Helpers for the tests of qtether farm on a lab, whatever its scheduler. They work in $dir, a
# directory of alice's that is named for the test.
# shellcheck disable=SC2016,SC2034

# GATE is a command that waits until the test creates the file "go".
GATE='until [ -e go ]; do sleep 0.2; done'

enter_directory() {
    dir=$LAB_DIR/home/alice/$BATS_TEST_NUMBER
    lab_on head -u alice mkdir "$dir"
    cd "$dir" || return
}

# journal JQ_FILTER: over the records so far.
journal() {
    jq -Rrc "fromjson? | $1" "$dir/journal"
}

# has_slots BUSY AVAILABLE: the journal's last word on them.
has_slots() {
    [[ $(grep '"event":"slots"' "$dir/journal" | tail -1) == *"\"busy\":$1,\"available\":$2,"* ]]
}

# says EXTENDED_REGEX: whether the farm has.
says() {
    grep -qsE "$1" "$dir/err"
}

# pids_of HOST PROGRAM: the machine's ids for qtether-PROGRAM there.
pids_of() {
    lab_processes "$1" | awk -v program="/qtether-$2\$" '$4 ~ program { print $3 }'
}

# submit [VARIABLE=VALUE]... -- ARGS...: qtether farm --submit on head, in the background.
submit() {
    local variables=()
    while [[ $1 != -- ]]; do variables+=("$1") && shift; done
    lab_on head -u alice env --default-signal -C "$dir" "${variables[@]}" \
        sh -c 'qtether farm --submit --journal journal "$@"; echo $? >status' - "${@:2}" \
        >"$dir/out" 2>"$dir/err" 3>&- &
}

farm_pid() {
    lab_processes head | awk '$4 == "qtether" && $5 == "farm" { print $3 }'
}

# finish: wait for that farm, and set status.
finish() {
    await 180 test -s "$dir/status" || { cat "$dir/err" && false; }
    status=$(<"$dir/status")
    rm "$dir/status"
    cat "$dir/err"
}
