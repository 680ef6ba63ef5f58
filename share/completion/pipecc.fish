# Completion for fish. pipecc itself says what a word could become.

function __pipecc_offers
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    $words[1] --complete $words[2..] "$typed" 2>/dev/null
end

complete pipecc --no-files --arguments '(__pipecc_offers | string match --invert :files)'
complete pipecc --force-files --condition 'contains -- :files (__pipecc_offers)'
