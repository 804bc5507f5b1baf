# Twin tests: the same cases run without qtether and with it, and must leave the same transcript.
# Load gridengine.bash or pbs.bash first, and call twin_sshd.
#
#   twin -pe PE 8 <<'END'
#   ssh n2 'echo $((1 + 1))' #=> ^2$
#   echo a >file
#       ssh n2 cat $PWD/file
#   END
#
# A case is a line of bash, with the indented lines that follow it. It runs in an empty directory of
# its own, beside TWIN_AT_ONCE others, and may call await and what TWIN_PRELUDE defines. Its
# transcript is its stdout, stderr, status and the files that it leaves there. After "#=>" comes an
# extended regular expression that a line of the stock stdout must match, so that two failures do
# not pass for twins.
#
#   TWIN_SIDES    what is compared with stock: any of hooked (the default), wrap and qsub
#   TWIN_SERVED   a command of the job's that succeeds only through qtether, or empty
#
# Another scheduler defines twin_submit and twin_wait anew. Where its hooks serve every job, it calls
# twin_write, then twin_start and twin_finish for each side in turn, and then twin_assert_same.
# shellcheck disable=SC2016

# With more callers at once, Open Cluster Scheduler's execd resets connections, also those of qrsh.
[[ -z ${QTETHER_TEST_OCS-} ]] || : "${TWIN_AT_ONCE:=6}"
: "${TWIN_SIDES=hooked}" "${TWIN_AT_ONCE:=12}" "${TWIN_PRELUDE=}"
: "${TWIN_SERVED=ssh -n n2 printenv QTETHER_HOST}"
declare -gA twin_jobs

# twin_submit SIDE [-u USER] QSUB_ARGS... <SCRIPT: print the job's id. "-pe NAME" stands for the PE
# NAME, or on the hooked side for NAME-hooked. The master is TWIN_QUEUE (all.q) on n1.
twin_submit() {
    local side=$1 user=alice qsub=(/usr/lib/gridengine/qsub) words=()
    shift
    [[ $1 != -u ]] || { user=$2 && shift 2; }
    [[ $side != qsub ]] || qsub=(qtether qsub)
    while (($#)); do
        words+=("$1")
        [[ $1 != -pe || $side != hooked ]] || { words+=("$2-hooked") && shift; }
        shift
    done
    lab_on head -u "$user" "${qsub[@]}" -terse -cwd -N job -o 'job.$JOB_ID.out' -e 'job.$JOB_ID.err' \
        -masterq "${TWIN_QUEUE:-all.q}@n1" "${words[@]}"
}

# twin_wait JOB: wait for its end, and set job_out and job_err.
twin_wait() {
    ge_wait "$1" "${TWIN_SECONDS:-240}" && assert_equal "$(ge qselect -qs E 2>/dev/null)" ''
}

# twin_pe NAME RULE [KEY VALUE]...: a PE of Grid Engine, and a copy for the installer to hook.
twin_pe() {
    gelab pe "$@"
    gelab pe "$1-hooked" "${@:2}"
}

# twin_sshd HOST...: start sshd, with a cheap key exchange. rsh is ssh, as Debian once had it.
twin_sshd() {
    echo 'KexAlgorithms curve25519-sha256' >>"$LAB_DIR/etc/ssh/sshd_config"
    echo 'MaxStartups 200' >>"$LAB_DIR/etc/ssh/sshd_config"
    ln -sf /usr/bin/ssh "$LAB_DIR/bin/rsh"
    lab_start_sshd "$@" 3>&-
}

# twin_write <CASES
twin_write() {
    twin_dir=$(mktemp -d "$LAB_DIR/twin.XXXX")
    chmod 1777 "$twin_dir"
    mkdir -m 755 "$twin_dir/cases"
    awk -v dir="$twin_dir/cases" '
        /^(#|$)/ { next }
        /^[^ ]/ { close(file); file = sprintf("%s/%04d", dir, ++count) }
        { print >file }'
    {
        declare -f await fail
        printf '%s\n' "$TWIN_PRELUDE"
    } >"$twin_dir/prelude"
    cat >"$twin_dir/run" <<'END'
mkdir "$1" && cd "$1" || exit
for case in ../cases/*; do
    while (($(jobs -rp | wc -l) >= $2)); do wait -n; done
    n=${case##*/}
    mkdir "$n"
    {
        env -C "$n" timeout -k 5 120 bash -c ". ../../prelude; . ../$case" >"$n.stdout" 2>"$n.stderr"
        echo $? >"$n.status"
    } &
done
wait
[[ $1 == stock ]] || eval "$3" >/dev/null || echo "qtether did not serve: $3" >&2
END
    chmod -R a+r "$twin_dir"
}

# twin_start SIDE ARGS... The line that sets PATH is the manual's, for a login shell that resets it.
twin_start() {
    local wrap=
    [[ $1 != wrap ]] || wrap='qtether wrap'
    twin_jobs[$1]=$(twin_submit "$@" <<END
#!/bin/bash
[[ \$PATH == "\$TMPDIR":* ]] || PATH=\${QTETHER_SHIMS:-\$TMPDIR}:\$PATH
cd $twin_dir && $wrap bash run $1 $TWIN_AT_ONCE ${TWIN_SERVED@Q}
echo "the script ended"
END
    )
}

twin_print_case() {
    local part file
    for part in stdout stderr status; do
        LC_ALL=C sed "s/^/$part: /; \$a\\" <(job_text "$1.$part")
    done
    while read -r file; do
        echo "file $(stat -c '%a %g' "$file") ${file#*/} $(cksum <"$file")"
    done < <(find "$1" -type f | sort)
}

# twin_finish SIDE: write $twin_dir/SIDE.transcript, with what names the job or the side taken out.
# shellcheck disable=SC2154
twin_finish() {
    local id=${twin_jobs[$1]} case
    twin_wait "$id" >"$twin_dir/$1.log" 2>&1 || fail "$(<"$twin_dir/$1.log")" || return
    (
        cd "$twin_dir/$1" || exit
        for case in ../cases/*; do
            sed 's/^/$ /' "$case"
            twin_print_case "${case##*/}"
        done
        printf '%s\n' '$ the job' "$job_out" "$job_err"
    ) | LC_ALL=C sed -E "s,$twin_dir/$1,DIR,g; s,([/=.])${id%%.*}(\.[0-9a-z]),\1JOB\2,g" >"$twin_dir/$1.transcript"
}

# twin_assert_same SIDE...
twin_assert_same() {
    local side case wanted status=0
    for case in "$twin_dir"/cases/*; do
        wanted=$(sed -n 's/.* #=> //p' "$case")
        [[ -z $wanted ]] || grep -qaE -- "$wanted" "$twin_dir/stock/${case##*/}.stdout" ||
            fail "without qtether:" "$(<"$case")" "$(cd "$twin_dir/stock" && twin_print_case "${case##*/}")" ||
            status=1
    done
    grep -qx 'the script ended' "$twin_dir/stock.transcript" || fail "$(<"$twin_dir/stock.log")" || status=1
    for side; do
        diff -a -U2 -F '^\$ ' "$twin_dir/stock.transcript" "$twin_dir/$side.transcript" || status=1
    done
    return "$status"
}

# twin [-u USER] QSUB_ARGS... <CASES: all sides at once.
twin() {
    local side sides
    read -ra sides <<<"$TWIN_SIDES"
    twin_write
    for side in stock "${sides[@]}"; do twin_start "$side" "$@" || return; done
    for side in stock "${sides[@]}"; do twin_finish "$side" || return; done
    twin_assert_same "${sides[@]}"
}
