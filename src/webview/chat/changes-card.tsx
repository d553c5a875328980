// The card that lists the files changed in a turn, with buttons to review, keep, undo and redo them.
import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { getBaseName, getDirectoryName } from '../../util/file-links.ts';
import { formatQuantity } from '../../util/text.ts';
import { Button } from '../components/button.tsx';
import { Icon } from '../components/icon.tsx';
import type { ChangedFileRow, ChangesItem, ReviewAction } from '../protocol.ts';
import { formatModelName } from './model-name.ts';
import { postToExtension } from './vscode-api.ts';

const INITIAL_ROW_LIMIT = 8;

export function ChangesCard({ item: { logId, files, isBackground, model } }: { item: ChangesItem }): VNode | null {
  const cardRef = useRef<HTMLElement>(null);
  const [showsAllFiles, setShowsAllFiles] = useState(false);
  if (files.length === 0) return null;
  const visibleFiles = files.filter((file, index) => showsAllFiles || index < INITIAL_ROW_LIMIT || file.failure);
  const hiddenCount = files.length - visibleFiles.length;

  const author = model ? ` by ${formatModelName(model)}` : '';

  function postReview(action: ReviewAction, path?: string): void {
    // The focused button is about to be removed.
    if (action !== 'diff') cardRef.current?.focus({ preventScroll: true });
    postToExtension({ type: 'review', action, logId, path });
  }

  const renderButton = (action: ReviewAction, label: string): VNode => (
    <Button variant="text" onClick={() => postReview(action)}>
      {label}
    </Button>
  );
  return (
    <section class="changes" aria-label="Changed files" tabIndex={-1} ref={cardRef}>
      <div class="changes-heading">
        <strong>{`${formatQuantity(files.length, 'file')} changed${isBackground ? ' during a background command' : author}`}</strong>
        <span class="actions">
          {renderButton('diff', 'Review')}
          {files.some(({ reviewStatus }) => !reviewStatus) && renderButton('keep', 'Keep all')}
          {files.some(({ reviewStatus }) => reviewStatus !== 'undone') && renderButton('undo', 'Roll back')}
          {files.some(({ reviewStatus }) => reviewStatus === 'undone') && renderButton('redo', 'Redo')}
        </span>
      </div>
      <ul>
        {visibleFiles.map((file) => (
          <FileRow key={file.path} file={file} onReview={(action) => postReview(action, file.path)} />
        ))}
      </ul>
      {hiddenCount > 0 && (
        <Button variant="link" class="show-more" onClick={() => setShowsAllFiles(true)}>
          {`Show ${hiddenCount} more`}
        </Button>
      )}
    </section>
  );
}

function FileRow({ file, onReview }: { file: ChangedFileRow; onReview(action: ReviewAction): void }): VNode {
  const { label, status, lineCounts, reviewStatus, failure } = file;
  const renderButton = (action: ReviewAction, verb: string): VNode => (
    <Button variant="text" aria-label={`${verb} ${label}`} onClick={() => onReview(action)}>
      {verb}
    </Button>
  );
  return (
    <li class={`changed-file ${status} ${reviewStatus ?? ''}`}>
      <Button
        variant="row"
        icon={`diff-${status === 'deleted' ? 'removed' : status}`}
        title={`${label} (${status})`}
        aria-label={`Show changes to ${label}, ${status}`}
        onClick={() => onReview('diff')}
      >
        <span class="file-name">{getBaseName(label)}</span>
        <span class="file-directory">{getDirectoryName(label)}</span>
        {lineCounts && (
          <span class="line-counts">
            {lineCounts.added > 0 && <span class="added">+{lineCounts.added}</span>}
            {lineCounts.removed > 0 && <span class="removed">−{lineCounts.removed}</span>}
          </span>
        )}
      </Button>
      <span class="actions">
        {reviewStatus && <span class="review-status">{reviewStatus === 'kept' ? 'Kept' : 'Undone'}</span>}
        {!reviewStatus && renderButton('keep', 'Keep')}
        {reviewStatus === 'undone' ? renderButton('redo', 'Redo') : renderButton('undo', 'Undo')}
      </span>
      {failure && (
        <p class="undo-error">
          <Icon name="warning" />
          <span>
            {failure.text}{' '}
            {failure.isConflict && (
              <Button variant="link" onClick={() => onReview('resolveConflict')}>
                {/* A file without line counts is binary. */}
                {lineCounts ? 'Write conflict markers' : 'Replace it anyway'}
              </Button>
            )}
          </span>
        </p>
      )}
    </li>
  );
}
