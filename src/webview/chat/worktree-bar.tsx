// Shows that the conversation works in a worktree, with the buttons that review, accept and discard its changes.
import type { VNode } from 'preact';
import { formatQuantity } from '../../util/text.ts';
import { Button } from '../components/button.tsx';
import { Icon } from '../components/icon.tsx';
import type { PanelState, WorktreeAction } from '../protocol.ts';
import { postToExtension } from './vscode-api.ts';

export function WorktreeBar({ worktree, isRunning }: Pick<PanelState, 'worktree' | 'isRunning'>): VNode | null {
  if (!worktree) return null;
  const { changedFileCount } = worktree;
  const hasChanges = changedFileCount > 0;
  const renderButton = (action: WorktreeAction, label: string): VNode => (
    <Button
      variant={action === 'accept' ? 'primary' : 'secondary'}
      onClick={() => postToExtension({ type: 'worktree', action })}
    >
      {label}
    </Button>
  );
  const summary = hasChanges ? `Worktree: ${formatQuantity(changedFileCount, 'file')} changed` : 'Worktree: no changes';
  return (
    <section class="worktree" aria-label="Worktree">
      <p class="row" title="This conversation works in a copy of your files. They change only when you accept.">
        <Icon name="git-branch" />
        <span class="row-text">{isRunning ? 'Working in a worktree' : summary}</span>
      </p>
      {!isRunning && (
        <div class="buttons">
          {hasChanges && renderButton('accept', 'Accept')}
          {hasChanges && renderButton('review', 'Review')}
          {renderButton('discard', hasChanges ? 'Discard' : 'Leave')}
        </div>
      )}
    </section>
  );
}
