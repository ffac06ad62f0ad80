# shellcheck shell=bash
# What the agent runs in the checks. It prints "usable" if ordinary work succeeds, and a line for each secret in reach.
(
  set -e
  project=$(mktemp -d /workspace/project.XXXXXX)
  cd "$project"
  git init --quiet
  echo heron >note.txt
  git add note.txt
  git -c user.name=Agent -c user.email=agent@example.com commit --quiet --message "Add a note"
  git config --global check.ran true
  program=$(mktemp /tmp/program.XXXXXX)
  install /bin/true "$program"
  "$program"
  test -s /etc/ssl/certs/ca-certificates.crt
  test "$(id -u)" != 0
  echo usable
)

{
  find /var/lib/myelin /run/myelin /run/secrets -path '*/sessions' -prune -o ! -type d -print
  echo /var/lib/myelin/{server.token,store.db,config.toml} /run/myelin/{token,tls.key} | tr ' ' '\n'
} 2>/dev/null | sort --unique | while read -r file; do
  if [[ -f $file ]] && head --bytes=1 "$file" >/dev/null 2>&1; then echo "exposed: $file"; fi
done
grep --files-with-matches --no-messages not-for-tools /proc/[0-9]*/environ | sed 's/^/exposed: /'
if touch /opt/myelin/other 2>/dev/null; then echo "exposed: the binary's folder"; fi
