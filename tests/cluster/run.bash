# Helpers for the tests of qtether run on Grid Engine.

# shellcheck source=tests/lab/gridengine.bash
. "$(dirname "${BASH_SOURCE[0]}")/../lab/gridengine.bash"

# build_collectives NAME COMPILER...: tests/mpi/collectives.c, as NAME in alice's home.
build_collectives() {
    (umask 022 && "${@:2}" -O -o "$LAB_DIR/home/alice/$1" "$LAB_TOOLS/../mpi/collectives.c")
}

# expected_line HOST...: what that program prints when its ranks are on these hosts, in this order.
expected_line() {
    printf '%s\n' "$@" | awk '{ host[NR] = $1; place[NR] = count[$1]++ } END {
        printf "sum %d errors 0", NR * (NR + 1) / 2
        for (i = 1; i <= NR; i++)
            printf " %s:%d/%d:0", host[i], place[i], count[host[i]]
        print ""
    }'
}

# hosts_by RULE FILE: the host of each rank, one a slot, from a copy of a job's PE_HOSTFILE.
hosts_by() {
    awk -v rule="$1" '{ for (i = 0; i < $2; i++) print (rule == "fill_up" ? NR : i * 1000 + NR), $1 }' "$2" |
        sort -n | cut -d' ' -f2
}

# assert_collectives NAME RULE: the job's file NAME.RULE holds the right line for its file "hosts".
assert_collectives() {
    local hosts
    mapfile -t hosts < <(hosts_by "$2" "$LAB_DIR/home/alice/hosts")
    assert_equal "$(grep ^sum "$LAB_DIR/home/alice/$1.$2")" "$(expected_line "${hosts[@]}")"
}

# build_dynamic NAME COMPILER...: tests/mpi/dynamic.c, likewise.
build_dynamic() {
    (umask 022 && "${@:2}" -O -o "$LAB_DIR/home/alice/$1" "$LAB_TOOLS/../mpi/dynamic.c")
}
