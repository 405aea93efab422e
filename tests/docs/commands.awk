# Prints the shell commands of a Markdown page: its `sh` blocks, its indented blocks, and the lines
# after a "$ " in its `console` blocks.
/^ *```/ {
  is_fenced = !is_fenced
  language = is_fenced ? substr($1, 4) : ""
  may_be_code = 0
  next
}
language ~ /^(sh|bash|shell)$/ { print }
language == "console" && (goes_on || sub(/^\$ /, "")) { print; goes_on = /\\$/ }
is_fenced { next }
/^    / { if (may_be_code) print substr($0, 5); next }
{ may_be_code = /^$/ }
