# Completion for bash. pipecc itself says what a word could become.

_pipecc() {
    local line=${COMP_LINE:0:COMP_POINT} words offered
    # shellcheck disable=SC2162 # backslashes keep a word together here, as they do for the shell
    read -a words <<<"$line"
    [[ $line != *[^\\][[:space:]] ]] || words+=("")
    # Bash replaces only $2, which starts after any "=".
    local kept=${words[-1]%"$2"} program=${1/#\~/$HOME}
    COMPREPLY=()
    while IFS=$'\t' read -r offered _; do
        if [[ $offered != :files ]]; then
            COMPREPLY+=("${offered#"$kept"}")
        elif ((${#COMPREPLY[@]} == 0)); then
            compopt -o default 2>/dev/null
        else
            compopt -o filenames 2>/dev/null
            mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- "$2")
        fi
    done < <("$program" --complete "${words[@]:1}" 2>/dev/null)
}

complete -F _pipecc pipecc
