# shellcheck shell=bash
# Bash completion for dlc. The options and the stages come from `dlc --help`.

_dlc_words() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2")
}

# _dlc_files PATTERN WORD: the files that match, and all folders.
_dlc_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -o plusdirs -f -X "!$1" -- "$2" | sort -u)
}

_dlc() {
    local program=${1/#\~/$HOME} word=$2 previous=$3
    [ "$previous" != = ] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    COMPREPLY=()
    case $previous in
    --cpu) _dlc_words 'native portable aarch64 x86-64 x86-64-v2 x86-64-v3 x86-64-v4' "$word" ;;
    --gpu-arch) _dlc_words 'sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120' "$word" ;;
    --emit) _dlc_words 'exe library' "$word" ;;
    --shard) _dlc_words 'optimizer weights' "$word" ;;
    --precision) _dlc_words 'f32 bf16' "$word" ;;
    --quantize) _dlc_words 'int8' "$word" ;;
    --task) _dlc_words 'language-model classification tagging embedding' "$word" ;;
    --lanes) _dlc_words '4 8 16' "$word" ;;
    --dump) _dlc_words "$("$program" --help | sed -n '/^Stages:/,/^$/{s/^Stages://;p}')" "$word" ;;
    --weights) _dlc_files '*.safetensors' "$word" ;;
    -o | --report) _dlc_files '*' "$word" ;;
    -D | --memory-limit) ;;
    *)
        if [[ ${COMP_WORDS[1]} = import && $COMP_CWORD -gt 1 && $word = -* ]]; then
            _dlc_words "$("$program" import --help | sed -n 's/^  \(-[^ ]*\).*/\1/p')" "$word"
        elif [[ ${COMP_WORDS[1]} = import && $COMP_CWORD -gt 1 ]]; then
            _dlc_files '*' "$word"
        elif [[ $word = -* ]]; then
            _dlc_words "$("$program" --help | sed -n 's/^  \(-[^ ]*\).*/\1/p')" "$word"
        else
            _dlc_files '*.dl' "$word"
        fi
        ;;
    esac
}

complete -F _dlc dlc
