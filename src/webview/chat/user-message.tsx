// A message of the user, which can be edited to run the conversation again from there.
import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { Button } from '../components/button.tsx';
import { TextArea } from '../components/text-area.tsx';
import { useUnsentInput } from '../components/unsent-input.ts';
import type { UserItem } from '../protocol.ts';
import { FileChip, Thumbnail } from './attachments.tsx';
import { getConversationId, postToExtension } from './vscode-api.ts';

export function UserMessage({ item, canEdit }: { item: UserItem; canEdit: boolean }): VNode {
  const { messageIndex, text, files, images } = item;
  const messageRef = useRef<HTMLDivElement>(null);
  const inputKey = `message ${getConversationId()} ${messageIndex}`;
  const [editedText, setEditedText] = useUnsentInput<string | undefined>(inputKey, undefined);
  const isEditing = editedText !== undefined;
  const canSend = canEdit && (Boolean(editedText?.trim()) || images.length > 0);

  // The editor stays open until the extension removes the message, because the user may cancel its dialog.
  function sendEditedText(): void {
    if (canSend) postToExtension({ type: 'editMessage', messageIndex, text: editedText?.trim() ?? '' });
  }

  function cancelEditing(): void {
    setEditedText(undefined);
    messageRef.current?.focus();
  }

  return (
    <div class="user" tabIndex={-1} ref={messageRef}>
      {/* Headings let a screen reader navigate between turns. */}
      <h2 class="visually-hidden">You said</h2>
      {isEditing ? (
        <TextArea
          label="Edited text"
          value={editedText}
          onInput={setEditedText}
          onSubmit={sendEditedText}
          onCancel={cancelEditing}
        />
      ) : (
        <div class="user-text">{text}</div>
      )}
      <div class="attachments">
        {files.map((file) => (
          <FileChip file={file} />
        ))}
        {images.map((image) => (
          <Thumbnail image={image} />
        ))}
      </div>
      {isEditing && (
        <div class="buttons">
          <Button variant="primary" title="Enter" disabled={!canSend} onClick={sendEditedText}>
            Run again
          </Button>
          <Button variant="secondary" title="Escape" onClick={cancelEditing}>
            Cancel
          </Button>
          <p class="muted">This replaces all later messages.</p>
        </div>
      )}
      {!isEditing && canEdit && (
        <Button
          variant="text"
          class="edit-message"
          icon="edit"
          title="Edit this message and run again from here"
          aria-label="Edit and run again"
          aria-expanded={false}
          onClick={() => setEditedText(text)}
        >
          Edit
        </Button>
      )}
    </div>
  );
}
