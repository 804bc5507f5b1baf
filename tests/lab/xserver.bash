# An X server that asks for a cookie.

# The words of a command that starts one in the current directory, and sets DISPLAY and XAUTHORITY for
# the rest of its words. The server ends with them.
# shellcheck disable=SC2016,SC2034
WITH_DISPLAY=(bash -c '
    export XAUTHORITY=$PWD/authority.$$
    touch "$XAUTHORITY" && xauth add :0 . "$(od -An -N16 -tx1 /dev/urandom | tr -d " ")" || exit
    exec 7< <(exec Xvfb -displayfd 1 -auth "$XAUTHORITY" -screen 0 321x123x8 -extension GLX 2>/dev/null 3>&-)
    trap "kill $!" EXIT
    read -ru 7 number && export DISPLAY=:$number || exit
    xauth add "$DISPLAY" . "$(xauth list :0 | sed "s/.* //")"
    "$@"' with_display)
