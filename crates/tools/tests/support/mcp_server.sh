# An MCP server on stdio. It lists the tools in tools.json and notes in a file what it is told.
echo $$ >> started
echo "a banner that is not JSON"
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
while IFS= read -r line; do
    printf '%s\n' "$line" >> heard
    [[ $line =~ \"id\":([0-9]+) ]] && id=${BASH_REMATCH[1]}
    case $line in
    *'"initialize"'*)
        reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) reply "{\"tools\":$(<tools.json)}" ;;
    *'"name":"hang"'*) ;;
    *'"name":"die"'*) echo "out of cheese" >&2; exit 3 ;;
    *'"name":"canned"'*) reply "$(<result.json)" ;;
    *'"name":"setting"'*) say "$SETTING" ;;
    *'"name":"announce"'*) echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'; say done ;;
    *'"tools/call"'*) [[ $line =~ \"name\":\"([^\"]*) ]]; say "ran ${BASH_REMATCH[1]}" ;;
    esac
done
