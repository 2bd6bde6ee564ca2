# Bash completion for conrecon. Commands and options come from its --help.
_conrecon() {
    local word=${COMP_WORDS[COMP_CWORD]} choices=
    if [ "$COMP_CWORD" = 1 ]; then
        choices=$("$1" --help | sed -n 's/^  conrecon \([a-z]*\) .*/\1/p' | sort -u)
    elif [[ $word == -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  \(-o, \)\?\(--[a-z-]*\).*/\2/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _conrecon conrecon
