// Pattern matching for the permission rules and the tool rules of agent definitions, such as `mcp__*` and `Bash(git diff:*)`.

/** With any of these characters, a command that starts with an allowed prefix can run anything else. */
const SHELL_METACHARACTERS = /[;&|<>`$(){}\n\r]/;

/** `*` in `pattern` matches any sequence of characters. */
export function matchesWildcard(pattern: string, text: string): boolean {
  const [prefix = '', ...infixes] = pattern.split('*');
  const suffix = infixes.pop();
  if (suffix === undefined) return text === prefix;
  if (!text.startsWith(prefix)) return false;
  let offset = prefix.length;
  for (const infix of infixes) {
    const index = text.indexOf(infix, offset);
    if (index < 0) return false;
    offset = index + infix.length;
  }
  return text.slice(offset).endsWith(suffix);
}

/** `git diff:*` and `git diff *` match `git diff` with any arguments or none. */
export function matchesCommandText(pattern: string, text: string): boolean {
  const prefix = /^(.*)[: ]\*$/s.exec(pattern)?.[1];
  return prefix === undefined
    ? matchesWildcard(pattern, text)
    : text === prefix || matchesWildcard(`${prefix} *`, text);
}

/** Only a simple command can match. */
export const matchesCommandPattern = (pattern: string, command: string): boolean =>
  !SHELL_METACHARACTERS.test(command) && matchesCommandText(pattern, command.trim());
