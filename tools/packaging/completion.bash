# Completion for musterd, musterctl, muster-gen and muster-sim. It asks each for its --help.
# shellcheck shell=bash

# The words that may follow `PROGRAM WORD...`. A listing may repeat the words that led to it.
_muster_commands() {
	"$@" --help 2>/dev/null |
		sed -En "/^(Commands|Modes):/,/^\$/s/^  (${2:+$2 })?([a-z][a-z-]*) .*/\\2/p"
}

_muster_options() {
	"$@" --help 2>/dev/null | sed -En 's/^  (-[a-z], )?(--[a-z-]+).*/\2/p'
}

# Whether OPTION takes a value in `PROGRAM WORD...`.
_muster_takes_value() {
	[[ $1 =~ ^-[a-z-]+$ ]] &&
		"${@:2}" --help 2>/dev/null | grep -Eq -- "^  (-[a-z], )?$1(, --[a-z-]+)?[= ][A-Z]"
}

# From the server that the line so far, or else the environment, names.
_muster_jobs() {
	local api=()

	[[ $COMP_LINE =~ --api[=\ ]+([^ ]+) ]] && api=(--api "${BASH_REMATCH[1]}")
	timeout 2 "$1" job list "${api[@]}" 2>/dev/null | awk '
		NR == 1 { for (i = 1; i <= NF; i++) if (tolower($i) == "job") column = i }
		NR > 1 && column { print $column }'
}

_muster() {
	local current=$2 previous=$3 command=("${1/#\~/$HOME}") choices word

	choices=$(_muster_commands "${command[@]}")
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ -n $word ]] && grep -qxF -- "$word" <<<"$choices"; then
			command+=("$word")
			choices=$(_muster_commands "${command[@]}")
		fi
	done

	# With no choices, bash offers files.
	if [[ $previous == = || ${COMP_WORDS[COMP_CWORD]} == = ]] ||
		_muster_takes_value "$previous" "${command[@]}"; then
		choices=
	elif [[ $current == -* ]]; then
		choices=$(_muster_options "${command[@]}")
	elif [[ -z $choices && $("${command[@]}" --help 2>/dev/null) =~ ^Usage:[a-z\ ]+JOB ]]; then
		choices=$(_muster_jobs "${command[0]}")
	fi
	# Not compgen, which would expand what a server sent.
	COMPREPLY=()
	while read -r word; do
		[[ -n $word && $word == "$current"* ]] && COMPREPLY+=("$word")
	done < <(sort -u <<<"$choices")
	return 0
}

complete -o default -F _muster musterd musterctl muster-gen muster-sim
