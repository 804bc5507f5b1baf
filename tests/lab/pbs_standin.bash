# The helpers of pbs.bash, on hosts that run the stand-in MoM and TM library of pbs-standin/.
# pbs_submit takes the node file's lines in place of qsub's arguments. JOB_SELECT may give the
# job's select, JOB_CPUS their sum, and JOB_SERVER the end of its id.

# shellcheck source=tests/lab/pbs.bash
. "$(dirname "${BASH_SOURCE[0]}")/pbs.bash"

STANDIN=$LAB_DIR/standin

# standin_conf HOST PBS_EXEC
standin_conf() {
    printf '%s\n' "PBS_EXEC=$2" "PBS_HOME=$STANDIN" >"$STANDIN/conf.$1"
}

mom_listens() {
    [[ $(ip netns exec "$LAB_NAME.$1" ss -Hltn sport = :15002) ]]
}

mom_restart() {
    lab_on "$1" -u alice setsid -f python3 "$STANDIN/mom.py" "$STANDIN" "$1" \
        </dev/null &>>"$LAB_DIR/host/$1/log" 3>&-
}

standin_up() {
    local i
    lab_close_descriptors
    lab_create
    for ((i = 1; i <= $1; i++)); do lab_add_host "n$i" "$i"; done
    cp -r "$LAB_TOOLS/pbs-standin" "$STANDIN"
    mkdir "$STANDIN"/{lib,aux,jobs,queue}
    cp "$LAB_TOOLS/../samples/pbs/nodes.json" "$STANDIN"
    cc -shared -fPIC -o "$STANDIN/lib/libpbs.so.0" "$STANDIN/tm.c"
    for ((i = 1; i <= $1; i++)); do
        mkdir "$STANDIN/queue/n$i"
        standin_conf "n$i" "$STANDIN"
    done
    chmod -R a+rwX "$STANDIN"
    lab_await_hosts
    for ((i = 1; i <= $1; i++)); do mom_restart "n$i"; done
    for ((i = 1; i <= $1; i++)); do lab_await "the MoM of n$i" mom_listens "n$i"; done
}

pbs_start() {
    LAB_OBSTACLE=$(lab_obstacle)
    export LAB_OBSTACLE
    export LAB_TOOLS STANDIN
    [[ -n $LAB_OBSTACLE ]] || bash -ec ". \"\$LAB_TOOLS/hosts.bash\"
        $(declare -f standin_up standin_conf mom_restart mom_listens); standin_up $1"
}

need_pbs() {
    need_lab
}

# standin_request HOST WORD...
standin_request() {
    printf '%s\0' "${@:2}" >"$STANDIN/draft"
    mv "$STANDIN/draft" "$STANDIN/queue/$1/$2.$3"
}

pbs_submit() {
    local id
    id=$(find "$STANDIN/jobs" -mindepth 1 -maxdepth 1 | wc -l).${JOB_SERVER:-head}
    mkdir -m 777 "$STANDIN/jobs/$id"
    umask 022
    job_script >"$STANDIN/jobs/$id/script"
    echo "Linux n1 x86_64:ncpus=${JOB_CPUS:-1}" >"$STANDIN/jobs/$id/resources"
    echo "${JOB_SELECT:-1}" >"$STANDIN/jobs/$id/select"
    if (($#)); then printf '%s\n' "$@"; else lab_hosts | sed p; fi >"$STANDIN/aux/$id"
    # shellcheck disable=SC2016 # as PBS's login shell does
    standin_request n1 spawn "$id" 1 0 bash -c 'PATH=/usr/local/bin:$PATH; . "$0"' "$STANDIN/jobs/$id/script"
    echo "$id"
}

pbs_delete() {
    standin_request n1 end "$1"
}

pbs_ended() {
    [[ -e $STANDIN/jobs/$1/1.status ]]
}

mom_pid() {
    ip netns pids "$LAB_NAME.$1" | xargs ps -o pid=,args= -p | awk '/mom\.py/ { print $1; exit }'
}

# The stand-in MoMs are alice's too.
no_processes() {
    local left
    left=$(lab_processes "$@" | grep -v 'mom\.py') || true
    [[ -z $left ]] || fail "processes are left:" "$left"
}
