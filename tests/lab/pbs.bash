# Helpers for bats files that use a lab of real OpenPBS hosts:
#
#   load ../lab/pbs
#   setup_file() { pbs_start 4; }
#   teardown_file() { pbs_stop; }
#   setup() { need_pbs; }
#
#   @test "..." {
#       pbs_job -l select=2 -l place=scatter <<<'qtether-rsh n2 hostname'
#       assert_equal "$job_out" n2
#   }
#
# pbs_standin.bash replaces the functions that speak to PBS.

# shellcheck source=tests/lab/cluster.bash
. "$(dirname "${BASH_SOURCE[0]}")/cluster.bash"

JOB_HOME=$LAB_DIR/home/alice

pbslab() {
    "$LAB_TOOLS/pbslab" "$@"
}

# pbs_start N: start this file's lab, if there can be one.
pbs_start() {
    export LAB_OBSTACLE=
    [[ -z ${PBS_EXEC-} ]] || LAB_OBSTACLE=$(lab_obstacle)
    [[ -z ${PBS_EXEC-} || -n $LAB_OBSTACLE ]] || pbslab up "$1"
}

pbs_stop() {
    ((EUID != 0)) || lab_destroy
}

# OpenPBS is in no distribution, so this skip is allowed in CI too.
need_pbs() {
    [[ -n ${PBS_EXEC-} ]] || skip "PBS_EXEC does not name an installed OpenPBS"
    need_lab
}

# job_script <SCRIPT: SCRIPT after its directives, with output that can be read while it runs. It
# can wait for the test with "await_file NAME".
job_script() {
    cat <<'HEAD'
#!/bin/bash
exec >"$HOME/$PBS_JOBID.out" 2>"$HOME/$PBS_JOBID.err"
await_file() { for _ in {1..1800}; do [[ ! -e $HOME/$PBS_JOBID.$1 ]] || return 0; sleep 0.1; done; exit 1; }
HEAD
    cat
}

# pbs_submit [QSUB_ARGS...] <SCRIPT: submit as alice and print the job's id. Without arguments the
# job has two slots on every host, in the order of their names. JOB_QSUB may name another qsub.
pbs_submit() {
    local chunks qsub
    read -ra qsub <<<"${JOB_QSUB:-qsub}"
    chunks=$(lab_hosts | sed -n 's/^n.*/ncpus=2:mpiprocs=2:host=&/p' | paste -sd+)
    (($#)) || set -- -l "select=$chunks"
    job_script | lab_on head -u alice "${qsub[@]}" -N job "$@"
}

pbs_delete() {
    lab_on head qdel "$1"
}

# pbs_attribute JOB JQ_PATH
pbs_attribute() {
    lab_on head qstat -xf -F json "$1" | jq -r ".Jobs[] | $2"
}

pbs_ended() {
    [[ $(pbs_attribute "$1" .job_state) == F ]]
}

# daemon_pid HOST NAME: the machine's id for that process on HOST.
daemon_pid() {
    ip netns pids "$LAB_NAME.$1" | xargs ps -o pid=,comm= -p | awk -v name="$2" '$2 == name { print $1; exit }'
}

mom_pid() {
    daemon_pid "$1" pbs_mom
}

mom_restart() {
    pbslab mom "$1" 3>&-
}

# pbs_output JOB [out|err]: what the job has written so far.
pbs_output() {
    job_text "$JOB_HOME/$1.${2:-out}"
}

# pbs_printed JOB EXTENDED_REGEX [out|err]: whether a line matches. Use it with await.
pbs_printed() {
    grep -qsE "$2" "$JOB_HOME/$1.${3:-out}"
}

# pbs_wait JOB: wait for the job's end and set job_out and job_err. They are also printed, which
# bats shows if the test fails. A job that overruns is deleted.
# shellcheck disable=SC2034
pbs_wait() {
    local late=0
    await 120 pbs_ended "$1" || late=1
    job_out=$(pbs_output "$1" out)
    job_err=$(pbs_output "$1" err)
    printf '%s\n' "job $1" "${job_out:0:4000}" "${job_err:0:4000}"
    ((late)) || return 0
    lab_processes
    pbs_delete "$1"
    return 1
}

# pbs_job [QSUB_ARGS...] <SCRIPT: pbs_submit and pbs_wait. Also sets job_id.
pbs_job() {
    job_id=$(pbs_submit "$@") && pbs_wait "$job_id"
}

# hook_copies COUNT: that many MoMs have the server's script.
hook_copies() {
    local copy count=0
    for copy in "$LAB_DIR"/host/n*/spool/pbs/mom_priv/hooks/qtether.PY; do
        [[ ! -e $copy ]] || cmp -s "$copy" "$LAB_DIR/host/head/spool/pbs/server_priv/hooks/qtether.PY" || return
        [[ ! -e $copy ]] || count=$((count + 1))
    done
    ((count == $1))
}

with_hook() {
    lab_on head qtether install pbs --force
    await 60 hook_copies "$(lab_hosts | grep -c '^n')"
}

without_hook() {
    lab_on head qtether uninstall pbs
    await 60 hook_copies 0
}
