// The attachments of a message: files, the editor's selection and pasted images.
import type { VNode } from 'preact';
import { type FileLink, formatFileLink } from '../../util/file-links.ts';
import { Button, IconButton } from '../components/button.tsx';
import type { PastedImage } from '../protocol.ts';
import { openFile, postAction } from './vscode-api.ts';

export const FileChip = ({ file }: { file: FileLink }): VNode => (
  <Button variant="chip" icon={file.startLine ? 'selection' : 'file'} title={file.path} onClick={() => openFile(file)}>
    <span class="chip-label">{formatFileLink(file)}</span>
  </Button>
);

export const Thumbnail = ({ image: { mediaType, base64 } }: { image: PastedImage }): VNode => (
  <img class="thumbnail" alt="Attachment" src={`data:${mediaType};base64,${base64}`} />
);

interface DraftAttachmentsProps {
  selection: FileLink | null;
  images: PastedImage[];
  errorMessage: string;
  onRemoveImage(index: number): void;
}

/** The attachments of the message that is being composed. */
export function DraftAttachments({ selection, images, errorMessage, onRemoveImage }: DraftAttachmentsProps): VNode {
  return (
    <div class="attachments">
      {selection && (
        <span class="removable">
          <FileChip file={selection} />
          <IconButton icon="close" label="Leave out the selection" onClick={() => postAction('dropSelection')} />
        </span>
      )}
      {images.map((image, index) => (
        <span class="removable">
          <Thumbnail image={image} />
          <IconButton icon="close" label="Remove image" onClick={() => onRemoveImage(index)} />
        </span>
      ))}
      {errorMessage ? (
        <p class="field-error" role="alert">
          {errorMessage}
        </p>
      ) : null}
    </div>
  );
}
