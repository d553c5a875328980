// Classifies git commands by what they change in the repository.
import { getArgumentValues, getGitSubcommandArgs, type Invocation } from './command-parser.ts';

const NEW_REF = String.raw`[\w@][^ ]*`;
/** These only add to the index, the objects or the refs, or change files that a checkpoint includes. */
const ADDITIVE_COMMAND = new RegExp(
  `^(${[
    String.raw`add( (-[AuNvnf]+|--(all|update|intent-to-add|verbose|dry-run|force|renormalize|chmod=\S+)?|[^- ]\S*))+`,
    String.raw`(mv|rm)( (-[kvnrq]+|--(cached|quiet|verbose|ignore-unmatch)?|[^- ]\S*))+`,
    String.raw`(restore( --)?|checkout --)( [^- ]\S*)+`,
    `(checkout( -q)? -b|switch( -q)? (-c|--create))( -q)? ${NEW_REF}( HEAD)?( -q)?`,
    `(branch|tag) ${NEW_REF}( (HEAD\\S*|\\w[\\w.-]*))?`,
    `tag( -a)? ${NEW_REF}( -a)? -m \\S+`,
    'write-tree',
  ].join('|')})$`,
);
const REF_CHANGING_COMMAND =
  /^(add|commit|checkout|switch|restore|reset|merge|rebase|cherry-pick|revert|rm|mv|am|update-ref|update-index|gc|bisect|notes|reflog (expire|delete)|apply.* --(index|cached|3way)|stash(?! (list|show))|(branch|tag)(?!.* (-l|--(list|contains|merged|no-merged|points-at))\b)(?=.* [^-]).*)( |$)/;
const CONFIG_CHANGING_COMMAND =
  /^(init|worktree (add|remove|move|prune)|submodule (add|init|deinit|sync)|remote (add|remove|rm|rename|set-url)|lfs install|branch.* (-[dDmMu]|--(delete|move|set-upstream-to\S*))|(checkout|switch).* (-t|--track|origin\/\S+)|config( --(local|global|add))* [\w.-]+\.\S+ \S+|config.* --unset)( |$)/;
const REMOTE_COMMAND = /^(clone|fetch|pull|push|ls-remote|submodule update|lfs (pull|push|fetch))( |$)/;
/** Git accepts any unambiguous prefix of a long option. */
const PROGRAM_OPTION = /^\S.* (--(upl|rece|exe|conf|tem)|ext::)|^clone.* -[a-z]*[uc]|^init.* --separate/;
const WORKTREE_COMMAND = /^(checkout|switch|restore|reset|merge|rebase|cherry-pick|revert|am|stash|bisect)( |$)/;

/** `additive` needs no approval; `refs` can move or delete a ref; `config` and `remote` cannot run in the sandbox. */
type GitEffect = 'additive' | 'refs' | 'config' | 'remote';

/** Each argument becomes one word, so that a pattern cannot match across arguments or inside a message. */
const formatSubcommand = (invocation: Invocation): string =>
  getGitSubcommandArgs(invocation)
    .map((value) => value.replaceAll(/\s/g, '_') || '_')
    .join(' ');

/** Returns undefined if `invocation` is not a git command that is known to write to the repository. */
export function getGitEffect(invocation: Invocation): GitEffect | undefined {
  const subcommand = formatSubcommand(invocation);
  if (REMOTE_COMMAND.test(subcommand)) return 'remote';
  if (CONFIG_CHANGING_COMMAND.test(subcommand)) return 'config';
  const values = getArgumentValues(invocation.args);
  const globalOptionCount = values.length - getGitSubcommandArgs(invocation).length;
  const hasPlainOptions = globalOptionCount === 0 || (globalOptionCount === 2 && values[0] === '-C');
  const isLiteral = invocation.args.every(({ value }) => value !== undefined);
  if (hasPlainOptions && isLiteral && ADDITIVE_COMMAND.test(subcommand)) return 'additive';
  return REF_CHANGING_COMMAND.test(subcommand) ? 'refs' : undefined;
}

/**
 * Returns true if `invocation` runs outside the sandbox, and its arguments can name a program for git to run, now or
 * later. An approval of its subcommand must not cover it.
 */
export function canSetGitProgram(invocation: Invocation): boolean {
  const effect = getGitEffect(invocation);
  if (effect !== 'remote' && effect !== 'config') return false;
  const subcommand = formatSubcommand(invocation);
  const globalOptions = getArgumentValues(invocation.args).slice(0, -getGitSubcommandArgs(invocation).length);
  return (
    subcommand.startsWith('config ') ||
    PROGRAM_OPTION.test(subcommand) ||
    globalOptions.some((value) => /^(-c|--config-env|--exec-path)/.test(value))
  );
}

/** Returns true if `invocation` can replace any tracked file with a version from the repository. */
export const isGitCheckout = (invocation: Invocation): boolean => WORKTREE_COMMAND.test(formatSubcommand(invocation));

export const isGitStash = (invocation: Invocation): boolean =>
  /^stash(?! (list|show))/.test(formatSubcommand(invocation));
