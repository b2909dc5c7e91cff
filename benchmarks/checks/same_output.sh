# same_output.sh FILE COMMAND...: the command must succeed and print what it printed the first time,
# which is when trimtab checks the plain -Oz program.
set -e
expected=$1
shift
"$@" > "$expected.now"
[ -s "$expected" ] || cp "$expected.now" "$expected"
cmp "$expected.now" "$expected"
