// Splits a command list at `&&`, `||`, `;` and line ends, so that each part can run with its own capabilities.
import { forEachChild, parse, type SyntaxNode } from 'unbash';

export interface CommandPart {
  /** Joins the part to the one before it. */
  operator: '&&' | '||' | ';';
  command: string;
}

/** These change or read shell state that a separate shell would not share. `cd` is handled by the caller. */
const STATEFUL_BUILTIN =
  /^(export|source|\.|set|unset|alias|pushd|popd|umask|exec|exit|return|eval|trap|read|mapfile|readarray|declare|typeset|readonly|let|shopt|ulimit|wait|hash|builtin|command|getopts)$/;
const STATEFUL_NODE_TYPE = /^(Function|For|ArithmeticFor|ArithmeticCommand|ArithmeticExpansion|Select|Coproc)$/;
const STATEFUL_EXPANSION = /\$\{?([?!_$]|PIPESTATUS|OLDPWD|BASH_REMATCH|SECONDS)|\$\{\w+:?=|printf -v/;

function usesShellState(node: SyntaxNode, isPart: boolean): boolean {
  if (STATEFUL_NODE_TYPE.test(node.type) || (node.type === 'Statement' && node.background)) return true;
  if (node.type === 'Command') {
    const name = node.name?.value;
    const isPlainCd = isPart && node.args.length === 1 && /^[^-$`][^$`]*$/.test(node.args[0]?.text ?? '');
    if (name === undefined || STATEFUL_BUILTIN.test(name) || (name === 'cd' && !isPlainCd)) return true;
  }
  let isStateful = false;
  forEachChild(node, (child) => {
    isStateful ||= usesShellState(child, false);
  });
  return isStateful;
}

/** The body of a here-document follows the line of its command. */
function getEndOffset(node: SyntaxNode): number {
  let endOffset = node.type === 'HereDoc' ? (node.closing?.end ?? node.body.end) : node.end;
  if (node.type === 'Word') return endOffset;
  forEachChild(node, (child) => {
    endOffset = Math.max(endOffset, getEndOffset(child));
  });
  return endOffset;
}

/** Returns the whole command as one part if separate shells would not behave like one. */
export function splitCommand(command: string): CommandPart[] {
  const wholeCommand: CommandPart[] = [{ operator: ';', command }];
  const script = parse(command);
  if (script.errors?.length || STATEFUL_EXPANSION.test(command)) return wholeCommand;
  const parts: CommandPart[] = [];
  let previousEndOffset = 0;
  for (const { command: list, background } of script.commands) {
    const [nodes, operators] = list.type === 'AndOr' ? [list.commands, list.operators] : [[list], []];
    for (const [index, node] of nodes.entries()) {
      if (background || node.pos < previousEndOffset || usesShellState(node, true)) return wholeCommand;
      previousEndOffset = getEndOffset(node);
      parts.push({ operator: operators[index - 1] ?? ';', command: command.slice(node.pos, previousEndOffset) });
    }
  }
  return parts.length > 1 ? parts : wholeCommand;
}
