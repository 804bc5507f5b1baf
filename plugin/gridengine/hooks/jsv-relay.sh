# shellcheck shell=bash
# The server JSV. "qtether install gridengine" copies this text into the cell, after lines that set
#   program  qtether-jsv, which says what to add to a job
#   state    the installer's record, which names the PEs that carry the hooks
#   site     the site's own JSV, or nothing
#
# This script alone talks to qmaster and to the site's JSV, and needs no other file of qtether's.
# So a program that is missing, crashes or hangs costs a job its MPI variables and nothing else.
: "${program?}" "${state?}" "${site?}"

LC_ALL=C                        # a job's text is bytes, in any encoding
exec {site_errors}>&2 2>/dev/null # qmaster rejects a job if its JSV writes to stderr
set -f

declare -A variables
job='' pe='' site_wants_env='' site_mtime='' to_site='' from_site=''

tell_site() {
    [[ -z $site ]] || printf '%s\n' "$1" >&"$to_site"
}

stop_site() {
    [[ -n $to_site ]] || return 0
    tell_site QUIT
    exec {to_site}>&- {from_site}<&-
    wait
    to_site=''
}

# Like qmaster, keep the site's JSV running until its file changes.
start_site() {
    local mtime
    mtime=$(stat -Lc %Y -- "$site")
    [[ -z $to_site || $mtime != "$site_mtime" ]] || return 0
    stop_site
    site_mtime=$mtime
    coproc SITE { exec /bin/sh -c "$site" 2>&"$site_errors"; }
    exec {to_site}>&"${SITE[1]}" {from_site}<&"${SITE[0]}"
}

# Follow the job's PE and its variables, as submitted and as the site's JSV edits them.
note() {
    local name
    case $1 in
    'PARAM pe_name '*) pe=${1#PARAM pe_name } ;;
    'PARAM pe_name') pe='' ;;
    'ENV ADD '* | 'ENV MOD '* | 'ENV DEL '*)
        name=${1:8:256}
        name=${name%% *}
        case ${1:4:3}$name in
        ??? | *[!A-Za-z0-9_]*) ;;
        DEL*) variables[$name]='' ;;
        *) variables[$name]=$name=${1:${#name}+9} ;;
        esac
        ;;
    esac
}

# Pass on what the site's JSV says, up to the line that starts with $1, which is left in "answer".
# If it has died, so does this script, and qmaster does what it would have done without qtether.
relay_until() {
    while IFS= read -r -u "$from_site" answer; do
        case $answer in
        "$1"*) return ;;
        'SEND ENV'*) site_wants_env=1 ;;
        *)
            note "$answer"
            printf '%s\n' "$answer"
            ;;
        esac
    done
    exit 1
}

start_job() {
    variables=() pe='' site_wants_env=''
    if [[ -n $site ]]; then
        start_site
        tell_site START
        relay_until STARTED
    fi
    printf 'SEND ENV\nSTARTED\n'
}

# Fails if nothing was added.
add_variables() {
    local lines
    if ! lines=$(printf '%s\n' "${variables[@]}" | timeout -s KILL 5 "$program" "$state" "$pe"); then
        echo "LOG WARNING qtether: $program failed; the job goes without the MPI variables"
        return 1
    fi
    ((${#lines} < 9000)) && printf '%s\n' "$lines" | grep -aE '^ENV ADD [A-Za-z0-9_]+ [^ ]'
}

finish_job() {
    answer='RESULT STATE ACCEPT'
    if [[ -n $site ]]; then
        tell_site BEGIN
        relay_until RESULT
    fi
    if [[ -n $pe && $answer =~ ^RESULT\ +STATE\ +(ACCEPT|CORRECT)(.*) ]]; then
        local message=${BASH_REMATCH[2]}
        if add_variables; then answer="RESULT STATE CORRECT$message"; fi
    fi
    printf '%s\n' "$answer"
}

# qmaster sends a job's arguments with their newlines, so a line of one may read BEGIN. The real
# command is followed by silence, and comes after the job's name, which follows the arguments. A
# forged one that passes for it only cuts its own job short, as it would with the site's JSV alone.
is_real_begin() {
    ! read -rt 0 || return
    if [[ $job != *$'\nPARAM N '* ]]; then sleep 0.2; fi
    ! read -rt 0
}

# The rest of such a job must never get an answer, which qmaster would take for the next job's.
# qmaster reads our answer only when it has sent the whole job. So once it has, any line of that job
# has the real BEGIN waiting behind it.
is_real_command() {
    ! read -rt 0 </proc/self/fd/1 && ! read -rt 0
}

# bash reads a pipe byte by byte, so dd fetches what is waiting of a long job.
read_job() {
    local text
    job=$'\n'
    while IFS= read -r text; do
        job+=$text$'\n'
        if ((${#job} > 1000)) && read -rt 0; then
            text=$(dd bs=64k count=1; echo .)
            job+=${text%.}
        fi
        if [[ ${job: -7} == $'\nBEGIN\n' ]] && is_real_begin; then return 0; fi
    done
    return 1
}

study_job() {
    local line IFS=$'\n'
    [[ -n $site || $job == *$'\nPARAM pe_name '* ]] || return 0
    for line in $job; do
        case $line in
        BEGIN | START | QUIT) ;;
        'ENV '*)
            note "$line"
            [[ -z $site_wants_env ]] || tell_site "$line"
            ;;
        *)
            note "$line"
            tell_site "$line"
            ;;
        esac
    done
}

while IFS= read -r command; do
    if [[ $command == QUIT ]] && is_real_command; then break; fi
    if [[ $command != START ]] || ! is_real_command; then continue; fi
    start_job
    read_job || break
    study_job
    finish_job
done
stop_site
