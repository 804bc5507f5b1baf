# Helpers for bats files that use a Grid Engine lab:
#
#   load ../lab/gridengine
#   setup_file() { ge_start 3 builtin || return 0; gelab pe one 1; }
#   teardown_file() { ge_stop; }
#   setup() { need_lab; }
#
#   @test "..." {
#       ge_job -pe rr 3 <<<'qrsh -inherit n2 hostname'
#       assert_equal "$job_out" n2
#   }

# shellcheck source=tests/lab/cluster.bash
. "$(dirname "${BASH_SOURCE[0]}")/cluster.bash"

gelab() {
    "$LAB_TOOLS/gelab" "$@"
}

# is_ocs: whether the lab runs Open Cluster Scheduler.
is_ocs() {
    [[ -n ${QTETHER_TEST_OCS-} ]]
}

# ocs_start N [TRANSPORT]: ge_start, for a file that only Open Cluster Scheduler can run. Its
# setup() calls need_ocs.
ocs_start() {
    is_ocs && ge_start "$@"
}

need_ocs() {
    is_ocs || skip "QTETHER_TEST_OCS names no Open Cluster Scheduler"
    need_lab
}

# How a test asks for the rsh pair. Open Cluster Scheduler gets it only by force.
# shellcheck disable=SC2034
if is_ocs; then RSH=(--rsh --force); else RSH=(--rsh); fi

# ge_start N [TRANSPORT]: start this file's lab. Returns 1 where there can be none, and need_lab
# then skips each test. A lab that fails to start fails the file.
ge_start() {
    LAB_OBSTACLE=$(lab_obstacle)
    [[ -n $LAB_OBSTACLE || -x /usr/lib/gridengine/sge_execd ]] ||
        LAB_OBSTACLE="Grid Engine is not installed"
    export LAB_OBSTACLE
    [[ -z $LAB_OBSTACLE ]] || return 1
    gelab up "$@" || exit
}

ge_stop() {
    ((EUID != 0)) || gelab down
}

# ge [-u USER] COMMAND ARGS...: a Grid Engine command on head, without Debian's slow wrapper.
ge() {
    local as=()
    [[ $1 != -u ]] || { as=(-u "$2") && shift 2; }
    lab_on head "${as[@]}" "/usr/lib/gridengine/$1" "${@:2}"
}

# ge_submit [-u USER] QSUB_ARGS... <SCRIPT: submit as alice or USER and print the job's number. The
# job runs in the user's home, and writes job.NUMBER.out and job.NUMBER.err there.
ge_submit() {
    local user=alice id
    [[ ${1-} != -u ]] || { user=$2 && shift 2; }
    id=$(ge -u "$user" qsub -terse -cwd -N job -o "job.\$JOB_ID.out" -e "job.\$JOB_ID.err" "$@") ||
        return
    echo "${id%%.*}"
}

# ge_output JOB [out|err]: what the job has written so far.
ge_output() {
    job_text "$LAB_DIR"/home/*/"job.$1.${2:-out}"
}

# ge_printed JOB EXTENDED_REGEX: whether a line of the job's output matches. Use it with await.
ge_printed() {
    grep -qsE "$2" "$LAB_DIR"/home/*/"job.$1.out"
}

# ge_acct JOB: "HOST TASK FAILED EXIT_STATUS CPU_SECONDS" for each of the job's records, where TASK
# is "script" for the job script. It reads qacct's file, since qacct does not print TASK.
ge_acct() {
    if is_ocs; then
        jq -r --argjson job "$1" 'select(.job_number == $job) | [.hostname,
            (.pe_taskid // "NONE" | sub("^NONE$"; "script")), .failed, .exit_status, .usage.eusage.cpu] |
            map(tostring) | join(" ")' "$LAB_DIR/sge/default/common/accounting.jsonl" 2>/dev/null || true
        return
    fi
    awk -F: -v job="$1" '$6 == job { print $2, ($(NF - 3) == "NONE" ? "script" : $(NF - 3)), $12, $13, $37 }' \
        "$LAB_DIR/sge/default/common/accounting" 2>/dev/null || true
}

ge_ended() {
    [[ $(ge_acct "$1") == *" script "* ]] && ! ge qstat -j "$1" &>/dev/null
}

# ge_wait JOB [SECONDS]: wait (180 s) for the job's end and set job_status, job_out and job_err. They
# are also printed, which bats shows if the test fails. A job that overruns is deleted.
# shellcheck disable=SC2034
ge_wait() {
    local late=0
    await "${2:-180}" ge_ended "$1" || late=1
    job_status=$(ge_acct "$1" | awk '$2 == "script" { status = $4 } END { print status }')
    [[ ! -s $LAB_DIR/status/$1 ]] || job_status=$(<"$LAB_DIR/status/$1")
    job_out=$(ge_output "$1" out)
    job_err=$(ge_output "$1" err)
    printf '%s\n' "job $1: status $job_status" "${job_out:0:4000}" "${job_err:0:4000}" "$(ge_acct "$1")"
    ((late)) || return 0
    ge qstat -f -u '*' -explain E
    lab_processes
    ge qdel "$1"
    return 1
}

# ge_job [-u USER] QSUB_ARGS... <SCRIPT: ge_submit and ge_wait. Also sets job_id.
ge_job() {
    job_id=$(ge_submit "$@") && ge_wait "$job_id"
}

# assert_one_task_a_host JOB: the scheduler saw at most one task on each host, and no failure.
assert_one_task_a_host() {
    local records
    records=$(ge_acct "$1")
    awk '$3 != 0 || ($2 != "script" && seen[$1]++) { bad = 1 }
        END { exit bad || $0 == "" }' <<<"$records" ||
        fail "expected at most one task a host and none failed:" "$records"
}
