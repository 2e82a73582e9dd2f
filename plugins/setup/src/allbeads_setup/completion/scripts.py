"""The completion script for each shell. The scripts never evaluate the candidates that they receive.

A response is `files`, or `words` followed by one line for each candidate: its text, a tab and its description.
"""

import shlex

from allbeads.process import get_allbeads_command

_BASH = r"""# AllBeads completion. In ~/.bashrc: eval "$(allbeads completion bash)"
_allbeads() {
    local kind word description
    COMPREPLY=()
    {
        read -r kind
        while IFS=$'\t' read -r word description; do COMPREPLY+=("$word"); done
    } < <(PROGRAM completion bash --line "${COMP_LINE:0:COMP_POINT}" --word "$2" 2>/dev/null)
    [[ $kind == files ]] || compopt +o default 2>/dev/null
    [[ ${COMPREPLY[0]-} == */ ]] && compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _allbeads ab allbeads
"""

_ZSH = r"""#compdef ab allbeads
# AllBeads completion. In ~/.zshrc, after compinit: eval "$(allbeads completion zsh)"
_allbeads() {
    local -a answer whole shown partial
    local line word
    answer=("${(@f)$(PROGRAM completion zsh --line "${(j: :)words[1,CURRENT-1]} $PREFIX" 2>/dev/null)}")
    if [[ $answer[1] == files ]]; then
        compset -P '--*='
        _files
        return
    fi
    for line in "${(@)answer[2,-1]}"; do
        word=${line%%$'\t'*}
        if [[ $word == */ ]]; then
            partial+=("$word")
        else
            whole+=("$word")
            (( $#word < 20 )) && word=${(r:20:)word}
            shown+=("$word  ${line#*$'\t'}")
        fi
    done
    compadd -S '' -a partial
    compadd -l -d shown -a whole
    (( $#whole + $#partial ))
}
if [[ $funcstack[1] == _(ab|allbeads) ]]; then _allbeads "$@"; else compdef _allbeads ab allbeads; fi
"""

_FISH = r"""# AllBeads completion. In ~/.config/fish/config.fish: allbeads completion fish | source
function __allbeads_complete
    set -l line (commandline --current-process --cut-at-cursor | string collect)
    set -l answer (PROGRAM completion fish --line "$line" 2>/dev/null)
    if test "$answer[1]" = files
        set -l word (commandline --current-token --cut-at-cursor)
        complete --do-complete "__allbeads_no_such_command $word"
    else
        string join \n -- $answer[2..]
    end
end
for program in ab allbeads
    complete --command $program --erase
    complete --command $program --no-files --arguments '(__allbeads_complete)'
end
"""

SCRIPTS = frozendict(bash=_BASH, zsh=_ZSH, fish=_FISH)


def render_script(shell: str) -> str:
    """Return the script for `shell`, with the full path of this installation's program."""
    program = shlex.join(get_allbeads_command())
    return SCRIPTS[shell].replace("PROGRAM", program.replace("\\", "\\\\") if shell == "fish" else program)
