# Helpers for every bats file. Load with: load ../lab/common

bats_require_minimum_version 1.5.0

: "${QTETHER_PREFIX:?name an installed qtether, or run scripts/test}"
export PATH=$QTETHER_PREFIX/bin:$PATH
export SHIMS=$QTETHER_PREFIX/libexec/qtether/shims

# fail MESSAGE...: fail the test and say why.
fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# skip_or_fail REASON: something that the test needs is absent. CI must have it all.
skip_or_fail() {
    [[ ${CI-} != true ]] || fail "cannot be skipped in CI: $1" || return
    skip "$1"
}

# need_commands NAME...
need_commands() {
    local name
    for name; do
        command -v "$name" >/dev/null || skip_or_fail "$name is not installed" || return
    done
}

# await SECONDS CMD...: poll CMD until it succeeds.
await() {
    local limit=$1 end=$((SECONDS + $1))
    shift
    until "$@" &>/dev/null; do
        ((SECONDS < end)) || {
            "$@" && return
            fail "still not true after $limit s: $*"
            return
        }
        sleep 0.1
    done
}

# gone PID...: each has ended, though it may not have been reaped.
gone() {
    local pid
    for pid; do [[ $(ps -o stat= -p "$pid") != [^Z]* ]] || return; done
}

# repeat COUNT COMMAND: a task file.
repeat() {
    yes "$2" | head -n "$1"
}

# has_lines FILE COUNT
has_lines() {
    (($(wc -l <"$1") >= $2))
}

# assert_each_once FILE COUNT: it has the numbers from 1 to COUNT, in any order.
assert_each_once() {
    assert_equal "$(sort -n "$1" | cksum)" "$(seq "$2" | cksum)"
}

# assert_equal ACTUAL EXPECTED
assert_equal() {
    [[ $1 == "$2" ]] || fail "expected: $2" "     got: $1"
}

# assert_contains TEXT PART
assert_contains() {
    [[ $1 == *"$2"* ]] || fail "expected to find: $2" "in: $1"
}

# refute_contains TEXT PART
refute_contains() {
    [[ $1 != *"$2"* ]] || fail "did not expect: $2" "in: $1"
}

# assert_matches TEXT EXTENDED_REGEX
assert_matches() {
    [[ $1 =~ $2 ]] || fail "expected to match: $2" "got: $1"
}

# limit_memory BYTES: make a control group with so much memory and no swap, and set cgroup.
limit_memory() {
    local parent name=qtether-test-$$
    parent=$(awk -F: '$2 == "memory" { print "/sys/fs/cgroup/memory" $3 }' /proc/self/cgroup)
    if [[ -d $parent ]]; then
        mkdir "$parent/$name"
        cgroup=$parent/$name
        echo "$1" >"$cgroup/memory.limit_in_bytes"
        echo 0 >"$cgroup/memory.swappiness"
        return
    fi
    # In cgroup v2, a group that has processes cannot limit its children, so ours goes further up.
    parent=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
    until [[ -w $parent ]] && grep -qsw memory "$parent/cgroup.subtree_control"; do
        [[ $parent != /sys/fs/cgroup ]] || skip "no control group here can limit a child's memory"
        parent=${parent%/*}
    done
    mkdir "$parent/$name"
    cgroup=$parent/$name
    echo "$1" >"$cgroup/memory.max"
    [[ ! -e $cgroup/memory.swap.max ]] || echo 0 >"$cgroup/memory.swap.max"
}
