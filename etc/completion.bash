# bash completion for qtether. Commands and options are read from its --help.

_qtether_values() {
    case $1 in
    --pe) timeout 2 qconf -spl 2>/dev/null ;;
    --queue) timeout 2 qconf -sql 2>/dev/null ;;
    --rule) printf '%s\n' round_robin fill_up ;;
    --scheduler) printf '%s\n' gridengine pbs ;;
    --format) printf '%s\n' plain jsonl ;;
    --mpi) printf '%s\n' auto pmi pmix none ;;
    *) return 1 ;;
    esac
}

_qtether_words() {
    local program=$1 word=$2 previous=$3 verb=${COMP_WORDS[1]}
    local controls=(list add cancel drain wait stop) command=("${COMP_WORDS[1]}")
    if [[ $verb == farm* && $COMP_CWORD -gt 2 && " ${controls[*]} " == *" ${COMP_WORDS[2]} "* ]]; then
        command+=("${COMP_WORDS[2]}")
    fi
    if ((COMP_CWORD == 1)); then
        "$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p'
        printf '%s\n' --help --version
    elif _qtether_values "$previous"; then
        return
    elif [[ $word == -* ]]; then
        "$program" "${command[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+' | sort -u
    elif [[ $verb == install || $verb == uninstall ]] && ((COMP_CWORD == 2)); then
        printf '%s\n' gridengine pbs
    elif [[ $verb == farm* ]] && ((COMP_CWORD == 2)); then
        printf '%s\n' "${controls[@]}"
        if [[ $verb == farm ]]; then compgen -f -- "$word"; fi
    fi
}

_qtether() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        [[ $word != "$2"* ]] || COMPREPLY+=("$word")
    done < <(_qtether_words "$@")
    [[ ${COMP_WORDS[1]-}/$COMP_CWORD != farm/2 ]] || compopt -o filenames 2>/dev/null || true
}

complete -o default -F _qtether qtether
